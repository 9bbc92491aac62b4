//! Functions of `f32` and `f64` that the compiler can vectorise, which it cannot do with calls to libm.
//!
//! Each is straight-line arithmetic: every `if` either picks between two values or tests a compile-time constant.
//! The stated errors are in units in the last place (ULP) of the exact result, and hold for both widths, with and
//! without FMA. The polynomials are minimax fits, weighted by their effect on the function's relative error.
//!
//! A function that leaves out rare arguments has a predicate that finds them, for `kernels!` to screen by.

mod bessel;
pub mod complex;
mod division;
mod erf;
mod exp;
#[rustfmt::skip]
mod fits;
mod gamma;
mod gaussian;
mod inverse;
mod log;
mod power;
mod real;
#[cfg(test)]
mod tests;
mod trig;

pub use bessel::{airy, bessel_j, bessel_y, modified_i, modified_k};
pub use division::{
    floored_division, from_integer, has_long_quotient, nearest_integer, to_integer, truncated_remainder,
};
pub use erf::{erf, gelu_slope, normal_cdf};
pub use exp::{exp, exp2, expm1, sigmoid, sinh_cosh, tanh};
pub use gamma::{digamma, lgamma, small_factorial, trigamma};
pub use gaussian::{erfc, erfcx, erfinv, erfinv_tail, is_erfinv_tail, log_ndtr, ndtr, ndtri};
pub use inverse::{acos, acosh, asin, asinh, atan, atan2, atanh, is_hard_angle};
pub use log::{log, log1p, log2, log10, logit};
pub use power::{frexp, hypot, is_hard_power, ldexp, pow, pow_of_positive};
pub use real::{Real, madd};
pub use trig::{cos, cos_pi, needs_exact_reduction, sin, sin_cos, sinc, tan};

use super::simd::Isa;
