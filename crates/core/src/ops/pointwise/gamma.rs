//! The incomplete gamma functions, how a gamma deviate moves with its concentration, and Hurwitz's zeta function.

use std::f64::consts::TAU;

use super::math::{BERNOULLI, EULER, NEGLIGIBLE, double, polygamma, wide};
use crate::error::Result;
use crate::formula::kernels;
use crate::tensor::Tensor;

/// From this shape on, expansions in its reciprocal replace sums, whose length grows as its square root.
const LARGE_SHAPE: f64 = 1e6;

/// `r - 1 - log(r)` for `r = x / a`, which cancels near 1.
fn deviance(a: f64, x: f64) -> f64 {
    let excess = (x - a) / a;
    if excess.abs() > 0.5 {
        return excess - (x / a).ln();
    }
    let t = excess / (2.0 + excess);
    t * (excess - 2.0 * (1..20).rev().fold(0.0, |rest, k| (rest + 1.0 / f64::from(2 * k + 1)) * t * t))
}

/// `x^a exp(-x) / Γ(a + 1)`.
fn poisson_mass(a: f64, x: f64) -> f64 {
    if a < 12.0 {
        let half = (-x / 2.0).exp();
        return if half == 0.0 { 0.0 } else { x.powf(a) * half / libm::tgamma(a + 1.0) * half };
    }
    let stirling = (1..=8).rev().fold(0.0, |rest, k| rest / (a * a) + BERNOULLI[k - 1] / (2 * k * (2 * k - 1)) as f64);
    (-a * deviance(a, x) - stirling / a).exp() / (TAU * a).sqrt()
}

/// Legendre's continued fraction for `x^a exp(-x) / Γ(a, x)`, and its derivative by `a`. `x` is at least `a + 1`.
fn fraction(a: f64, x: f64) -> (f64, f64) {
    let depth = (12.0 + 110.0 / x + 11.0 * a.powf(1.0 / 3.0)) as u32;
    (1..=depth).rev().map(f64::from).fold((x - a + f64::from(2 * depth + 1), -1.0), |(rest, slope), n| {
        let part = n * (a - n) / rest;
        (x - a + (2.0 * n - 1.0) + part, (n - part * slope) / rest - 1.0)
    })
}

/// The share of `Γ(a)` that lies below `x`, or above it if `upper`.
fn incomplete_gamma(a: f64, x: f64, upper: bool) -> f64 {
    let from_lower = |lower: f64| if upper { 1.0 - lower } else { lower };
    if !(a >= 0.0 && x >= 0.0) || a == x && (a == 0.0 || a.is_infinite()) {
        return f64::NAN;
    } else if a == 0.0 || x == 0.0 || a.is_infinite() || x.is_infinite() {
        return from_lower(f64::from(x > a));
    } else if a >= LARGE_SHAPE {
        // Temme's uniform expansion (1979).
        let (exponent, sign) = (a * deviance(a, x), if upper { 1.0 } else { -1.0 });
        if exponent > 750.0 {
            return from_lower(f64::from(x > a));
        }
        let root = exponent.sqrt().copysign(x - a);
        let eta = root * (2.0 / a).sqrt();
        let first = [-139.0 / 777_600.0, 1.0 / 2835.0, 1.0 / 864.0, -2.0 / 135.0, 1.0 / 12.0, -1.0 / 3.0];
        let series = first.iter().fold(0.0, |rest, coefficient| rest * eta + coefficient)
            + ((eta / 378.0 - 1.0 / 288.0) * eta - 1.0 / 540.0) / a;
        return libm::erfc(sign * root) / 2.0 + sign * (-exponent).exp() / (TAU * a).sqrt() * series;
    } else if x >= a + 1.0 {
        let above = poisson_mass(a, x) * a / fraction(a, x).0;
        return if upper { above } else { 1.0 - above };
    } else if upper && a < 0.5 {
        // The lower share is close to 1. The last term makes up for the rounding of `1 + a`.
        let log = a * x.ln() - libm::lgamma(1.0 + a) + EULER * (a - ((1.0 + a) - 1.0));
        let series = (1..24).rev().map(f64::from).fold(0.0, |rest, n| (rest + 1.0 / (a + n)) * -x / n);
        return -log.exp_m1() - log.exp() * a * series;
    }
    let (mut term, mut total, mut n) = (1.0, 1.0, 1.0);
    while term > NEGLIGIBLE * total {
        term *= x / (a + n);
        (total, n) = (total + term, n + 1.0);
    }
    from_lower((poisson_mass(a, x) * total).min(1.0))
}

/// The derivative by `a` of the logarithm of a gamma deviate whose quantile is held fixed.
fn log_deviate_slope(a: f64, log: f64) -> f64 {
    let x = log.exp();
    if !(a > 0.0 && a.is_finite() && x.is_finite()) {
        return f64::NAN;
    } else if a >= LARGE_SHAPE {
        let log_ratio = log - a.ln();
        return if log_ratio == 0.0 { 1.0 } else { log_ratio / log_ratio.exp_m1() } * (1.0 + 1.0 / (6.0 * a)) / a;
    } else if x >= a + 1.0 {
        let (value, slope) = fraction(a, x);
        return (log - polygamma(0, a) - slope / value) / value;
    }
    let (mut term, mut weight, mut total, mut n) = (1.0, polygamma(0, a + 1.0) - log, 0.0, 1.0);
    while term > NEGLIGIBLE {
        total += term * weight;
        (term, weight, n) = (term * x / (a + n), weight + 1.0 / (a + n), n + 1.0);
    }
    total / a
}

/// The sum of `(q + k)^-s` over all `k` from 0, by Euler and Maclaurin's formula.
fn zeta(s: f64, mut q: f64) -> f64 {
    if s == 1.0 || s > 1.0 && q <= 0.0 && q == q.floor() {
        return f64::INFINITY;
    } else if !(s > 1.0 && (q > 0.0 || q < 0.0 && s == s.floor())) {
        return f64::NAN;
    } else if q < 0.0 {
        let negative = zeta(s, q.ceil() - q) - zeta(s, 1.0 - q);
        return zeta(s, q - q.floor()) + if s % 2.0 == 0.0 { negative } else { -negative };
    }
    let mut total = 0.0;
    while q < 12.0 + 2.0 * s {
        let term = q.powf(-s);
        (total, q) = (total + term, q + 1.0);
        if term <= NEGLIGIBLE * total {
            return total;
        }
    }
    let (mut factor, mut series) = (s / (2.0 * q), 0.5);
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        series += bernoulli * factor;
        factor *= (s + k - 1.0) / q * ((s + k) / q) / ((k + 1.0) * (k + 2.0));
    }
    total + q.powf(1.0 - s) * (1.0 / (s - 1.0) + series / q)
}

fn no_derivative(by: &str) -> Result<Tensor> {
    bail!(NotImplemented, "expected no gradient to be needed for {by}, got one that requires it")
}

/// `g` times the standard gamma density of shape `a` at `x`.
fn times_density(g: &Tensor, a: &Tensor, x: &Tensor) -> Result<Tensor> {
    let (a, x) = (a.to_dtype(crate::DType::F64)?, x.to_dtype(crate::DType::F64)?);
    g.mul(&a.sub(1)?.xlogy(&x)?.sub(&x)?.sub(&a.lgamma()?)?.exp()?.to_dtype(g.dtype())?)
}

pointwise! {
    IGAMMA(x, y): Float, 256 [Float => wide(x, |a| incomplete_gamma(a, double(y), false))]
        "incomplete_gamma(x, y, false)"
        [|_g| no_derivative("the input of igamma"), |g, x, y| times_density(g, &x, &y)];
    IGAMMAC(x, y): Float, 256 [Float => wide(x, |a| incomplete_gamma(a, double(y), true))]
        "incomplete_gamma(x, y, true)"
        [|_g| no_derivative("the input of igammac"), |g, x, y| times_density(g, &x, &y)?.neg()];
    /// For these concentrations, the derivative of `y`, the logarithm of a standard gamma deviate.
    LOG_DEVIATE_SLOPE log_deviate_slope(x, y): Float, 256 [Float => wide(x, |a| log_deviate_slope(a, double(y)))]
        "log_deviate_slope(x, y)"
        [|_g| no_derivative("a gamma deviate's gradient"), |_g| no_derivative("a gamma deviate's gradient")];
    /// Hurwitz's zeta function.
    ZETA zeta(x, y): Float, 256 [Float => wide(x, |s| zeta(s, double(y)))] "hurwitz_zeta(x, y)"
        [|_g| no_derivative("the input of zeta"), |g, x, y| g.mul(&x)?.mul(&x.add(1)?.zeta(&y)?)?.neg()];
}

impl Tensor {
    /// For these concentrations, the derivative of standard gamma `deviates`.
    pub(crate) fn deviate_slope(&self, deviates: &Tensor) -> Result<Tensor> {
        self.dtype().check_float()?;
        let x = deviates.to_dtype(crate::DType::F64)?;
        let slope = self.to_dtype(crate::DType::F64)?.log_deviate_slope(&x.log()?)?.mul(&x)?;
        x.eq(0)?.where_(0, &slope)?.to_dtype(self.dtype())
    }
}
