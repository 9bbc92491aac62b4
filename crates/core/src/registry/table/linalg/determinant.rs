//! Determinants.

use crate::registry::table::prelude::*;

ops! {
    /// The determinant of each matrix.
    linalg_det(A: Tensor) [Function, Out, CastSingle] => A.det();
    /// The determinant of each matrix.
    det(input: Tensor) [Function, Method, CastSingle] => input.det();
    /// The sign or phase of each determinant, and the logarithm of its magnitude.
    linalg_slogdet(A: Tensor) -> (sign, logabsdet) [Function, Out, CastSingle] => A.slogdet();
    /// The sign or phase of each determinant, and the logarithm of its magnitude.
    slogdet(input: Tensor) -> (sign, logabsdet) [Function, Method, Out, CastSingle] => input.slogdet();
    /// The logarithm of each determinant, which is NaN for a negative one.
    logdet(input: Tensor) [Function, Method, CastSingle] => input.logdet();
    /// The determinant, the packed LU factors and the row swaps.
    _det_lu_based_helper(input: Tensor) -> (_, _, _) [Function, Hidden, CastSingle] => input.det_and_factors();
    /// The gradient of the input of a determinant.
    _det_lu_based_helper_backward_helper(det_grad: Tensor, det: Tensor, input: Tensor, _lu: Tensor, _pivs: Tensor)
        [Function, Hidden, CastSingle] => input.det_backward(det_grad, det);
}
