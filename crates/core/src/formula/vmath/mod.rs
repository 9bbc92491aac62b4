//! Elementary functions of `f32` and `f64` that the compiler can vectorise, which it cannot do with calls to libm.
//!
//! Each is straight-line arithmetic: every `if` either picks between two values or tests a compile-time constant.
//! The stated errors are in units in the last place (ULP) of the exact result, and hold for both widths, with and
//! without FMA. The polynomials are minimax fits, weighted by their effect on the function's relative error.

mod erf;
mod exp;
mod log;
mod real;
#[cfg(test)]
mod tests;
mod trig;

pub use erf::{erf, normal_cdf};
pub use exp::{exp, expm1, sigmoid, tanh};
pub use log::{log, log1p, log2, log10};
pub use real::{Real, madd};
pub use trig::{cos, needs_exact_reduction, sin};

use super::simd::Isa;
