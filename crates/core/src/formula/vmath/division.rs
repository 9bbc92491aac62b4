//! Exact quotients and remainders, from a rounded division.

use super::Isa;
use super::real::{Real, flip_sign, integer_scale};

/// 1.5 * 2^52. Added to a double below 2^51, it leaves the nearest integer in the low bits.
const INTEGER_SHIFT: f64 = 6_755_399_441_055_744.0;

/// For magnitudes below 2^51, here and in the next two. Unlike `round` and `as`, they vectorise everywhere.
#[inline(always)]
pub fn nearest_integer(x: f64) -> f64 {
    x + INTEGER_SHIFT - INTEGER_SHIFT
}

#[inline(always)]
pub fn to_integer(x: f64) -> i64 {
    (x + INTEGER_SHIFT).to_bits().wrapping_sub(INTEGER_SHIFT.to_bits()) as i64
}

#[inline(always)]
pub fn from_integer(x: i64) -> f64 {
    f64::from_bits(INTEGER_SHIFT.to_bits().wrapping_add(x as u64)) - INTEGER_SHIFT
}

/// Whether the functions below need care: without FMA, or if the quotient has no digits to spare or is not a number.
#[inline(always)]
pub fn has_long_quotient<T: Real>(isa: Isa, x: T, y: T) -> bool {
    let most = integer_scale::<T>() * T::nearest(0.25);
    !(isa.fma & (x.abs() < y.abs() * most) & (y.abs() < T::infinity()))
}

/// The whole quotient of the magnitudes, and its remainder.
#[inline(always)]
fn division_of_sizes<T: Real>(x: T, y: T) -> (T, T) {
    let quotient = (x.abs() / y.abs()).trunc();
    let rest = quotient.mul_add(-y.abs(), x.abs());
    // The division may have rounded up to an integer.
    if rest < T::zero() { (quotient - T::one(), rest + y.abs()) } else { (quotient, rest) }
}

/// The remainder with the sign of `x`. Meaningless where [`has_long_quotient`] holds.
#[inline(always)]
pub fn truncated_remainder<T: Real>(x: T, y: T) -> T {
    flip_sign(division_of_sizes(x, y).1, x.encode())
}

/// The quotient rounded down, and the remainder with the sign of `y`. Meaningless where [`has_long_quotient`] holds.
#[inline(always)]
pub fn floored_division<T: Real>(x: T, y: T) -> (T, T) {
    let (quotient, rest) = division_of_sizes(x, y);
    let (signs, signed_rest) = (x.encode() ^ y.encode(), flip_sign(rest, x.encode()));
    let is_behind = flip_sign(rest, signs) < T::zero();
    if is_behind { (-(quotient + T::one()), signed_rest + y) } else { (flip_sign(quotient, signs), signed_rest) }
}
