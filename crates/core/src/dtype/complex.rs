//! Complex arithmetic that stays accurate where the textbook formulas overflow or cancel.

use num_complex::Complex;
use num_traits::Float;

use super::C128;

/// Smith's division, which does not overflow on the way to a representable quotient.
#[inline(always)]
pub fn divide<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    // Every choice is between values, so that a loop of these vectorises.
    let keeps_axes = (b.re.abs() >= b.im.abs()) | b.im.is_zero();
    let (re, im, long, short) = if keeps_axes { (a.re, a.im, b.re, b.im) } else { (a.im, -a.re, b.im, -b.re) };
    let ratio = short / long;
    let turned = (re + im * ratio, im - re * ratio, long + short * ratio);
    let (re, im, scale) = if b.im.is_zero() { (re, im, long) } else { turned };
    Complex::new(re / scale, im / scale)
}

/// Kahan's form, in which neither part cancels.
pub fn complex_sqrt(z: C128) -> C128 {
    if z.im.is_infinite() || z == C128::ZERO {
        return C128::new(z.im.abs(), z.im);
    }
    let scale = if z.l1_norm() > 1.0 { 0.5 } else { 2.0 };
    let scaled = z * (scale * scale);
    let larger = ((scaled.re.abs() + scaled.norm()) / 2.0).sqrt() / scale;
    let smaller = z.im.abs() / (2.0 * larger);
    if z.re >= 0.0 { C128::new(larger, smaller.copysign(z.im)) } else { C128::new(smaller, larger.copysign(z.im)) }
}
