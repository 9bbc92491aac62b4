//! The inverses of the circular and hyperbolic functions.

use std::f64::consts::LN_2;

use super::real::{Extended, Real, by_width, flip_sign, madd};
use super::{Isa, fits, log1p};

/// An arcsine as a head and a tail: that of `|x|` up to 1/2, and beyond it that of `√((1 - |x|) / 2)`.
#[inline(always)]
fn reduced_arcsine<T: Real>(isa: Isa, x: T) -> (bool, T, T) {
    let half = T::nearest(0.5);
    let (is_near, gap) = (x.abs() <= half, half - half * x.abs());
    let root = gap.sqrt();
    let (head, square) = if is_near { (x.abs(), x * x) } else { (root, gap) };
    (is_near, head, head * square * fits::ASIN.at(isa, square))
}

/// The inverse sine, within 1.5 ULP.
#[inline(always)]
pub fn asin<T: Real>(isa: Isa, x: T) -> T {
    let (is_near, head, tail) = reduced_arcsine(isa, x);
    let (eighth, eighth_tail) = Extended::QUARTER_PI.rounded::<T>();
    let rest = eighth - head;
    let half = rest + (eighth - rest - head + eighth_tail - tail);
    flip_sign(if is_near { head + tail } else { half + half }, x.encode())
}

/// The inverse cosine, within 1.5 ULP.
#[inline(always)]
pub fn acos<T: Real>(isa: Isa, x: T) -> T {
    let (is_near, head, tail) = reduced_arcsine(isa, x);
    let (eighth, eighth_tail) = Extended::QUARTER_PI.rounded::<T>();
    let far_eighths = if x < T::zero() { T::nearest(4.0) } else { T::zero() };
    let (eighths, factor) = if is_near { (T::nearest(2.0), -T::one()) } else { (far_eighths, T::nearest(2.0)) };
    let factor = flip_sign(factor, x.encode());
    madd(isa, eighths, eighth, madd(isa, factor, head, madd(isa, factor, tail, eighths * eighth_tail)))
}

/// Whether [`atan2`] needs care: for arguments whose sum is subnormal or overflows.
#[inline(always)]
pub fn is_hard_angle<T: Real>(y: T, x: T) -> bool {
    let sum = y.abs() + x.abs();
    (sum == T::infinity()) | ((sum < T::min_positive_value()) & (sum > T::zero()))
}

/// The angle of the point `(x, y)`, within 2 ULP. Meaningless where [`is_hard_angle`] holds, unless `x` is 1.
#[inline(always)]
pub fn atan2<T: Real>(isa: Isa, y: T, x: T) -> T {
    let is_steep = y.abs() > x.abs();
    let (short, long) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // The angle is taken from the nearest axis or diagonal, with a single division.
    let is_diagonal = short > long * T::nearest(0.5625);
    let (rise, run) = if is_diagonal { (short - long, short + long) } else { (short, long) };
    let slope = rise / if run == T::zero() { T::one() } else { run };

    let eighths = if is_diagonal { T::one() } else { T::zero() };
    let (eighths, slope) = if is_steep { (T::nearest(2.0) - eighths, -slope) } else { (eighths, slope) };
    let (eighths, slope) = if x.is_sign_negative() { (T::nearest(4.0) - eighths, -slope) } else { (eighths, slope) };
    let (eighth, eighth_tail) = Extended::QUARTER_PI.split::<T>();
    let tail = madd(isa, slope * slope * slope, fits::ATAN.at(isa, slope * slope), eighths * eighth_tail);
    flip_sign(madd(isa, eighths, eighth, slope + tail), y.encode())
}

/// The inverse tangent, within 1.5 ULP.
#[inline(always)]
pub fn atan<T: Real>(isa: Isa, x: T) -> T {
    atan2(isa, x, T::one())
}

/// `ln(1 + excess)`, or `ln(2 * size)` for a size so large that this is the same and `excess` may have overflowed.
#[inline(always)]
fn area<T: Real>(isa: Isa, size: T, excess: T) -> T {
    let is_huge = size > by_width(1e9, 1e18);
    log1p(isa, if is_huge { size } else { excess }) + if is_huge { T::nearest(LN_2) } else { T::zero() }
}

/// The inverse hyperbolic sine, within 2.5 ULP.
#[inline(always)]
pub fn asinh<T: Real>(isa: Isa, x: T) -> T {
    let size = x.abs();
    let excess = madd(isa, size, size / (T::one() + madd(isa, size, size, T::one()).sqrt()), size);
    flip_sign(area(isa, size, excess), x.encode())
}

/// The inverse hyperbolic cosine, within 2.5 ULP.
#[inline(always)]
pub fn acosh<T: Real>(isa: Isa, x: T) -> T {
    let gap = x - T::one();
    let value = area(isa, x, gap + madd(isa, gap, gap, gap + gap).sqrt());
    if x < T::one() { T::nan() } else { value }
}

/// The inverse hyperbolic tangent, within 2.5 ULP.
#[inline(always)]
pub fn atanh<T: Real>(isa: Isa, x: T) -> T {
    let (size, doubled) = (x.abs(), x.abs() + x.abs());
    // Below 1/2 the divisor is rounded, so most of the quotient is taken out first.
    let (taken, dividend) = if size < T::nearest(0.5) { (doubled, doubled * size) } else { (T::zero(), doubled) };
    flip_sign(T::nearest(0.5) * log1p(isa, taken + dividend / (T::one() - size)), x.encode())
}
