//! The factorisation of symmetric or Hermitian matrices that need not be definite.

use super::solve::systems;
use super::{Matrices, check_info, factor, finished, no_derivative};
use crate::backend::Factor;
use crate::dtype::DType;
use crate::error::Result;
use crate::record::{NOTHING, input, record};
use crate::tensor::Tensor;

impl Tensor {
    /// L and D packed in one matrix, LAPACK's pivots, and the position of each first zero in D, or 0.
    pub fn ldl_factor(&self, hermitian: bool, check: bool) -> Result<[Tensor; 3]> {
        let matrices = Matrices::square(self)?;
        let (packed, pivots, info) =
            (matrices.working_copy(self)?, matrices.allocate(matrices.rows, 1, DType::I32)?, matrices.statuses()?);
        factor(Factor::Ldl { hermitian }, &[&packed, &pivots, &info], &[])?;
        let info = finished(info, 2, DType::I32)?;
        if check {
            check_info(&info, |pivot| format!("expected an invertible matrix, got one whose pivot {pivot} is zero"))?;
        }
        let packed = record("ldl_factor", &[self.into()], &[], Tensor::from_snapshot(packed), |_, _| {
            no_derivative("ldl_factor")
        })?;
        Ok([packed, finished(pivots, 1, DType::I32)?, info])
    }

    /// Solves `a @ x = b` from these packed factors of `a`.
    pub fn ldl_solve(&self, pivots: &Tensor, b: &Tensor, hermitian: bool) -> Result<Tensor> {
        let [_, sides] = systems(self, b)?;
        let (wanted, given, dtype) = (Matrices::of(self)?.shape(&[sides.rows]), pivots.sizes(), pivots.dtype());
        let fits = wanted == given && dtype.is_integer() && dtype != DType::Bool;
        ensure!(fits, Runtime, "expected integer pivots of shape {wanted:?}, got {dtype} of shape {given:?}");
        let pivots = pivots.to_dtype(DType::I64)?;
        let (rows, is_paired) = (pivots.abs()?, pivots.lt(0)?);
        let is_known = rows.ge(1)?.logical_and(&rows.le(sides.rows)?)?;
        require!(is_known, Runtime, "expected pivots of magnitude 1 to {}, got others", sides.rows);
        let closes = |count: Tensor| count.remainder(2)?.eq(0);
        let is_whole = closes(is_paired.cumsum(-1, None)?)?.logical_or(&is_paired)?;
        let is_whole = is_whole.logical_and(&closes(is_paired.sum(&[-1], true, None)?)?)?;
        require!(is_whole, Runtime, "expected negative pivots in pairs, as ldl_factor gives them, got a single one");
        let (solution, swaps) =
            (sides.working_copy(b)?, pivots.to_dtype(DType::I32)?.contiguous()?.unsqueeze(-1)?.snapshot()?);
        factor(Factor::LdlSolve { hermitian }, &[&solution], &[(&self.snapshot()?).into(), (&swaps).into()])?;
        let (inputs, reads) = ([self.into(), (&pivots).into(), b.into()], [NOTHING, NOTHING, input(0) | input(1)]);
        record("ldl_solve", &inputs, &reads, Tensor::from_snapshot(solution), move |context, which| {
            if which == 0 {
                return no_derivative("the factors in ldl_solve");
            }
            let adjoint = if hermitian { context.input(0)? } else { context.input(0)?.conj()? };
            adjoint.ldl_solve(&context.input(1)?, context.grad(), hermitian)
        })
    }
}
