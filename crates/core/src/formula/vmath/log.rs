//! Logarithms.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_2, LOG10_E};

use num_traits::{WrappingAdd, WrappingSub};

use super::Isa;
use super::real::{Extended, Polynomial, Real, integer_scale, madd};

/// `(2 atanh(s) / s - 2) / s²` in powers of `s²`, for `|s| <= 3 - 2√2`.
const ATANH_CURVATURE: Polynomial = Polynomial {
    single: &[0.66666776, 0.39977583, 0.29870808],
    double: &[
        0.6666666666666734,
        0.3999999999941659,
        0.2857142874205037,
        0.2222219860173312,
        0.18183563073346745,
        0.15314078000949274,
        0.1479571251765666,
    ],
};

/// `ln(x)` as `exponent * ln(2) + head + tail`, where only the small `tail` carries rounding errors.
struct Reduced<T> {
    exponent: T,
    head: T,
    tail: T,
}

/// A mantissa from √½ to √2 and its exponent, for a positive, finite and normal `x`.
#[inline(always)]
pub(super) fn centred_parts<T: Real>(x: T) -> (T, T) {
    parts_from(x, T::nearest(FRAC_1_SQRT_2))
}

/// The same with a mantissa from `least`, which is below 1, to twice that.
#[inline(always)]
fn parts_from<T: Real>(x: T, least: T) -> (T, T) {
    // The offset makes the exponent field step at `least` rather than at 1.
    let one = T::one().encode();
    let field = x.encode().wrapping_add(&one.wrapping_sub(&least.encode())) >> T::FRACTION_BITS;
    let mantissa = T::decode(x.encode().wrapping_sub(&(field << T::FRACTION_BITS)).wrapping_add(&one));
    let origin = integer_scale::<T>() + T::nearest(T::EXPONENT_BIAS);
    (mantissa, T::decode(integer_scale::<T>().encode() | field) - origin)
}

impl<T: Real> Reduced<T> {
    /// For a positive, finite and normal `x`, of which the caller has multiplied in `2^scaled_by`.
    #[inline(always)]
    fn of_normal(isa: Isa, x: T, scaled_by: T) -> Self {
        let (mantissa, exponent) = centred_parts(x);
        let exponent = exponent - scaled_by;

        // With f = head and s = f / (2 + f): ln(1 + f) = 2 atanh(s), and 2s = f - f²/2 + s f²/2.
        let head = mantissa - T::one();
        let s = head / (mantissa + T::one());
        let half_square = T::nearest(0.5) * head * head;
        let cubic_factor = madd(isa, s * s, ATANH_CURVATURE.at(isa, s * s), half_square);
        Reduced { exponent, head, tail: madd(isa, s, cubic_factor, -half_square) }
    }

    /// For a positive and finite `x`.
    #[inline(always)]
    fn new(isa: Isa, x: T) -> Self {
        let subnormal = x < T::min_positive_value();
        let factor = if subnormal { integer_scale() } else { T::one() };
        let scaled_by = if subnormal { T::nearest(T::FRACTION_BITS as f64) } else { T::zero() };
        Self::of_normal(isa, x * factor, scaled_by)
    }

    #[inline(always)]
    fn natural(self, isa: Isa) -> T {
        let (ln_2_head, ln_2_tail) = Extended::LN_2.split();
        madd(isa, self.exponent, ln_2_head, self.head + madd(isa, self.exponent, ln_2_tail, self.tail))
    }

    /// The logarithm of the mantissa alone, to the base in which that of e is `log_e`.
    #[inline(always)]
    fn of_mantissa(&self, isa: Isa, log_e: Extended) -> T {
        let factor = T::nearest(log_e.0);
        madd(isa, self.head, factor, madd(isa, self.tail, factor, self.head * log_e.minus(factor)))
    }
}

/// `logarithm` if `x` is positive and finite, and otherwise what any logarithm gives for `x`.
#[inline(always)]
fn with_special_cases<T: Real>(x: T, logarithm: T) -> T {
    let unless_negative = if x < T::infinity() { logarithm } else { x };
    let unless_zero = if x < T::zero() { T::nan() } else { unless_negative };
    if x == T::zero() { T::neg_infinity() } else { unless_zero }
}

/// The natural logarithm, within 1 ULP.
#[inline(always)]
pub fn log<T: Real>(isa: Isa, x: T) -> T {
    with_special_cases(x, Reduced::new(isa, x).natural(isa))
}

/// [`log`] for a positive, finite and normal `x`.
#[inline(always)]
pub(super) fn log_of_normal<T: Real>(isa: Isa, x: T) -> T {
    Reduced::of_normal(isa, x, T::zero()).natural(isa)
}

/// `ln(sum + rounded_off)`, for a `sum` that is not subnormal.
#[inline(always)]
pub(super) fn log_of_sum<T: Real>(isa: Isa, sum: T, rounded_off: T) -> T {
    let mut reduced = Reduced::of_normal(isa, sum, T::zero());
    reduced.tail = reduced.tail + rounded_off / sum;
    with_special_cases(sum, reduced.natural(isa))
}

/// `ln(1 + x)`, within 1.5 ULP.
#[inline(always)]
pub fn log1p<T: Real>(isa: Isa, x: T) -> T {
    let sum = T::one() + x;
    let logarithm = log_of_sum(isa, sum, x - (sum - T::one()));
    if x == T::zero() { x } else { logarithm }
}

/// `ln(p / (1 - p))`, within 4 ULP. `p` is scaled to within √2 of `1 - p`, so that one division gives the series its `s`.
#[inline(always)]
pub fn logit<T: Real>(isa: Isa, p: T) -> T {
    let (rest, subnormal) = (T::one() - p, p < T::min_positive_value());
    let scaled = if subnormal { p * integer_scale() } else { p };
    let (mantissa, exponent) = parts_from(scaled, rest * T::nearest(FRAC_1_SQRT_2));
    let exponent = exponent - if subnormal { T::nearest(T::FRACTION_BITS as f64) } else { T::zero() };
    let s = (mantissa - rest - (T::one() - rest - p)) / (mantissa + rest);
    let reduced = Reduced { exponent, head: s + s, tail: s * s * s * ATANH_CURVATURE.at(isa, s * s) };
    let at_ends = if (p == T::zero()) | (rest == T::zero()) { (p - rest) * T::infinity() } else { T::nan() };
    if (p > T::zero()) & (rest > T::zero()) { reduced.natural(isa) } else { at_ends }
}

/// The logarithm to base 2, within 2.5 ULP, and exact at powers of 2.
#[inline(always)]
pub fn log2<T: Real>(isa: Isa, x: T) -> T {
    let reduced = Reduced::new(isa, x);
    with_special_cases(x, reduced.exponent + reduced.of_mantissa(isa, Extended(LOG2_E, 2.0355273740931033e-17)))
}

/// The logarithm to base 10, within 2.5 ULP, and exact at powers of 10.
#[inline(always)]
pub fn log10<T: Real>(isa: Isa, x: T) -> T {
    let reduced = Reduced::new(isa, x);
    let (log_2_head, log_2_tail) = Extended(LOG10_2, -2.8037281277851704e-18).split();
    let of_mantissa = reduced.of_mantissa(isa, Extended(LOG10_E, 1.098319650216765e-17));
    let small_terms = madd(isa, reduced.exponent, log_2_tail, of_mantissa);
    with_special_cases(x, madd(isa, reduced.exponent, log_2_head, small_terms))
}
