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
}
