//! Functions of single elements that neither the standard library nor libm gets right for us.

use std::f64::consts::PI;

use num_traits::Float;

use crate::dtype::Element;
pub(super) use crate::dtype::{complex_sqrt, divide};

/// Evaluates `function` in double precision.
#[inline(always)]
pub fn wide<T: Element, Wide: Element>(x: T, function: impl Fn(Wide) -> Wide) -> T {
    function(x.cast()).cast()
}

/// Euler's constant.
pub const EULER: f64 = 0.577_215_664_901_532_9;
/// A series ends at a term that is this share of its sum.
pub const NEGLIGIBLE: f64 = 1e-17;

#[inline(always)]
pub fn floored_remainder<T: Float>(x: T, y: T) -> T {
    let rest = x % y;
    if !rest.is_zero() && (rest < T::zero()) != (y < T::zero()) { rest + y } else { rest }
}

/// Agrees with [`floored_remainder`], which flooring the rounded quotient would not.
pub fn floored_quotient<T: Float>(x: T, y: T) -> T {
    if y.is_zero() {
        return x / y;
    }
    let rest = x % y;
    let behind = !rest.is_zero() && (rest < T::zero()) != (y < T::zero());
    let quotient = (x - rest) / y - if behind { T::one() } else { T::zero() };
    if quotient.is_zero() { T::zero().copysign(x / y) } else { quotient.round() }
}

/// `sin(pi x)` and `cos(pi x)`, reduced exactly before the product rounds.
fn sin_cos_pi(x: f64) -> (f64, f64) {
    let nearest = x.round_ties_even();
    let ((sin, cos), sign) = ((PI * (x - nearest)).sin_cos(), if nearest % 2.0 == 0.0 { 1.0 } else { -1.0 });
    (sign * sin, sign * cos)
}

/// The Bernoulli numbers B2 to B16, for the asymptotic series below.
pub const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// The highest derivative whose factorial a double holds.
pub const MAX_POLYGAMMA: i64 = 170;

/// The `order`th derivative of the digamma function.
pub fn polygamma(order: i32, mut x: f64) -> f64 {
    let factorial = |n: i32| libm::tgamma(f64::from(n) + 1.0);
    let sign = if order % 2 == 0 { -1.0 } else { 1.0 };
    if x <= 0.0 && x == x.floor() {
        return if order > 0 || x == 0.0 {
            sign * f64::INFINITY * if order == 0 { x.signum() } else { 1.0 }
        } else {
            f64::NAN
        };
    } else if x < 0.0 {
        return -sign * polygamma(order, 1.0 - x) - PI.powi(order + 1) * cotangent_derivative(order, x);
    }
    let (n, mut total) = (f64::from(order), 0.0);
    while x < 12.0 + 2.0 * n {
        total += x.powi(-order - 1);
        x += 1.0;
    }
    total += if order == 0 { -x.ln() } else { x.powi(-order) / n } + x.powi(-order - 1) / 2.0;
    let mut factor = x.powi(-order - 2) * (n + 1.0) / 2.0;
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        total += bernoulli * factor;
        factor *= (n + k) * (n + k + 1.0) / ((k + 1.0) * (k + 2.0) * x * x);
    }
    sign * factorial(order) * total
}

/// The `order`th derivative of the cotangent at `pi x`, which is a polynomial in the cotangent.
fn cotangent_derivative(order: i32, x: f64) -> f64 {
    let mut coefficients = vec![0.0, 1.0];
    for _ in 0..order {
        let slope = |power: usize| coefficients.get(power).map_or(0.0, |coefficient| coefficient * power as f64);
        coefficients =
            (0..=coefficients.len()).map(|power| -slope(power + 1) - slope(power.saturating_sub(1))).collect();
    }
    let (sin, cos) = sin_cos_pi(x);
    coefficients.iter().rev().fold(0.0, |total, coefficient| total * (cos / sin) + coefficient)
}
