//! The error function's inverse and its scaled tail, and the normal distribution's functions that follow from them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2};

use super::activation::PEAK;
use super::math::wide;
use crate::formula::kernels;

/// `exp(x²) * erfc(x)`.
fn erfcx(x: f64) -> f64 {
    let square = x * x;
    if x > 25.0 {
        let series = (1..=8).rev().fold(1.0, |rest, term| 1.0 - rest * f64::from(2 * term - 1) / (2.0 * square));
        return series * (FRAC_2_SQRT_PI / 2.0) / x;
    }
    // The exponential would magnify the rounding of the square.
    let lost = if x > -27.0 { x.mul_add(x, -square) } else { 0.0 };
    square.exp() * (1.0 + lost) * libm::erfc(x)
}

/// The `x` at which `erfc` is `tail`, which is at most one half: Newton's method on the logarithm.
fn invert_tail(tail: f64) -> f64 {
    if tail == 0.0 {
        return f64::INFINITY;
    }
    // Winitzki's approximation, good to 0.2%.
    let log = tail.ln() + (2.0 - tail).ln();
    let middle = 2.0 / (PI * 0.147) + log / 2.0;
    let start = ((middle * middle - log / 0.147).sqrt() - middle).sqrt();
    (0..3).fold(start, |x, _| {
        let scaled = erfcx(x);
        x + (scaled.ln() - x * x - tail.ln()) * scaled / FRAC_2_SQRT_PI
    })
}

fn erfinv(y: f64) -> f64 {
    if y.abs() > 0.5 {
        return invert_tail(1.0 - y.abs()).copysign(y);
    }
    let start = y / FRAC_2_SQRT_PI * (1.0 + PI / 12.0 * y * y);
    (0..3).fold(start, |x, _| x - (libm::erf(x) - y) * (x * x).exp() / FRAC_2_SQRT_PI)
}

fn ndtri(p: f64) -> f64 {
    SQRT_2 * if p < 0.25 { -invert_tail(2.0 * p) } else { erfinv(2.0 * p - 1.0) }
}

fn log_ndtr(x: f64) -> f64 {
    let t = x * FRAC_1_SQRT_2;
    if x < -1.0 { (erfcx(-t) / 2.0).ln() - t * t } else { (libm::erfc(t) / -2.0).ln_1p() }
}

pointwise! {
    ERFINV(x): Float, 128 [Float => wide(x, erfinv)] "inverse_erf(x)"
        [|g, out| g.mul(&out.square()?.exp()?.div(FRAC_2_SQRT_PI)?)];
    /// `exp(self²) * erfc(self)`.
    ERFCX erfcx(x): Float, 48 [Float => wide(x, erfcx)] "scaled_erfc(x)"
        [|g, x, out| g.mul(&x.mul(&out)?.mul(2)?.sub(FRAC_2_SQRT_PI)?)];
    NDTR(x): Float, 32 [Float => wide(x, |x: f64| libm::erfc(-x * FRAC_1_SQRT_2) / 2.0)] "erfc(x * -SQRT_HALF) / 2"
        [|g, x| g.mul(&x.normal_density()?)];
    LOG_NDTR(x): Float, 64 [Float => wide(x, log_ndtr)] "log_ndtr(x)"
        [|g, x| g.mul(2.0 * PEAK)?.div(&x.mul(-FRAC_1_SQRT_2)?.erfcx()?)];
    NDTRI(x): Float, 128 [Float => wide(x, ndtri)] "ndtri(x)" [|g, out| g.div(&out.normal_density()?)];
}
