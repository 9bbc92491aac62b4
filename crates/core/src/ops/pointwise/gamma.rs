//! The incomplete gamma functions, how a gamma deviate moves with its concentration, and Hurwitz's zeta function.

use std::f64::consts::TAU;

use super::math::{BERNOULLI, EULER, NEGLIGIBLE, polygamma};
use crate::error::Result;
use crate::formula::blocks::{LANES, Lanes, filled, lanes};
use crate::formula::simd::vectorised;
use crate::formula::{kernels, vmath};
use crate::record::Out;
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

/// Shapes and arguments whose sums are short enough to be taken in step. The rest go to the functions above.
#[inline(always)]
fn is_ordinary(a: f64, x: f64) -> bool {
    (a > 1e-30) & (a < 1e4) & (x > 1e-300) & (x < 1e5)
}

/// Up to here, the series is far shorter than the continued fraction.
const SHORT_SERIES: f64 = 5.0;

/// For a block, the sum of `x^n / ((a + 1) ... (a + n))`. With `SLOPE`, each term is weighted by `ψ(a + n + 1) - ln(x)`,
/// of which `weights` are the first. An `x` of 0 costs nothing.
#[inline(always)]
fn series_in_step<const SLOPE: bool>(a: &Lanes, x: &Lanes, mut weights: Lanes) -> Lanes {
    let (mut terms, mut totals, mut n, mut left) = (filled(1f64), filled(0f64), 1.0, 1);
    while left != 0 {
        left = 0;
        for i in 0..LANES {
            let inverse = 1.0 / (a[i] + n);
            totals[i] += if SLOPE { terms[i] * weights[i] } else { terms[i] };
            if SLOPE {
                weights[i] += inverse;
            }
            let term = terms[i] * (x[i] * inverse);
            terms[i] = if term > NEGLIGIBLE { term } else { 0.0 };
            left |= terms[i].to_bits();
        }
        n += 1.0;
    }
    *totals
}

/// [`fraction`] for the elements of a block that are `chosen`, where that is not 0.
#[inline(always)]
fn fraction_in_step<const SLOPE: bool>(a: &Lanes, x: &Lanes, chosen: &Lanes) -> (Lanes, Lanes) {
    let (mut depths, mut rests, mut slopes, mut most) = (filled(0f64), filled(0f64), filled(-1f64), 0);
    for i in 0..LANES {
        // The power 3/8 is a little above the cube root.
        let root = (a[i] + 1.0).sqrt().sqrt();
        let depth = vmath::nearest_integer(12.0 + 110.0 / x[i] + 11.0 * root * root.sqrt());
        depths[i] = if chosen[i] == 0.0 { 0.0 } else { depth };
        rests[i] = x[i] - a[i] + (2.0 * depths[i] + 1.0);
        most = most.max(vmath::to_integer(depths[i]));
    }
    for n in (1..most + 1).rev().map(|n| n as f64) {
        for i in 0..LANES {
            let (inverse, has_begun) = (1.0 / rests[i], n <= depths[i]);
            let part = n * (a[i] - n) * inverse;
            rests[i] = x[i] - a[i] + (2.0 * n - 1.0) + if has_begun { part } else { 0.0 };
            if SLOPE {
                slopes[i] = (if has_begun { (n - part * slopes[i]) * inverse } else { 0.0 }) - 1.0;
            }
        }
    }
    (*rests, *slopes)
}

/// [`incomplete_gamma`] for a block.
fn incomplete_gammas(a: &Lanes, x: &Lanes, upper: bool) -> Lanes {
    let mut shares = [f64::NAN; LANES];
    vectorised(
        #[inline(always)]
        |isa| {
            if !isa.fma {
                return;
            }
            // Each argument is in one of the first two, or in neither.
            let (mut near, mut far, mut masses) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
            for i in 0..LANES {
                let (a, x) = (a[i], x[i]);
                let is_near = (x < a + 1.0) | (!upper & (x < SHORT_SERIES));
                let taken = if is_ordinary(a, x) & !(upper & is_near & (a < 0.5)) { x } else { 0.0 };
                (near[i], far[i]) = if is_near { (taken, 0.0) } else { (0.0, taken) };
                masses[i] = vmath::pow_of_positive(isa, x, a) * vmath::exp(isa, -x) / vmath::small_factorial(isa, a);
            }
            for i in 0..LANES {
                if ((a[i] >= 12.0) | (x[i] >= 700.0)) && near[i] + far[i] > 0.0 {
                    masses[i] = poisson_mass(a[i], x[i]);
                }
            }
            let totals = series_in_step::<false>(a, &near, [0.0; LANES]);
            let fractions = fraction_in_step::<false>(a, x, &far).0;
            for i in 0..LANES {
                let (below, above) = ((masses[i] * totals[i]).min(1.0), masses[i] * a[i] / fractions[i]);
                let (of_near, of_far) = if upper { (1.0 - below, above) } else { (below, 1.0 - above) };
                shares[i] = if near[i] > 0.0 {
                    of_near
                } else if far[i] > 0.0 {
                    of_far
                } else {
                    f64::NAN
                };
            }
        },
    );
    redone(shares, |i| incomplete_gamma(a[i], x[i], upper))
}

/// For a block, the derivatives of gamma deviates; or with `are_logs`, those of their logarithms, given the logarithms.
fn deviate_slopes(a: &Lanes, given: &Lanes, are_logs: bool) -> Lanes {
    let (mut slopes, mut logs) = ([0.0; LANES], [0.0; LANES]);
    vectorised(
        #[inline(always)]
        |isa| {
            let (mut near, mut far, mut weights) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
            for i in 0..LANES {
                let (a, exp, log) = (a[i], vmath::exp(isa, given[i]), vmath::log(isa, given[i]));
                let (x, log) = if are_logs { (exp, given[i]) } else { (given[i], log) };
                let taken = if is_ordinary(a, x) { x } else { 0.0 };
                (near[i], far[i]) = if (x < a + 1.0) | (x < SHORT_SERIES) { (taken, 0.0) } else { (0.0, taken) };
                (logs[i], weights[i]) = (log, vmath::digamma(isa, a.abs() + 1.0) - log);
            }
            let totals = series_in_step::<true>(a, &near, weights);
            let (values, rises) = fraction_in_step::<true>(a, &far, &far);
            for i in 0..LANES {
                let of_far = (1.0 / a[i] - weights[i] - rises[i] / values[i]) / values[i];
                slopes[i] = if near[i] > 0.0 {
                    totals[i] / a[i]
                } else if far[i] > 0.0 {
                    of_far
                } else {
                    f64::NAN
                };
            }
        },
    );
    let slopes = redone(slopes, |i| log_deviate_slope(a[i], logs[i]));
    if are_logs { slopes } else { lanes(|i| if given[i] == 0.0 { 0.0 } else { slopes[i] * given[i] }) }
}

/// [`zeta`] for a block, from ten terms and the estimate of the rest; or NaN where that will not do.
fn ordinary_zetas(s: &Lanes, q: &Lanes) -> Lanes {
    const TERMS: u32 = 10;
    let mut sums = [f64::NAN; LANES];
    vectorised(
        #[inline(always)]
        |isa| {
            if !isa.fma {
                return;
            }
            let (mut totals, mut terms) = ([0.0; LANES], [0.0; LANES]);
            for k in (0..TERMS + 1).map(f64::from) {
                for i in 0..LANES {
                    totals[i] += terms[i];
                    terms[i] = vmath::pow_of_positive(isa, q[i] + k, -s[i]);
                }
            }
            for i in 0..LANES {
                let (s, q, end) = (s[i], q[i], q[i] + f64::from(TERMS));
                let inverse = 1.0 / end;
                let (mut factor, mut series, mut k) = (s * 0.5 * inverse, 0.5, 0.0);
                for bernoulli in BERNOULLI {
                    k += 2.0;
                    series += bernoulli * factor;
                    factor *= (s + k - 1.0) * (s + k) * (inverse * inverse) * (1.0 / ((k + 1.0) * (k + 2.0)));
                }
                let sum = totals[i] + terms[i] * (end / (s - 1.0) + series);
                sums[i] = if (s > 1.0) & (s < 30.0) & (q > 1e-300) & (q < 1e9) { sum } else { f64::NAN };
            }
        },
    );
    sums
}

/// [`polygamma`] of one order, from 1 up, for a block.
pub(super) fn polygammas(order: f64, x: &Lanes) -> Lanes {
    let factor = libm::tgamma(order + 1.0) * if order % 2.0 == 0.0 { -1.0 } else { 1.0 };
    let sums = ordinary_zetas(&[order + 1.0; LANES], x);
    redone(lanes(|i| factor * sums[i]), |i| polygamma(order as i32, x[i]))
}

/// Replaces each NaN, by its position.
fn redone(values: Lanes, careful: impl Fn(usize) -> f64) -> Lanes {
    lanes(|i| if values[i].is_nan() { careful(i) } else { values[i] })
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
    IGAMMA(x, y): Float, 256 [Double in lanes => incomplete_gammas(x, y, false)]
        "incomplete_gamma(x, y, false)"
        [|_g| no_derivative("the input of igamma"), |g, x, y| times_density(g, &x, &y)];
    IGAMMAC(x, y): Float, 256 [Double in lanes => incomplete_gammas(x, y, true)]
        "incomplete_gamma(x, y, true)"
        [|_g| no_derivative("the input of igammac"), |g, x, y| times_density(g, &x, &y)?.neg()];
    // For the concentrations `x`, the derivative of `y`: a standard gamma deviate, or if the number `z` is 1 its logarithm.
    DEVIATE_SLOPE(x, y, z): Float, 256 [Double in lanes => deviate_slopes(x, y, z[0] != 0.0)]
        "z != 0 ? log_deviate_slope(x, y) : y == 0 ? 0 : y * log_deviate_slope(x, log(double(y)))"
        [|_g| no_derivative("a gamma deviate's gradient"), |_g| no_derivative("a gamma deviate's gradient")];
    /// Hurwitz's zeta function.
    ZETA zeta(x, y): Float, 256 [Double in lanes => redone(ordinary_zetas(x, y), |i| zeta(x[i], y[i]))]
        "hurwitz_zeta(x, y)"
        [|_g| no_derivative("the input of zeta"), |g, x, y| g.mul(&x)?.mul(&x.add(1)?.zeta(&y)?)?.neg()];
}

impl Tensor {
    /// For these concentrations, the derivative of standard gamma `deviates`.
    pub(crate) fn deviate_slope(&self, deviates: &Tensor) -> Result<Tensor> {
        self.dtype().check_float()?;
        DEVIATE_SLOPE.apply(&[self.into(), deviates.into(), 0.into()], Out::New)?.to_dtype(self.dtype())
    }

    /// For these concentrations, the derivative of the `logarithms` of standard gamma deviates.
    pub(crate) fn log_deviate_slope(&self, logarithms: &Tensor) -> Result<Tensor> {
        DEVIATE_SLOPE.apply(&[self.into(), logarithms.into(), 1.into()], Out::New)
    }
}
