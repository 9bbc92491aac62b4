//! The gamma function's logarithm, and its first two derivatives. Negative arguments are reflected.

use super::real::{Real, madd};
use super::trig::{cos_pi, sin_pi_over_pi};
use super::{Isa, exp, fits, log};

/// From here on, Stirling's series does not cancel.
const STIRLING_FROM: usize = 8;

/// `lgamma(y)` from 1 to 3, given `y - 1` and `y - 2`, at which it vanishes.
#[inline(always)]
fn log_gamma_near_zeros<T: Real>(isa: Isa, from_one: T, from_two: T) -> T {
    from_one * from_two * fits::LGAMMA.at(isa, from_two)
}

/// The logarithm of the gamma function's magnitude, within 4 ULP from 0 up.
#[inline(always)]
pub fn lgamma<T: Real>(isa: Isa, x: T) -> T {
    let (size, one) = (x.abs(), T::one());
    let (mut lowered, mut product) = (size, one);
    for _ in 3..STIRLING_FROM {
        let steps = lowered >= T::nearest(3.0);
        lowered = lowered - if steps { one } else { T::zero() };
        product = product * if steps { lowered } else { one };
    }
    let (is_small, is_large) = (size < one, size >= T::nearest(STIRLING_FROM as f64));
    let (from_one, from_two) = if is_small { (size, size - one) } else { (lowered - one, lowered - one - one) };
    let near = log_gamma_near_zeros(isa, from_one, from_two);
    let logarithm = log(isa, if is_small | is_large { size } else { product });

    let inverse = one / size;
    let series = madd(isa, inverse, fits::STIRLING.at(isa, inverse * inverse), T::nearest(0.4189385332046727));
    let far = madd(isa, size - T::nearest(0.5), logarithm - one, series);
    let above_one = if is_large { far } else { near + logarithm };

    // Γ(-s) Γ(s) s sin(πs) = -π. A small `s` joins `Γ(s)`, since its square may underflow.
    let sine = sin_pi_over_pi(isa, size).abs();
    let (factor, positive) = if is_small { (one, near) } else { (size, above_one) };
    let reflected = -log(isa, factor * sine) - positive;
    let negative = if sine > T::zero() { reflected } else { T::infinity() };
    let positive = if is_small { near - logarithm } else { above_one };
    if x < T::zero() { negative } else { positive }
}

/// `Γ(x + 1)` from 0 to 12.
#[inline(always)]
pub fn small_factorial(isa: Isa, mut x: f64) -> f64 {
    let mut product = 1.0;
    for _ in 1..12 {
        (product, x) = if x >= 1.0 { (product * x, x - 1.0) } else { (product, x) };
    }
    product * exp(isa, log_gamma_near_zeros(isa, x, x - 1.0))
}

/// The derivative of [`lgamma`].
#[inline(always)]
pub fn digamma(isa: Isa, x: f64) -> f64 {
    let y = if x < 0.0 { 1.0 - x } else { x };
    let steps = (y + y + 1.0) / madd(isa, y, y, y);
    let (middle, steps) = if y < 2.0 { (y + 1.5, steps.copysign(y)) } else { (y - 0.5, 0.0) };
    let v = 1.0 / (middle * middle);
    let positive = madd(isa, v, fits::DIGAMMA.at(isa, v), log(isa, middle)) - steps;
    let sine = sin_pi_over_pi(isa, x);
    let reflected = positive - cos_pi(isa, x) / sine;
    let negative = if sine == 0.0 { f64::NAN } else { reflected };
    if x < 0.0 { negative } else { positive }
}

/// The derivative of [`digamma`].
#[inline(always)]
pub fn trigamma(isa: Isa, x: f64) -> f64 {
    let y = if x < 0.0 { 1.0 - x } else { x };
    let (first, second, inverse) = (1.0 / y, 1.0 / (y + 1.0), 1.0 / (y + 1.5));
    let v = inverse * inverse;
    let rest = madd(isa, inverse * v, fits::TRIGAMMA.at(isa, v), inverse);
    let positive = madd(isa, first, first, madd(isa, second, second, rest));
    let sine = sin_pi_over_pi(isa, x);
    let reflected = 1.0 / (sine * sine) - positive;
    let negative = if x == f64::NEG_INFINITY { f64::INFINITY } else { reflected };
    if x < 0.0 { negative } else { positive }
}
