//! Distributions whose elements use up different numbers of draws, so that each must wait for the one before it.

use std::slice;
use std::sync::LazyLock;

use super::generate::{one_normal, one_uniform};
use crate::backend::generator::{Generator, Stream};
use crate::backend::{Family, POISSON_REJECTION};
use crate::dtype::DType;
use crate::storage::Device;
use crate::strided::Snapshot;

/// Replaces each parameter in a fresh `float64` tensor by a draw.
pub fn sample(values: &Snapshot, generator: &Generator, family: Family) {
    assert!(values.is_dense() && values.dtype() == DType::F64 && values.device() == Device::Cpu);
    if values.numel() == 0 {
        return;
    }
    // SAFETY: the tensor is `numel` dense elements of this type, and being fresh it is not shared.
    let values = unsafe { slice::from_raw_parts_mut(values.ptr().cast::<f64>(), values.numel()) };
    let stream = &mut *generator.stream();
    for parameters in values.chunks_exact_mut(if matches!(family, Family::Binomial) { 2 } else { 1 }) {
        let value = &parameters[0];
        parameters[0] = match family {
            Family::Binomial => binomial(stream, *value, parameters[1]),
            Family::Poisson if *value >= POISSON_REJECTION => large_poisson(stream, *value),
            Family::Poisson if *value > 0.0 => small_poisson(stream, *value),
            Family::Poisson => 0.0,
            Family::Gamma | Family::LogGamma if !(*value > 0.0 && value.is_finite()) => {
                if matches!(family, Family::Gamma) { value.ln().exp() } else { value.ln() }
            }
            Family::Gamma => match gamma(stream, *value) {
                (deviate, 0.0) => deviate,
                (deviate, shrinkage) => deviate * shrinkage.exp(),
            },
            Family::LogGamma => {
                let (deviate, shrinkage) = gamma(stream, *value);
                deviate.ln() + shrinkage
            }
            Family::Slope { low, high } if *value <= 0.0 => low + (high - low) * one_uniform(stream),
            Family::Slope { .. } => 1.0,
        };
    }
}

fn log_factorial(count: f64) -> f64 {
    static KNOWN: LazyLock<[f64; 256]> = LazyLock::new(|| std::array::from_fn(|k| libm::lgamma(k as f64 + 1.0)));
    let known = KNOWN.get(count as usize).filter(|_| count == (count as usize) as f64);
    known.copied().unwrap_or_else(|| libm::lgamma(count + 1.0))
}

/// Knuth's method: how long a running product of uniform values stays above `exp(-rate)`.
fn small_poisson(stream: &mut Stream, rate: f64) -> f64 {
    let floor = (-rate).exp();
    let products = std::iter::successors(Some(1.0), |product| {
        Some(product * one_uniform(stream)).filter(|&product| product > floor)
    });
    (products.count() - 1) as f64
}

/// Hörmann's transformed rejection with squeeze (1993).
fn large_poisson(stream: &mut Stream, rate: f64) -> f64 {
    let b = 0.931 + 2.53 * rate.sqrt();
    let (a, hat, squeeze) = (0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2.0));
    loop {
        let (u, v) = (one_uniform(stream) - 0.5, one_uniform(stream));
        let edge = 0.5 - u.abs();
        let count = ((2.0 * a / edge + b) * u + rate + 0.43).floor();
        let is_under_mass =
            || (v * hat / (a / (edge * edge) + b)).ln() <= count * rate.ln() - rate - log_factorial(count);
        if edge >= 0.07 && v <= squeeze || count >= 0.0 && (edge >= 0.013 || v <= edge) && is_under_mass() {
            return count;
        }
    }
}

fn binomial(stream: &mut Stream, count: f64, p: f64) -> f64 {
    if !(count > 0.0 && p > 0.0) {
        return 0.0;
    } else if p > 0.5 {
        return count - binomial(stream, count, 1.0 - p);
    } else if count * p >= 10.0 {
        return large_binomial(stream, count, p);
    }
    // The waits between successes are geometric.
    let (log_failure, mut trials, mut successes) = ((-p).ln_1p(), 0.0, 0.0);
    loop {
        trials += (one_uniform(stream).ln() / log_failure).ceil();
        if trials > count {
            return successes;
        }
        successes += 1.0;
    }
}

/// Hörmann's transformed rejection for the binomial distribution (1993).
fn large_binomial(stream: &mut Stream, count: f64, p: f64) -> f64 {
    let deviation = (count * p * (1.0 - p)).sqrt();
    let b = 1.15 + 2.53 * deviation;
    let (a, hat, squeeze) = (0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * deviation, 0.92 - 4.2 / b);
    let (mode, log_ways) = (((count + 1.0) * p).floor(), |k: f64| -log_factorial(k) - log_factorial(count - k));
    let log_ratio = |k: f64| (k - mode) * (p / (1.0 - p)).ln() + log_ways(k) - log_ways(mode);
    loop {
        let (u, v) = (one_uniform(stream) - 0.5, one_uniform(stream));
        let edge = 0.5 - u.abs();
        let k = ((2.0 * a / edge + b) * u + count * p + 0.5).floor();
        let is_under_mass = || (v * hat / (a / (edge * edge) + b)).ln() <= log_ratio(k);
        if (0.0..=count).contains(&k) && (edge >= 0.07 && v <= squeeze || is_under_mass()) {
            return k;
        }
    }
}

/// Marsaglia and Tsang's method (2000), for a finite, positive concentration. Gives a deviate and the logarithm of a
/// factor for it, which would underflow for a small concentration.
fn gamma(stream: &mut Stream, concentration: f64) -> (f64, f64) {
    // The method needs a concentration of 1. A power of a uniform value scales down a draw for a greater one.
    let (alpha, shrinkage) = match concentration < 1.0 {
        true => (concentration + 1.0, (-one_uniform(stream)).ln_1p() / concentration),
        false => (concentration, 0.0),
    };
    // PyTorch's stream has this third in single precision.
    let d = alpha - f64::from(1.0f32 / 3.0);
    loop {
        let normal = one_normal(stream);
        let (t, square) = (normal / (3.0 * d.sqrt()), normal * normal);
        if t <= -1.0 {
            continue;
        }
        let u = 1.0 - one_uniform(stream);
        let is_under_density = || {
            let log_cube = 3.0 * t.ln_1p();
            u.ln() < square / 2.0 + d * (log_cube - log_cube.exp_m1())
        };
        if u < 1.0 - 0.0331 * square * square || is_under_density() {
            return (d * (1.0 + t).powi(3), shrinkage);
        }
    }
}
