//! Complex arithmetic that stays accurate where the textbook formulas overflow or cancel.

use num_complex::Complex;
use num_traits::Float;

use super::C128;

/// Smith's division, which does not overflow on the way to a representable quotient.
#[inline(always)]
pub fn divide<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    if b.im.is_zero() {
        return Complex::new(a.re / b.re, a.im / b.re);
    }
    let (a, b) = if b.re.abs() >= b.im.abs() { (a, b) } else { (Complex::new(a.im, -a.re), Complex::new(b.im, -b.re)) };
    let ratio = b.im / b.re;
    let scale = b.re + b.im * ratio;
    Complex::new((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale)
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
