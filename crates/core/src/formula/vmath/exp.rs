//! The exponential, and the functions that are a step away from it.

use std::f64::consts::LOG2_E;

use super::real::{Extended, Polynomial, Real, at_least, at_most, by_width, flip_sign, madd, round_product};
use super::{Isa, fits};

/// `(e^r - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP_CURVATURE: Polynomial = Polynomial {
    single: &[0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646],
    double: &[
        0.5000000000000006,
        0.16666666666666646,
        0.04166666666657612,
        0.008333333333361857,
        0.0013888888931455634,
        0.000198412697668762,
        2.4801505523005847e-5,
        2.755737220357419e-6,
        2.762592506610308e-7,
        2.506325798860403e-8,
    ],
};

/// `e^x` as `2^n * (1 + head + tail)`, where `head` carries no rounding error and `tail` is much smaller than 1.
struct Reduced<T: Real> {
    /// `n` plus the requested bias, in the low bits.
    exponent: T::Encoding,
    head: T,
    tail: T,
}

impl<T: Real> Reduced<T> {
    #[inline(always)]
    fn new(isa: Isa, x: T, bias: f64) -> Self {
        Self::of_sum(isa, x, T::neg_zero(), bias)
    }

    /// For the argument `x + low`, where `low` is of the size of a rounding error of `x`.
    #[inline(always)]
    fn of_sum(isa: Isa, x: T, low: T, bias: f64) -> Self {
        let (n, exponent) = round_product(isa, x, LOG2_E, bias);
        let (ln_2_head, ln_2_tail) = Extended::LN_2.split::<T>();
        let head = madd(isa, n, -ln_2_head, x);
        let correction = n * -ln_2_tail + low;
        let r = head + correction;
        Reduced { exponent, head, tail: madd(isa, r * r, EXP_CURVATURE.at(isa, r), correction) }
    }

    /// `2^n * (1 + head + tail) - offset`. The large terms cancel before the small one is added.
    #[inline(always)]
    fn minus(self, isa: Isa, offset: T) -> T {
        let scale = power_of_two::<T>(self.exponent);
        madd(isa, scale, self.tail, madd(isa, scale, self.head, scale - offset))
    }
}

#[inline(always)]
pub(super) fn power_of_two<T: Real>(biased_exponent: T::Encoding) -> T {
    T::decode(biased_exponent << T::FRACTION_BITS)
}

/// Just past the argument at which `e^x` overflows.
#[inline(always)]
fn overflowing<T: Real>() -> T {
    by_width(89.0, 710.0)
}

/// `x * 2^n`, given `n` with twice the bias. 2^n may be out of range, but its two halves are not, and the last product
/// overflows or underflows as it should.
#[inline(always)]
fn scaled<T: Real>(x: T, exponent: T::Encoding) -> T {
    let half = exponent >> 1;
    x * power_of_two(half) * power_of_two(exponent - half)
}

/// Reduces an `x` that is not far past [`overflowing`], for [`scaled`].
#[inline(always)]
fn reduced_for_scaling<T: Real>(isa: Isa, x: T, low: T) -> Reduced<T> {
    Reduced::of_sum(isa, at_least(x, by_width(-150.0, -1000.0)), low, 2.0 * T::EXPONENT_BIAS)
}

/// `e^x` for an `x` that is at most [`overflowing`].
#[inline(always)]
fn exp_of_capped<T: Real>(isa: Isa, x: T) -> T {
    // At this limit the scale is exactly 0, so a masked score is spared an underflow, which processors are slow at.
    let x = at_least(x, by_width(-176.0, -1418.0));
    let Reduced { exponent, head, tail } = Reduced::new(isa, x, 2.0 * T::EXPONENT_BIAS);
    scaled(T::one() + (head + tail), exponent)
}

/// `factor * e^(x + low)`, which overflows only if the product does. `x` is less than twice [`overflowing`].
#[inline(always)]
pub(super) fn times_exp<T: Real>(isa: Isa, factor: T, x: T, low: T) -> T {
    let Reduced { exponent, head, tail } = reduced_for_scaling(isa, x, low);
    scaled(madd(isa, factor, head + tail, factor), exponent)
}

/// `e^(x + low)`, with so small an error before the last rounding that an exact result is met.
#[inline(always)]
pub(super) fn exp_of_sum<T: Real>(isa: Isa, x: T, low: T) -> T {
    let Reduced { exponent, head, tail } = reduced_for_scaling(isa, at_most(x, overflowing()), low);
    let sum = T::one() + head;
    scaled(sum + (T::one() - sum + head + tail), exponent)
}

/// `e^x` for an `x` whose result is a normal number, well clear of both ends of the range.
#[inline(always)]
pub(super) fn exp_of_moderate<T: Real>(isa: Isa, x: T) -> T {
    let Reduced { exponent, head, tail } = Reduced::new(isa, x, T::EXPONENT_BIAS);
    let scale = power_of_two(exponent);
    madd(isa, head + tail, scale, scale)
}

/// `e^x / 2` for a moderate `x <= 0`, or 0 if it `vanishes`. Only the absolute error is small, which saves the steps
/// that a long chain of operations would wait for.
#[inline(always)]
pub(super) fn half_decay<T: Real>(isa: Isa, x: T, vanishes: bool) -> T {
    let (n, exponent) = round_product(isa, x, LOG2_E, T::EXPONENT_BIAS - 1.0);
    let r = madd(isa, n, T::nearest(-std::f64::consts::LN_2), x);
    let scale = if vanishes { T::zero() } else { power_of_two(exponent) };
    madd(isa, madd(isa, r * r, EXP_CURVATURE.at(isa, r), r), scale, scale)
}

/// `e^x`, within 1 ULP.
#[inline(always)]
pub fn exp<T: Real>(isa: Isa, x: T) -> T {
    exp_of_capped(isa, at_most(x, overflowing()))
}

/// `2^x`, within 1.5 ULP, and exact at integers.
#[inline(always)]
pub fn exp2<T: Real>(isa: Isa, x: T) -> T {
    let x = at_least(at_most(x, by_width(129.0, 1025.0)), by_width(-200.0, -1500.0));
    let (n, exponent) = round_product(isa, x, 1.0, 2.0 * T::EXPONENT_BIAS);
    scaled(madd(isa, x - n, fits::EXP2.at(isa, x - n), T::one()), exponent)
}

/// The hyperbolic sine and cosine, within 2.5 ULP.
#[inline(always)]
pub fn sinh_cosh<T: Real>(isa: Isa, x: T) -> (T, T) {
    let size = at_most(x.abs(), overflowing::<T>() + T::one());
    let growth = times_exp(isa, T::nearest(0.5), size, T::neg_zero());
    let (decay, square) = (T::nearest(0.25) / growth, size * size);
    let near = madd(isa, size * square, fits::SINH.at(isa, square), size);
    (flip_sign(if size < T::one() { near } else { growth - decay }, x.encode()), growth + decay)
}

/// `e^x - 1`, within 1.5 ULP.
#[inline(always)]
pub fn expm1<T: Real>(isa: Isa, x: T) -> T {
    let clamped = at_least(at_most(x, overflowing()), T::nearest(-40.0));
    // Half the result, because 2^n overflows a little before e^x does.
    let half = Reduced::new(isa, clamped, T::EXPONENT_BIAS - 1.0).minus(isa, T::nearest(0.5));
    // Halving would cost a subnormal its last bit.
    if x.abs() < T::epsilon() * T::epsilon() { x } else { half + half }
}

/// The hyperbolic tangent, within 2 ULP.
#[inline(always)]
pub fn tanh<T: Real>(isa: Isa, x: T) -> T {
    let doubled = at_most(x.abs() + x.abs(), T::nearest(40.0));
    let growth = Reduced::new(isa, doubled, T::EXPONENT_BIAS).minus(isa, T::one());
    let ratio = growth / (growth + T::nearest(2.0));
    // Near 0, the equal form growth/2 * (1 - ratio) damps the ratio's rounding errors.
    let half_growth = growth * T::nearest(0.5);
    let damped = madd(isa, -half_growth, ratio, half_growth);
    flip_sign(if growth < T::one() { damped } else { ratio }, x.encode())
}

/// `1 / (1 + e^-x)`, within 2.5 ULP.
#[inline(always)]
pub fn sigmoid<T: Real>(isa: Isa, x: T) -> T {
    // e^-x would overflow where the result is still a subnormal.
    let decay = exp_of_capped(isa, -x.abs());
    let numerator = if x < T::zero() { decay } else { T::one() };
    numerator / (T::one() + decay)
}
