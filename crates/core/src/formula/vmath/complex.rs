//! Functions of complex numbers, for the arguments at which nothing overflows or underflows on the way.
//!
//! The exponential and its relatives leave out what [`is_hard_exponent`] finds, and the rest what [`is_extreme`] does.

use super::real::{Real, flip_sign};
use super::{Isa, atan2, madd, needs_exact_reduction, sin_cos, sinh_cosh};
use crate::dtype::C128;
use crate::formula::vmath as real;

/// Without FMA every argument counts as hard, and below as extreme: there the loops are not worth their code.
#[inline(always)]
pub fn is_hard_exponent(isa: Isa, z: C128) -> bool {
    !(isa.fma & (z.re.abs() < 350.0) & !needs_exact_reduction(z.im) & !z.im.is_nan())
}

/// Whether the square of a part is out of range.
#[inline(always)]
pub fn is_extreme(isa: Isa, z: C128) -> bool {
    !(isa.fma & is_moderate(z.re) & is_moderate(z.im))
}

#[inline(always)]
fn is_moderate(x: f64) -> bool {
    (x.abs() < 1e150) & ((x.abs() > 1e-150) | (x == 0.0))
}

/// With [`over_i`], this turns a hyperbolic function into its circular twin, or the reverse.
#[inline(always)]
pub fn times_i(z: C128) -> C128 {
    C128::new(-z.im, z.re)
}

#[inline(always)]
pub fn over_i(z: C128) -> C128 {
    C128::new(z.im, -z.re)
}

/// A real argument has a real result, even one that overflows.
#[inline(always)]
pub fn exp(isa: Isa, z: C128) -> C128 {
    let (size, (sin, cos)) = (real::exp(isa, z.re), sin_cos(isa, z.im));
    C128::new(size * cos, if z.im == 0.0 { z.im } else { size * sin })
}

#[inline(always)]
pub fn expm1(isa: Isa, z: C128) -> C128 {
    let (sin, cos) = sin_cos(isa, z.im * 0.5);
    let versine = 2.0 * sin * sin;
    C128::new(real::expm1(isa, z.re) * (1.0 - versine) - versine, real::exp(isa, z.re) * (2.0 * sin * cos))
}

#[inline(always)]
pub fn sinh(isa: Isa, z: C128) -> C128 {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(isa, z.re), sin_cos(isa, z.im));
    C128::new(sinh * cos, cosh * sin)
}

#[inline(always)]
pub fn cosh(isa: Isa, z: C128) -> C128 {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(isa, z.re), sin_cos(isa, z.im));
    C128::new(cosh * cos, sinh * sin)
}

#[inline(always)]
pub fn tanh(isa: Isa, z: C128) -> C128 {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(isa, z.re), sin_cos(isa, z.im));
    let divisor = madd(isa, sinh, sinh, cos * cos);
    let re = sinh * cosh / divisor;
    C128::new(if z.re.abs() > 20.0 { flip_sign(1.0, z.re.encode()) } else { re }, sin * cos / divisor)
}

#[inline(always)]
fn norm(isa: Isa, z: C128) -> f64 {
    madd(isa, z.re, z.re, z.im * z.im).sqrt()
}

#[inline(always)]
pub fn log(isa: Isa, z: C128) -> C128 {
    C128::new(real::log(isa, norm(isa, z)), atan2(isa, z.im, z.re))
}

#[inline(always)]
pub fn log1p(isa: Isa, z: C128) -> C128 {
    let far = log(isa, C128::new(1.0 + z.re, z.im));
    let near = 0.5 * real::log1p(isa, madd(isa, z.re, 2.0 + z.re, z.im * z.im));
    C128::new(if z.re.abs() + z.im.abs() <= 0.5 { near } else { far.re }, far.im)
}

/// Kahan's form, in which neither part cancels.
#[inline(always)]
pub fn sqrt(isa: Isa, z: C128) -> C128 {
    let larger = ((z.re.abs() + norm(isa, z)) * 0.5).sqrt();
    let smaller = z.im.abs() / if larger == 0.0 { 1.0 } else { larger + larger };
    let (re, im) = if z.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    C128::new(re, flip_sign(im, z.im.encode()))
}

/// Whether [`pow`] needs care.
#[inline(always)]
pub fn is_hard_power(isa: Isa, base: C128, exponent: C128) -> bool {
    let is_plain = (base.re.abs() + base.im.abs() > 0.0) & (exponent.re.abs() + exponent.im.abs() < 1e4);
    is_extreme(isa, base) | !is_plain
}

#[inline(always)]
pub fn pow(isa: Isa, base: C128, exponent: C128) -> C128 {
    exp(isa, exponent * log(isa, base))
}

/// The square roots of `1 - z` and `1 + z`, from which Kahan builds the inverse functions.
#[inline(always)]
fn roots_beside_one(isa: Isa, z: C128) -> (C128, C128) {
    (sqrt(isa, C128::new(1.0 - z.re, -z.im)), sqrt(isa, C128::new(1.0 + z.re, z.im)))
}

#[inline(always)]
pub fn asin(isa: Isa, z: C128) -> C128 {
    let (below, above) = roots_beside_one(isa, z);
    C128::new(atan2(isa, z.re, (below * above).re), real::asinh(isa, (below.conj() * above).im))
}

#[inline(always)]
pub fn acos(isa: Isa, z: C128) -> C128 {
    let (below, above) = roots_beside_one(isa, z);
    C128::new(2.0 * atan2(isa, below.re, above.re), real::asinh(isa, (above.conj() * below).im))
}

#[inline(always)]
pub fn acosh(isa: Isa, z: C128) -> C128 {
    let angle = acos(isa, z);
    C128::new(angle.im.abs(), angle.re.copysign(z.im))
}

#[inline(always)]
pub fn atanh(isa: Isa, z: C128) -> C128 {
    let (size, square) = (z.re.abs(), z.im * z.im);
    let re = 0.25 * real::log1p(isa, 4.0 * size / madd(isa, 1.0 - size, 1.0 - size, square));
    C128::new(flip_sign(re, z.re.encode()), 0.5 * atan2(isa, z.im + z.im, madd(isa, 1.0 - size, 1.0 + size, -square)))
}
