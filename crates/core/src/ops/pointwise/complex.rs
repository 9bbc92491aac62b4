//! Functions of complex numbers, for the arguments that `vmath::complex` leaves out. At infinities and NaNs they follow
//! Annex G of the C standard.

use std::f64::consts::FRAC_PI_2;

use crate::dtype::{C128, complex_sqrt};

pub fn complex_power(base: C128, exponent: C128) -> C128 {
    match (base == C128::ZERO, exponent == C128::ZERO) {
        (_, true) => C128::ONE,
        (true, _) if exponent.re > 0.0 => C128::ZERO,
        _ => complex_exp(exponent * base.ln()),
    }
}

/// A real argument has a real result, even one that overflows.
pub fn complex_exp(z: C128) -> C128 {
    if z.im == 0.0 { C128::new(z.re.exp(), z.im) } else { z.exp() }
}

/// A product in which zero prevails over infinity and NaN.
fn times(a: f64, b: f64) -> f64 {
    let sign = |x: f64| if x.is_nan() { 1.0 } else { x.signum() };
    if a == 0.0 || b == 0.0 { 0.0 * sign(a) * sign(b) } else { a * b }
}

/// `along cos(z.im) + i across sin(z.im)`.
fn on_ellipse(along: f64, across: f64, z: C128) -> C128 {
    if z.re.is_infinite() && !z.im.is_finite() {
        return C128::new(along, f64::NAN);
    }
    C128::new(times(along, z.im.cos()), times(across, z.im.sin()))
}

pub fn complex_sinh(z: C128) -> C128 {
    on_ellipse(z.re.sinh(), z.re.cosh(), z)
}

pub fn complex_cosh(z: C128) -> C128 {
    on_ellipse(z.re.cosh(), z.re.sinh(), z)
}

pub fn complex_tanh(z: C128) -> C128 {
    if z.im == 0.0 || z.re.is_infinite() {
        return C128::new(z.re.tanh(), 0f64.copysign(z.im));
    } else if z.re == 0.0 {
        return C128::new(z.re, z.im.tan());
    } else if z.re.abs() > 20.0 && z.im.is_finite() {
        return C128::new(z.re.signum(), 2.0 * (2.0 * z.im).sin() * (-2.0 * z.re.abs()).exp());
    }
    let (sinh, (sin, cos)) = (z.re.sinh(), z.im.sin_cos());
    C128::new(sinh * z.re.cosh(), sin * cos) / (sinh * sinh + cos * cos)
}

#[inline(never)]
pub fn complex_logaddexp(x: C128, y: C128) -> C128 {
    let (top, other) = if x.re > y.re { (x, y) } else { (y, x) };
    if other.re.is_infinite() { top } else { top + complex_log1p((other - top).exp()) }
}

/// The square roots of `1 - z` and `1 + z`, from which Kahan builds the inverse functions.
fn roots_beside_one(z: C128) -> (C128, C128) {
    (complex_sqrt(C128::new(1.0 - z.re, -z.im)), complex_sqrt(C128::new(1.0 + z.re, z.im)))
}

fn has_infinity(z: C128) -> bool {
    z.re.is_infinite() || z.im.is_infinite()
}

pub fn complex_asin(z: C128) -> C128 {
    if has_infinity(z) {
        return C128::new(z.re.atan2(z.im.abs()), f64::INFINITY.copysign(z.im));
    } else if z.re == 0.0 && z.im.is_nan() {
        return z;
    }
    let (below, above) = roots_beside_one(z);
    C128::new(z.re.atan2((below * above).re), libm::asinh((below.conj() * above).im))
}

pub fn complex_acos(z: C128) -> C128 {
    if has_infinity(z) || z.re == 0.0 && z.im.is_nan() {
        let arcsine = complex_asin(z);
        return C128::new(FRAC_PI_2 - arcsine.re, -arcsine.im);
    }
    let (below, above) = roots_beside_one(z);
    C128::new(2.0 * below.re.atan2(above.re), libm::asinh((above.conj() * below).im))
}

pub fn complex_acosh(z: C128) -> C128 {
    let angle = complex_acos(z);
    C128::new(angle.im.abs(), angle.re.copysign(z.im))
}

pub fn complex_atanh(z: C128) -> C128 {
    if has_infinity(z) || z.re == 0.0 && z.im.is_nan() {
        return C128::new(0f64.copysign(z.re), FRAC_PI_2 * z.im.signum());
    }
    (complex_log1p(z) - complex_log1p(-z)) / 2.0
}

pub fn complex_log1p(z: C128) -> C128 {
    let shifted = C128::new(1.0 + z.re, z.im);
    if z.l1_norm() <= 0.5 {
        C128::new((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, shifted.arg())
    } else {
        shifted.ln()
    }
}

pub fn complex_expm1(z: C128) -> C128 {
    if z.im == 0.0 {
        return C128::new(z.re.exp_m1(), z.im);
    } else if z.re.is_infinite() {
        return z.exp() - 1.0;
    }
    C128::new(z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2), z.re.exp() * z.im.sin())
}
