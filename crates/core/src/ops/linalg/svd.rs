//! The singular value decomposition.

use super::{Matrices, check_converged, factor, finished, or_zeros};
use crate::backend::Factor;
use crate::dtype::DType;
use crate::error::Result;
use crate::record::{is_recorded, record_all};
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

impl Tensor {
    /// U, the values and V. `full` says how many columns the taller factor has; with `None` neither has any.
    fn singular_triplets(&self, full: Option<bool>) -> Result<[Tensor; 3]> {
        let (dtype, wide) = (self.dtype(), Matrices::of(self)?.upcast());
        let Matrices { rows, cols, .. } = wide;
        if rows < cols {
            let [v, values, u] = self.adjoint()?.singular_triplets(full)?;
            return Ok([u, values, v]);
        }
        let u = wide.allocate(rows, full.map_or(0, |full| if full { rows } else { cols }), wide.dtype)?;
        let v = wide.allocate(cols, full.map_or(0, |_| cols), wide.dtype)?;
        let (values, info) = (wide.allocate(cols, 1, DType::F64)?, wide.statuses()?);
        factor(Factor::Svd, &[&wide.working_copy(self)?, &u, &values, &v, &info], &[])?;
        check_converged(info)?;
        record_all(
            "svd",
            self,
            [finished(u, 0, dtype)?, finished(values, 1, dtype.real())?, finished(v, 0, dtype)?],
            gradient,
        )
    }

    /// U, the descending singular values, and the conjugate transpose of V.
    pub fn svd(&self, full: bool) -> Result<[Tensor; 3]> {
        let [u, values, v] = self.singular_triplets(Some(full))?;
        Ok([u, values, v.adjoint()?.resolve_conj()?])
    }

    pub fn svdvals(&self) -> Result<Tensor> {
        self.singular_triplets(is_recorded(&[self.into()]).then_some(false)).map(|[_, values, _]| values)
    }
}

/// For a matrix that is at least as tall as wide. Columns of U beyond its width are arbitrary, and take no part.
fn gradient(context: &Context) -> Result<Tensor> {
    let [u, values, v] = context.outputs()?;
    let (rows, cols) = (u.0.size(-2)?, v.0.size(-1)?);
    let (of_values, values, vh) = (or_zeros(&values)?, values.0, v.0.adjoint()?);
    let thin = u.0.narrow(-1, 0, cols as i64)?;
    if u.1.is_none() && v.1.is_none() {
        return thin.times_columns(&of_values)?.matmul(&vh);
    }
    let of_u = or_zeros(&u)?.narrow(-1, 0, cols as i64)?;
    let along_u = thin.adjoint()?.matmul(&of_u)?;
    let (turn_u, turn_v) = (along_u.skew()?, vh.matmul(&or_zeros(&v)?)?.skew()?);
    let (by_row, by_column) = (values.unsqueeze(-1)?, values.unsqueeze(-2)?);
    let mixed = turn_u.mul(&by_column)?.add_product(&turn_v, &by_row)?;
    let inner = mixed.div_or_zero(&by_row.add(&by_column)?)?.div(&values.gaps()?)?;
    let diagonal = of_values.add(&turn_u.main_diagonal()?.div_or_zero(&values.mul(2)?)?)?;
    let mut left = thin.matmul(&inner.with_diagonal(Some(&diagonal))?)?;
    if rows > cols && u.1.is_some() {
        left = left.add(&of_u.sub(&thin.matmul(&along_u)?)?.div(&by_column)?)?;
    }
    left.matmul(&vh)
}
