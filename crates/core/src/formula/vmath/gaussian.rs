//! The error function's tail and its inverse, and the normal distribution's functions that follow from them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::exp::times_exp;
use super::log::{log_of_normal, log_of_sum};
use super::real::{Extended, Real, at_most, by_width, flip_sign, madd, residual};
use super::{Isa, fits};

/// Twice `erfcx(size + low)`. As Shepherd and Laframboise found, `(1 + 2x) erfcx(x)` is nearly constant.
#[inline(always)]
fn twice_scaled_tail<T: Real>(isa: Isa, size: T, low: T) -> T {
    let half = T::nearest(0.5);
    let share = size / (size + T::nearest(3.0));
    let excess = share * fits::ERFCX.at(isa, share - half);
    let is_huge = size > by_width(2e4, 1e9);
    let divisor = if is_huge { size } else { size + half };
    // The roundings of the dividend and the divisor are made up for afterwards.
    let inverse = T::one() / divisor;
    let rough = madd(isa, excess, inverse, inverse);
    let miss = madd(isa, -rough, size - (divisor - half) + low, residual(isa, -rough, divisor, T::one()) + excess);
    if is_huge { inverse * T::nearest(FRAC_2_SQRT_PI) } else { madd(isa, miss, inverse, rough) }
}

/// `factor * e^(rate * size²)`, where the exponential would magnify the rounding of the square.
#[inline(always)]
fn times_gaussian<T: Real>(isa: Isa, factor: T, rate: f64, size: T) -> T {
    let scaled = size * T::nearest(rate);
    times_exp(isa, factor, scaled * size, residual(isa, scaled, size, -(scaled * size)))
}

/// `1 - erf(x)`, within 4 ULP.
#[inline(always)]
pub fn erfc<T: Real>(isa: Isa, x: T) -> T {
    let size = at_most(x.abs(), by_width(11.0, 28.0));
    let tail = times_gaussian(isa, twice_scaled_tail(isa, size, T::neg_zero()) * T::nearest(0.5), -1.0, size);
    if x < T::zero() { T::nearest(2.0) - tail } else { tail }
}

/// `e^(x²) erfc(x)`, within 4 ULP.
#[inline(always)]
pub fn erfcx<T: Real>(isa: Isa, x: T) -> T {
    let tail = twice_scaled_tail(isa, x.abs(), T::neg_zero()) * T::nearest(0.5);
    let whole = times_gaussian(isa, T::nearest(2.0), 1.0, at_most(x.abs(), by_width(10.0, 27.0)));
    if x < T::zero() { whole - tail } else { tail }
}

/// The normal distribution's tail beyond `|x|`: times `e^(x²/2)`, and as it is.
#[inline(always)]
fn normal_tail<T: Real>(isa: Isa, x: T) -> (T, T) {
    let (root, root_tail) = Extended(FRAC_1_SQRT_2, -4.833646656726457e-17).rounded::<T>();
    let size = x.abs() * root;
    let low = madd(isa, x.abs(), root_tail, residual(isa, x.abs(), root, -size));
    let scaled = twice_scaled_tail(isa, size, low) * T::nearest(0.25);
    (scaled, times_gaussian(isa, scaled, -0.5, at_most(x.abs(), by_width(15.0, 40.0))))
}

/// The standard normal distribution function, within 4 ULP.
#[inline(always)]
pub fn ndtr<T: Real>(isa: Isa, x: T) -> T {
    let tail = normal_tail(isa, x).1;
    if x < T::zero() { tail } else { T::one() - tail }
}

/// The logarithm of [`ndtr`].
#[inline(always)]
pub fn log_ndtr<T: Real>(isa: Isa, x: T) -> T {
    let (scaled, tail) = normal_tail(isa, x);
    let rest = T::one() - tail;
    let (sum, rounded_off) = if x < T::zero() { (scaled, T::zero()) } else { (rest, T::one() - rest - tail) };
    let left = at_most(x, T::zero());
    madd(isa, left * T::nearest(-0.5), left, log_of_sum(isa, sum, rounded_off))
}

/// Whether [`erfinv`] must give way to [`erfinv_tail`].
#[inline(always)]
pub fn is_erfinv_tail<T: Real>(x: T) -> bool {
    x.abs() > T::nearest(0.999)
}

/// Giles's form: `erfinv(x) / x` is smooth in the logarithm of `gap`, which is `1 - x²`.
#[inline(always)]
fn erfinv_within<T: Real>(isa: Isa, x: T, gap: T) -> T {
    let (slope, slope_tail) = Extended(0.886226925452758, -3.8332932499128993e-17).rounded::<T>();
    let w = -log_of_normal(isa, gap);
    let excess = madd(isa, w, fits::ERFINV.at(isa, w - T::nearest(3.125)), slope_tail);
    flip_sign(madd(isa, x.abs(), slope, x.abs() * excess), x.encode())
}

/// The inverse of the error function, within 4 ULP. Meaningless where [`is_erfinv_tail`] holds.
#[inline(always)]
pub fn erfinv<T: Real>(isa: Isa, x: T) -> T {
    erfinv_within(isa, x, residual(isa, -x, x, T::one()))
}

/// The inverse of [`ndtr`]. Meaningless where [`is_erfinv_tail`] holds for `2p - 1`.
#[inline(always)]
pub fn ndtri<T: Real>(isa: Isa, p: T) -> T {
    let quadrupled = p * T::nearest(4.0);
    let gap = if isa.fma { quadrupled.mul_add(-p, quadrupled) } else { quadrupled * (T::one() - p) };
    erfinv_within(isa, p + p - T::one(), gap) * T::nearest(SQRT_2)
}

/// The magnitude of `erfinv(x)` where [`is_erfinv_tail`] holds, given `1 - x²`. This one does not vectorise.
pub fn erfinv_tail(gap: f64) -> f64 {
    let root = (-gap.ln()).sqrt();
    if gap == 0.0 { root } else { root * fits::ERFINV_TAIL.at(Isa::BASELINE, 1.0 / root.sqrt() - 0.4375) }
}
