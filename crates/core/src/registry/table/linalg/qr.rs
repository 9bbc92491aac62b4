//! The QR factorisation.

use crate::ops::QrMode;
use crate::registry::table::prelude::*;

ops! {
    /// The factors of `A = Q @ R`. `mode` is "reduced", "complete", or "r" for an empty Q.
    linalg_qr(A: Tensor, mode: Str = "reduced") -> (Q, R) [Function, Out, CastSingle] => A.qr(mode.parse()?);
    /// The factors of `input = Q @ R`.
    _linalg_qr_helper(input: Tensor, mode: Str) -> (_, _) [Function, Hidden, CastSingle]
        => input.qr(mode.parse::<QrMode>()?);
    /// The leading columns of the product of the Householder reflectors below the diagonal of `input`.
    linalg_householder_product(input: Tensor, tau: Tensor) [Function, Out, CastSingle]
        => input.householder_product(tau);
    /// `linalg.qr`, reduced if `some` and otherwise complete.
    qr(input: Tensor, some: bool = True) -> (Q, R) [Function, Method, Out, CastSingle]
        => input.qr(if some { QrMode::Reduced } else { QrMode::Complete });
    /// R with the Householder reflectors of Q below it, and their factors, as LAPACK leaves them.
    geqrf(input: Tensor) -> (a, tau) [Function, Method, Out, CastSingle] => input.reflectors();
    /// `linalg.householder_product`.
    orgqr(input: Tensor, input2: Tensor) [Function, Method, Out, CastSingle] => input.householder_product(input2);
    /// `Q @ input3`, or `input3 @ Q` unless `left`, from the results of `geqrf`. `transpose` takes the adjoint of Q.
    ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False)
        [Function, Method, Out, CastSingle] => input.reflect(input2, input3, left, transpose);
}
