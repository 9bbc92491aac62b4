//! Pointwise steps of reductions and their gradients, each of which saves several passes.

use crate::dtype::Bool;
use crate::formula::{kernels, vmath};

pointwise! {
    /// `z` where this equals `y`, or both are NaN, and otherwise 0.
    IF_TIED if_tied(x, y, z): Common, 1 [Float => if (x == y) | x.is_nan() & y.is_nan() { z } else { 0.0 }]
        "x == y || (is_nan(x) && is_nan(y)) ? z : T()"
        [|g| g.zero_gradient(), |g| g.zero_gradient(), |g, x, y| x.if_tied(&y, g)];
    /// `y` where this is not NaN, and otherwise 0.
    IF_NUMBER if_number(x, y): Common, 1 [Float => if x.is_nan() { 0.0 } else { y }] "is_nan(x) ? T() : y"
        [|g| g.zero_gradient(), |g, x| x.if_number(g)];
    /// `exp(self - y)` for a constant `y`, which counts as 0 unless it is finite.
    EXP_FROM exp_from(x, y): Common, 4 [isa: Float => vmath::exp(isa, x - if y.is_finite() { y } else { 0.0 })]
        "exp(x - (is_finite(y) ? y : T()))" [|g, out| g.mul(&out)];
    /// `(self - y) / z`.
    SLOPE slope(x, y, z): Common, 1 [Float => (x - y) / z] "(x - y) / z"
        [|g, z| g.div(&z), |g, z| g.div(&z.neg()?), |g, z, out| g.mul(&out)?.div(&z.neg()?)];
    /// `(self + y) / 2 * z`.
    TRAPEZIUM trapezium(x, y, z): Common, 1 [Inexact => (x + y) * 0.5 * z] "(x + y) / 2 * z"
        [|g, z| g.mul_conj(&z.div(2)?), |g, z| g.mul_conj(&z.div(2)?), |g, x, y| g.mul_conj(&x.trapezium(&y, 1)?)];

    // These have no derivatives, and serve only where none is recorded.
    /// Whether the root of this is less than `|y| * z`, or infinite.
    IS_SLIGHT is_slight_beside(x, y, z): Common, 2 [Float => Bool::new((x.sqrt() < y.abs() * z) | x.is_infinite())]
        "sqrt(x) < fabs(y) * z || is_infinite(x)" [];
    /// `|self| / y`, or `|self|` if `y` is 0 or not finite.
    MAGNITUDE_OVER magnitude_over(x, y): Common, 1 [Float => x.abs() / if (y == 0.0) | !y.is_finite() { 1.0 } else { y }]
        "fabs(x) / (y == T() || !is_finite(y) ? T(1) : y)" [];
    /// `self / y * z`, or 0 times `z` where `y` is 0.
    SHARE_OF share_of(x, y, z): Common, 1 [Float => (if y == 0.0 { 0.0 } else { x / y }) * z]
        "(y == T() ? T() : x / y) * z" [];
    /// `z * w` with the sign of this, or 0 times `w` where the ratio `y` is 0.
    SIGNED_SLOPE signed_slope(x, y, z, w): Common, 1 [Float => (if y == 0.0 { 0.0 } else { z.copysign(x) }) * w]
        "(y == T() ? T() : copysign(z, x)) * w" [];
}
