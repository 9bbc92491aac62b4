//! Ranks, pseudo-inverses and least squares.

use crate::ops::Tolerance;
use crate::registry::table::prelude::*;

fn tolerance<'a, T: Into<crate::Operand<'a>>>(absolute: Option<T>, relative: Option<T>) -> Tolerance<'a> {
    Tolerance { absolute: absolute.map(T::into), relative: relative.map(T::into) }
}

ops! {
    /// The least-squares solution of least norm. What `driver` does not report is empty.
    linalg_lstsq(input: Tensor, b: Tensor, rcond: Option<f64> = None; driver: Option<Str> = None)
        -> (solution, residuals, rank, singular_values) [Function, Out, CastSingle]
        => input.lstsq(b, rcond, driver.unwrap_or("gelsy").parse()?);
    /// The pseudo-inverse, from the singular values above both `atol` and `rtol` times the largest.
    linalg_pinv(input: Tensor; atol: Option<Operand> = None, rtol: Option<Operand> = None, hermitian: bool = False)
        [Function, Out, CastSingle] => input.pinv(tolerance(atol, rtol), hermitian);
    /// The pseudo-inverse, with numbers as tolerances.
    linalg_pinv(input: Tensor; atol: Option<f64> = None, rtol: Option<f64> = None, hermitian: bool = False)
        [Function, Out, Hidden, CastSingle] => input.pinv(tolerance(atol, rtol), hermitian);
    /// The pseudo-inverse, from the singular values above `rcond` times the largest.
    linalg_pinv(input: Tensor, rcond: f64, hermitian: bool = False) [Function, Out, CastSingle]
        => input.pinv(tolerance(None, Some(rcond)), hermitian);
    /// The pseudo-inverse, with an `rcond` for each matrix.
    linalg_pinv(input: Tensor, rcond: Tensor, hermitian: bool = False) [Function, Out, CastSingle]
        => input.pinv(tolerance(None, Some(rcond)), hermitian);
    /// The pseudo-inverse, from the singular values above `rcond` times the largest.
    pinverse(input: Tensor, rcond: f64 = 1e-15) [Function, Method, CastSingle]
        => input.pinv(tolerance(None, Some(rcond)), false);
    /// How many singular values are above both `atol` and `rtol` times the largest.
    linalg_matrix_rank(
        input: Tensor; atol: Option<Operand> = None, rtol: Option<Operand> = None, hermitian: bool = False
    ) [Function, Out, CastSingle] => input.matrix_rank(tolerance(atol, rtol), hermitian);
    /// The rank, with numbers as tolerances.
    linalg_matrix_rank(input: Tensor; atol: Option<f64> = None, rtol: Option<f64> = None, hermitian: bool = False)
        [Function, Out, Hidden, CastSingle] => input.matrix_rank(tolerance(atol, rtol), hermitian);
    /// How many singular values are above `tol`.
    linalg_matrix_rank(input: Tensor, tol: f64, hermitian: bool = False) [Function, Out, CastSingle]
        => input.matrix_rank(tolerance(Some(tol), Some(0.0)), hermitian);
    /// How many singular values are above the `tol` of their matrix.
    linalg_matrix_rank(input: Tensor, tol: Tensor, hermitian: bool = False) [Function, Out, CastSingle]
        => input.matrix_rank(Tolerance { absolute: Some(tol.into()), relative: Some(0.into()) }, hermitian);
}
