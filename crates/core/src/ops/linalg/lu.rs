//! The LU factorisation with partial pivoting.

use super::solve::systems;
use super::{Matrices, check_info, factor, finished, offers, unwanted};
use crate::backend::{Factor, Triangle};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::broadcast_shapes;
use crate::ops::cat;
use crate::record::{OUTPUT, is_recorded, record};
use crate::tensor::Tensor;

impl Tensor {
    /// L and U packed in one matrix, the 1-based row swaps, and the position of each first zero pivot, or 0.
    pub fn lu_factor(&self) -> Result<[Tensor; 3]> {
        let matrices = Matrices::of(self)?;
        let steps = matrices.rows.min(matrices.cols);
        let (packed, pivots, info) =
            (matrices.working_copy(self)?, matrices.allocate(steps, 1, DType::I32)?, matrices.statuses()?);
        factor(Factor::Lu, &[&packed, &pivots, &info], &[])?;
        let (mut packed, pivots) = (Tensor::from_snapshot(packed), finished(pivots, 1, DType::I32)?);
        if is_recorded(&[self.into()]) {
            packed = self.rows_at(&pivots.row_order(matrices.rows)?)?.record_lu(&packed, steps as i64)?;
        }
        Ok([packed, pivots, finished(info, 2, DType::I32)?])
    }

    /// `packed`, with the history of the factors of these pivoted rows. Beyond the leading square, they are solutions
    /// of triangular systems.
    fn record_lu(&self, packed: &Tensor, steps: i64) -> Result<Tensor> {
        let square = |matrix: &Tensor| matrix.narrow(-2, 0, steps)?.narrow(-1, 0, steps);
        let head = record("lu", &[(&square(self)?).into()], &[OUTPUT], square(packed)?.copied()?, |context, _| {
            let (grad, packed) = (context.grad(), context.output()?);
            // One factor at a time, so that few whole matrices are held. L's diagonal of ones gives the second term.
            let of_lower = packed.tril(-1)?.adjoint()?.matmul(&grad.tril(-1)?)?;
            let of_lower = of_lower.add(grad)?;
            let of_upper = grad.triu(0)?.matmul(&packed.triu(0)?.adjoint()?)?;
            let is_lower = Tensor::full(
                &packed.sizes()[packed.ndim() - 2..],
                true.into(),
                packed.options().with_dtype(DType::Bool),
            )?
            .tril(-1)?;
            let inner = is_lower.where_(&of_lower, &of_upper)?;
            drop((of_lower, of_upper));
            let adjoint = packed.adjoint()?;
            adjoint.solve_triangular(&adjoint.solve_triangular(&inner, true, true, true)?, false, false, false)
        })?;
        let rest = |dim: i64| self.slice(dim, Some(steps), None, 1);
        match self.size(-2)?.cmp(&self.size(-1)?) {
            std::cmp::Ordering::Equal => Ok(head),
            std::cmp::Ordering::Less => cat(&[head.clone(), head.substituted(&rest(-1)?, Triangle::UNIT_LOWER)?], -1),
            std::cmp::Ordering::Greater => {
                cat(&[head.clone(), head.solve_triangular(&rest(-2)?, true, false, false)?], -2)
            }
        }
    }

    /// [`Tensor::lu_factor`], refusing a zero pivot.
    pub fn lu_factor_checked(&self) -> Result<[Tensor; 3]> {
        let factors = self.lu_factor()?;
        check_info(&factors[2], |pivot| {
            format!("expected a matrix of full rank, got a singular one: pivot {pivot} is zero")
        })?;
        Ok(factors)
    }

    /// L and U from their packed form.
    fn unpacked(&self) -> Result<[Tensor; 2]> {
        let Matrices { rows, cols, .. } = Matrices::of(self)?;
        let steps = rows.min(cols);
        let lower = self.narrow(-1, 0, steps as i64)?.tril(-1)?.add(&Tensor::eye(rows, steps, self.options())?)?;
        Ok([lower, self.narrow(-2, 0, steps as i64)?.triu(0)?])
    }

    /// A private copy of these pivots, known to lie within `rows` rows.
    fn checked_pivots(&self, rows: usize) -> Result<Tensor> {
        ensure!(
            self.dtype() == DType::I32 && self.ndim() > 0,
            Runtime,
            "expected int32 pivots as lu_factor gives, got {self:?}"
        );
        let pivots = self.packed_copy()?;
        ensure!(pivots.size(-1)? <= rows, Runtime, "expected at most {rows} pivots, got {}", pivots.size(-1)?);
        require!(
            pivots.ge(1)?.logical_and(&pivots.le(rows)?)?,
            Runtime,
            "expected pivots from 1 to {rows}, got others"
        );
        Ok(pivots)
    }

    /// For these valid pivots, which of `rows` rows ends up in each place.
    fn row_order(&self, rows: usize) -> Result<Tensor> {
        let batch = crate::Dims::from_slice(&self.sizes()[..self.ndim() - 1]);
        let places = Matrices { batch, rows, cols: 1, dtype: DType::F64, device: self.device() };
        let order = places.working_copy(&Tensor::positions(rows, self)?.unsqueeze(1)?)?;
        factor(Factor::SwapRows, &[&order], &[(&self.unsqueeze(-1)?.snapshot()?).into()])?;
        finished(order, 1, DType::I64)
    }

    fn rows_at(&self, order: &Tensor) -> Result<Tensor> {
        let order = order.unsqueeze(-1)?;
        let sizes = broadcast_shapes([self.sizes(), order.sizes()])?;
        self.broadcast_to(&sizes)?.gather(-2, &order.broadcast_to(&sizes)?)
    }

    fn check_pivots(&self, pivots: &Tensor) -> Result<Matrices> {
        let matrices = Matrices::of(self)?;
        let wanted = matrices.shape(&[matrices.rows.min(matrices.cols)]);
        ensure!(pivots.sizes() == wanted, Value, "expected pivots of shape {wanted:?}, got {:?}", pivots.sizes());
        Ok(matrices)
    }

    /// P if there are `pivots`, and L and U if `with_triangles`, from these packed factors. The others are empty.
    pub fn lu_unpack(&self, pivots: Option<&Tensor>, with_triangles: bool) -> Result<[Tensor; 3]> {
        let permutation = |pivots: &Tensor| {
            let matrices = self.check_pivots(pivots)?;
            let order = pivots.checked_pivots(matrices.rows)?.row_order(matrices.rows)?;
            Tensor::positions(matrices.rows, self)?
                .unsqueeze(-1)?
                .eq(&order.unsqueeze(-2)?)?
                .to_dtype(matrices.dtype)?
                .contiguous()
        };
        let [lower, upper] = if with_triangles { self.unpacked()? } else { [unwanted(self)?, unwanted(self)?] };
        Ok([pivots.map_or_else(|| unwanted(self), permutation)?, lower, upper])
    }

    /// Solves `a @ x = b` from these packed factors of `a`; with its `adjoint`; or `x @ a = b` unless `left`.
    pub fn lu_solve(&self, pivots: &Tensor, b: &Tensor, left: bool, adjoint: bool) -> Result<Tensor> {
        let rows = Matrices::square(self).and_then(|_| self.check_pivots(pivots))?.rows;
        if !left {
            Matrices::of(b)?;
            return self.lu_solve(pivots, &b.adjoint()?, true, !adjoint)?.adjoint()?.resolve_conj();
        }
        ensure!(
            Matrices::of(b)?.rows == rows,
            Runtime,
            "expected a right side with {rows} rows, got shape {:?}",
            b.sizes()
        );
        self.solve_factored(&pivots.checked_pivots(rows)?, b, adjoint)
    }

    /// [`Tensor::lu_solve`] from the left, with pivots that are known to be valid.
    pub(super) fn solve_factored(&self, pivots: &Tensor, b: &Tensor, adjoint: bool) -> Result<Tensor> {
        let ([_, sides], kind) = (systems(self, b)?, Factor::LuSolve { adjoint });
        if !is_recorded(&[self.into(), b.into()]) && offers(kind, self)? {
            b.device().check_same(self.device())?;
            let (solution, pivots) = (sides.working_copy(b)?, pivots.unsqueeze(-1)?.snapshot()?);
            factor(kind, &[&solution], &[(&self.snapshot()?).into(), (&pivots).into()])?;
            return Ok(Tensor::from_snapshot(solution));
        }
        let order = pivots.row_order(sides.rows)?;
        if !adjoint {
            return self.substituted(&self.substituted(&b.rows_at(&order)?, Triangle::UNIT_LOWER)?, Triangle::UPPER);
        }
        let adjoint = self.adjoint()?;
        let solution =
            adjoint.substituted(&adjoint.substituted(b, Triangle::LOWER)?, Triangle { upper: true, unit: true })?;
        solution.rows_at(&order.argsort(-1, false)?)?.by_columns()
    }
}
