//! Powers, lengths, and scaling by powers of two.

use super::exp::{exp_of_sum, power_of_two};
use super::log::centred_parts;
use super::real::{Extended, Real, by_width, flip_sign, integer_scale, is_single, madd, round_product, within};
use super::{Isa, exp2, fits};

/// Single precision has digits to spare in double, even with short polynomials.
#[inline(always)]
fn short_power(isa: Isa, x: f64, y: f64) -> f64 {
    let (mantissa, exponent) = centred_parts(x);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let product = within(y * madd(isa, s, fits::SHORT_LOG2.at(isa, s * s), exponent), 300.0);
    let (n, scale) = round_product(isa, product, 1.0, f64::EXPONENT_BIAS);
    madd(isa, product - n, fits::SHORT_EXP2.at(isa, product - n), 1.0) * power_of_two::<f64>(scale)
}

/// `a + b` and its rounding error. `a` is 0, or the larger.
#[inline(always)]
fn exact_sum(a: f64, b: f64) -> (f64, f64) {
    (a + b, a - (a + b) + b)
}

#[inline(always)]
fn exact_product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

/// The exponential magnifies the logarithm's error up to 745 times, so that has 64 bits: `2s + 2s³/3` is summed in
/// pairs of doubles, where `s = (m - 1) / (m + 1)` for the mantissa `m`.
#[inline(always)]
fn long_power(isa: Isa, x: f64, y: f64) -> f64 {
    const TWO_THIRDS: Extended = Extended(2.0 / 3.0, 3.700743415417188e-17);
    let (mantissa, exponent) = centred_parts(x);
    let (rise, (run, run_low)) = (mantissa - 1.0, exact_sum(1.0, mantissa));
    let inverse = 1.0 / run;
    let s = rise * inverse;
    let s_low = s.mul_add(-run_low, s.mul_add(-run, rise)) * inverse;

    let (square, square_low) = exact_product(s, s);
    let (cube, cube_low) = exact_product(square, s);
    let (cubic, cubic_low) = exact_product(cube, TWO_THIRDS.0);
    let cubic_low = square_low.mul_add(s, cube_low).mul_add(TWO_THIRDS.0, cube.mul_add(TWO_THIRDS.1, cubic_low));
    let lows = (s_low + s_low).mul_add(square.mul_add(square, square) + 1.0, cubic_low);

    let (ln_2, ln_2_tail) = Extended::LN_2.split::<f64>();
    let (linear, first_low) = exact_sum(exponent * ln_2, s + s);
    let (head, second_low) = exact_sum(linear, cubic);
    let lows = exponent.mul_add(ln_2_tail, first_low + second_low + lows);
    let (log, log_low) = exact_sum(head, (cube * square).mul_add(fits::LONG_LOG.at(isa, square), lows));

    let (product, low) = exact_product(y, log);
    let low = y.mul_add(log_low, low);
    exp_of_sum(isa, product, if product.abs() < 1000.0 { low } else { 0.0 })
}

/// [`pow`] for a positive `x`.
#[inline(always)]
pub fn pow_of_positive<T: Real>(isa: Isa, x: T, y: T) -> T {
    let (x, y) = (x.as_f64(), y.as_f64());
    T::nearest(if is_single::<T>() { short_power(isa, x, y) } else { long_power(isa, x, y) })
}

/// Whether [`pow`] needs care: without FMA, for an argument that is not finite, and for a subnormal `f64` base.
#[inline(always)]
pub fn is_hard_power<T: Real>(isa: Isa, x: T, y: T) -> bool {
    let is_subnormal = !is_single::<T>() & (x.abs() < T::min_positive_value()) & (x != T::zero());
    !isa.fma | is_subnormal | !((x.abs() < T::infinity()) & (y.abs() < T::infinity()))
}

/// `x^y`, within 1.5 ULP. Meaningless where [`is_hard_power`] holds.
#[inline(always)]
pub fn pow<T: Real>(isa: Isa, x: T, y: T) -> T {
    let of_zero = if y < T::zero() { T::infinity() } else { T::zero() };
    let of_zero = if y == T::zero() { T::one() } else { of_zero };
    let size = pow_of_positive(isa, x.abs(), y);
    let size = if x == T::zero() { of_zero } else { size };
    let (half, is_whole) = (y * T::nearest(0.5), y == y.trunc());
    let signed = if is_whole & (half != half.trunc()) { flip_sign(size, x.encode()) } else { size };
    if (x < T::zero()) & !is_whole { T::nan() } else { signed }
}

/// `√(x² + y²)`, within 1.5 ULP.
#[inline(always)]
pub fn hypot<T: Real>(isa: Isa, x: T, y: T) -> T {
    let (long, short) = if x.abs() > y.abs() { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // 2^90 or 2^600, by which the squares of extreme lengths are brought into range.
    let up = by_width::<T>(1.2379400392853803e27, 4.149515568880993e180);
    let (limit, down) = (by_width::<T>(1e12, 1e130), T::one() / up);
    let (scale, back) = if long > limit { (down, up) } else { (T::one(), T::one()) };
    let (scale, back) = if long < T::one() / limit { (up, down) } else { (scale, back) };
    let (a, b) = (long * scale, short * scale);
    let length = madd(isa, a, a, b * b).sqrt() * back;
    if (long == T::infinity()) | (short == T::infinity()) { T::infinity() } else { length }
}

/// `x * 2^y`, with one rounding for a whole `y`, even where the power alone is out of range.
#[inline(always)]
pub fn ldexp<T: Real>(isa: Isa, x: T, y: T) -> T {
    let limit = by_width::<T>(120.0, 1000.0);
    let (n, half_excess) = round_product(isa, within(y - within(y, limit), limit + limit), 0.5, T::EXPONENT_BIAS);
    let rest = if y.abs() < T::infinity() { within(y - (n + n), limit + T::one()) } else { y };
    x * power_of_two(half_excess) * power_of_two(half_excess) * exp2(isa, rest)
}

/// A mantissa from 1/2 to 1 and its exponent; or `x` and 0, if it is 0 or not finite.
#[inline(always)]
pub fn frexp<T: Real>(x: T) -> (T, T) {
    let is_subnormal = x.abs() < T::min_positive_value();
    let (mantissa, exponent) = centred_parts(x.abs() * if is_subnormal { integer_scale() } else { T::one() });
    let exponent = exponent - if is_subnormal { T::nearest(T::FRACTION_BITS as f64) } else { T::zero() };
    let (factor, carry) = if mantissa < T::one() { (T::one(), T::zero()) } else { (T::nearest(0.5), T::one()) };
    let has_parts = (x != T::zero()) & (x.abs() < T::infinity());
    if has_parts { (flip_sign(mantissa * factor, x.encode()), exponent + carry) } else { (x, T::zero()) }
}
