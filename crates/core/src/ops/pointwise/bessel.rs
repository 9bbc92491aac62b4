//! Bessel functions, and Airy's, which is one of order 1/3.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI, TAU};

use super::math::{EULER, NEGLIGIBLE, double, wide};
use crate::error::Result;
use crate::formula::kernels;
use crate::tensor::Tensor;

/// From here on, the asymptotic series of `I` reaches full precision before it diverges.
const ASYMPTOTIC: f64 = 20.0;

/// `I(x)` of order 0 or 1, times `exp(-|x|)` if `scaled`.
fn modified_i(order: f64, x: f64, scaled: bool) -> f64 {
    let (size, sign) = (x.abs(), if order == 0.0 { 1.0 } else { x.signum() });
    let (mut term, mut total, mut k) = (1.0f64, 1.0, 1.0);
    while term.abs() > NEGLIGIBLE * total {
        term *= match size < ASYMPTOTIC {
            true => size / (2.0 * k) * (size / (2.0 * (k + order))),
            false => ((k - 0.5) * (k - 0.5) - order) / (2.0 * k * size),
        };
        (total, k) = (total + term, k + 1.0);
    }
    if size < ASYMPTOTIC {
        return total * if order == 0.0 { 1.0 } else { x / 2.0 } * if scaled { (-size).exp() } else { 1.0 };
    }
    // In halves, since the exponential overflows before the function does.
    let half = if scaled { 1.0 } else { (size / 2.0).exp() };
    sign * if half.is_infinite() { half } else { total / TAU.sqrt() / size.sqrt() * half * half }
}

/// `exp(x) K(x)` from 1 up: the trapezoidal rule on the integral of `exp(x - x cosh t) cosh(order t)`, in the variable
/// `u` that makes the first factor `exp(-u²)`.
fn k_integral(order: f64, x: f64) -> f64 {
    const STEP: f64 = 7.0 / 32.0;
    let height = |square: f64| {
        let excess = square / x;
        let weight = match order {
            0.0 | 1.0 => 1.0 + order * excess,
            _ => (2.0 * order * (excess / 2.0).sqrt().asinh()).cosh(),
        };
        (-square).exp() * weight / (2.0 + excess).sqrt()
    };
    let side: f64 = (1..30).rev().map(|i| height(f64::from(i * i) * STEP * STEP)).sum();
    (2.0 * side + FRAC_1_SQRT_2) * STEP / x.sqrt()
}

/// `K(x)` of order 0 or 1, times `exp(x)` if `scaled`.
fn modified_k(order: f64, x: f64, scaled: bool) -> f64 {
    if x == 0.0 {
        return f64::INFINITY;
    } else if x >= 1.0 {
        return k_integral(order, x) * if scaled { 1.0 } else { (-x).exp() };
    }
    // The power series of order 0, or minus its derivative.
    let (mut term, mut harmonic, mut total) = (1.0, LN_2 - EULER - x.ln(), 0.0);
    for k in (0..12).map(f64::from) {
        total += term * if order == 0.0 { harmonic } else { (1.0 - 2.0 * k * harmonic) / x };
        term *= x * x / (4.0 * (k + 1.0) * (k + 1.0));
        harmonic += 1.0 / (k + 1.0);
        if term == 0.0 {
            break;
        }
    }
    total * if scaled { x.exp() } else { 1.0 }
}

fn airy(x: f64) -> f64 {
    let root = x.abs().sqrt();
    let phase = 2.0 * x.abs() * root / 3.0;
    if x > 1.4 {
        return if x > 200.0 { 0.0 } else { root / (PI * 3f64.sqrt()) * k_integral(1.0 / 3.0, phase) * (-phase).exp() };
    } else if x < -10.0 || x.is_nan() {
        let (sin, cos) = phase.sin_cos();
        let (mut wave, mut next, mut term, mut total) = (cos + sin, sin - cos, 1.0, 0.0);
        for k in (1..28).map(f64::from) {
            total += term * wave;
            term *= (6.0 * k - 5.0) * (6.0 * k - 1.0) / (72.0 * k * phase);
            (wave, next) = (next, -wave);
        }
        return total / (TAU * root).sqrt();
    }
    // Taylor steps along y'' = x y, from the value and the slope at 0.
    let (mut value, mut slope, mut at) = (0.355_028_053_887_817_2, -0.258_819_403_792_806_8, 0.0);
    while at != x {
        let step = (x - at).clamp(-1.0, 2.0);
        let (mut older, mut old, mut term) = (0.0, value, slope * step);
        let (mut rise, mut turn) = (term, 0.0);
        for k in (2..34).map(f64::from) {
            (older, old, term) = (old, term, step * step * (at * old + step * older) / (k * (k - 1.0)));
            (rise, turn) = (rise + term, turn + k * term);
        }
        (value, slope, at) = (value + rise, slope + turn / step, at + step);
    }
    value
}

fn spherical_j0(x: f64) -> f64 {
    match x.abs() {
        0.0 => 1.0,
        f64::INFINITY => 0.0,
        _ => x.sin() / x,
    }
}

/// `first / x`, where `first` is a function of order 1, which leaves 0 with a slope of one half.
fn over_argument(first: &Tensor, x: &Tensor) -> Result<Tensor> {
    let is_tiny = x.abs()?.lt(1e-30)?.logical_or(&x.eq(0)?)?;
    is_tiny.where_(0.5, &first.div(&is_tiny.where_(1, x)?)?)
}

pointwise! {
    /// The modified Bessel function of the first kind, of order 0.
    I0 i0(x): Float, 64 [Float => wide(x, |x| modified_i(0.0, x, false))] "modified_i(0, x, false)"
        [|g, x| g.mul(&x.i1()?)];
    /// The modified Bessel function of the first kind, of order 1.
    I1 i1(x): Float, 64 [Float => wide(x, |x| modified_i(1.0, x, false))] "modified_i(1, x, false)"
        [|g, x, out| g.mul(&x.i0()?.sub(&over_argument(&out, &x)?)?)];
    /// `exp(-|self|) * i0(self)`.
    I0E i0e(x): Float, 64 [Float => wide(x, |x| modified_i(0.0, x, true))] "modified_i(0, x, true)"
        [|g, x, out| g.mul(&x.i1e()?.sub(&x.sign()?.mul(&out)?)?)];
    /// `exp(-|self|) * i1(self)`.
    I1E i1e(x): Float, 64 [Float => wide(x, |x| modified_i(1.0, x, true))] "modified_i(1, x, true)"
        [|g, x, out| g.mul(&x.i0e()?.sub(&x.sign()?.mul(&out)?)?.sub(&over_argument(&out, &x)?)?)];
    // `y` is the order, and `z` says whether to scale.
    K(x, y, z): Float, 256 [Float => wide(x, |x| modified_k(double(y), x, z != 0.0))] "modified_k(y, x, z != 0)" [];
    J0(x): Float, 64 [Float => wide(x, libm::j0)] "j0(double(x))" [];
    J1(x): Float, 64 [Float => wide(x, libm::j1)] "j1(double(x))" [];
    Y0(x): Float, 64 [Float => wide(x, libm::y0)] "y0(double(x))" [];
    Y1(x): Float, 64 [Float => wide(x, libm::y1)] "y1(double(x))" [];
    SPHERICAL_J0(x): Float, 32 [Float => wide(x, spherical_j0)] "spherical_j0(x)" [];
    AIRY(x): Float, 512 [Float => wide(x, airy)] "airy(x)" [];
}
