//! Bessel functions of order 0 and 1, and Airy's: a polynomial near 0, and far from it one that corrects the limit.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use super::exp::times_exp;
use super::real::{Polynomial, Real, at_most, by_width, flip_sign, madd};
use super::{Isa, fits, log, sin_cos};

/// The function of the first kind whose polynomial in `x² - centre` this is.
#[inline(always)]
fn first_kind<T: Real>(isa: Isa, order: usize, fit: &Polynomial, centre: f64, x: T) -> T {
    let even = madd(isa, x * x, fit.at(isa, x * x - T::nearest(centre)), T::one());
    if order == 0 { even } else { even * T::nearest(0.5) * x }
}

/// `I(x)`, times `e^-|x|` if `scaled`, within 16 ULP.
#[inline(always)]
pub fn modified_i<T: Real>(isa: Isa, order: usize, x: T, scaled: bool) -> T {
    let (near, far) = if order == 0 { (&fits::I0_NEAR, &fits::I0_FAR) } else { (&fits::I1_NEAR, &fits::I1_FAR) };
    let size = if scaled { x.abs() } else { at_most(x.abs(), by_width(100.0, 720.0)) };
    let inverse = T::one() / size;
    let (near, far) = (first_kind(isa, order, near, 0.0, size), far.at(isa, inverse - T::nearest(0.0625)));
    let (near_rate, far_rate) = if scaled { (-size, T::zero()) } else { (T::zero(), size) };
    let (factor, rate) = if size < T::nearest(8.0) { (near, near_rate) } else { (far * inverse.sqrt(), far_rate) };
    let value = times_exp(isa, factor, rate, T::neg_zero());
    if order == 0 { value } else { flip_sign(value, x.encode()) }
}

/// `K(x)`, times `e^x` if `scaled`.
#[inline(always)]
pub fn modified_k(isa: Isa, order: usize, x: f64, scaled: bool) -> f64 {
    let root = 1.0 / x.sqrt();
    let (near, far) = if order == 0 {
        let singular = -log(isa, x) * first_kind(isa, 0, &fits::I0_NEAR, 0.0, x);
        (singular + fits::K0_NEAR.at(isa, x * x), fits::K0_FAR.at(isa, root - 0.5))
    } else {
        let singular = log(isa, x) * first_kind(isa, 1, &fits::I1_NEAR, 0.0, x);
        (1.0 / x + madd(isa, x, fits::K1_NEAR.at(isa, x * x), singular), fits::K1_FAR.at(isa, root - 0.5))
    };
    let (near_rate, far_rate) = if scaled { (x, 0.0) } else { (0.0, -x) };
    let (factor, rate) = if x < 1.0 { (near, near_rate) } else { (far * root, far_rate) };
    let value = times_exp(isa, factor, rate, -0.0);
    if (x == 0.0) | (factor == f64::INFINITY) { f64::INFINITY } else { value }
}

/// The parts of `√2 (P + iQ) e^i(phase - π/4)`, for polynomials in the inverse square of the phase.
#[inline(always)]
fn waves(isa: Isa, p: &Polynomial, q: &Polynomial, phase: f64) -> (f64, f64) {
    let (inverse, (sin, cos)) = (1.0 / phase, sin_cos(isa, phase));
    let (p, q) = (p.at(isa, inverse * inverse), q.at(isa, inverse * inverse) * inverse);
    (madd(isa, p, cos + sin, q * (cos - sin)), madd(isa, p, sin - cos, q * (cos + sin)))
}

/// `J(x)` and `Y(x)` from 5 up, in Hankel's form.
#[inline(always)]
fn far_bessels(isa: Isa, order: usize, x: f64) -> (f64, f64) {
    let (p, q) = if order == 0 { (&fits::P0, &fits::Q0) } else { (&fits::P1, &fits::Q1) };
    let ((first, second), height) = (waves(isa, p, q, x), (1.0 / x * FRAC_1_PI).sqrt());
    if order == 0 { (first * height, second * height) } else { (second * height, -first * height) }
}

#[inline(always)]
fn near_j(isa: Isa, order: usize, x: f64) -> f64 {
    first_kind(isa, order, if order == 0 { &fits::J0_NEAR } else { &fits::J1_NEAR }, 12.5, x)
}

/// `J(x)`, with a small absolute error. Meaningless where `needs_exact_reduction` holds.
#[inline(always)]
pub fn bessel_j(isa: Isa, order: usize, x: f64) -> f64 {
    let (near, far) = (near_j(isa, order, x.abs()), far_bessels(isa, order, x.abs()).0);
    let value = if x.abs() < 5.0 { near } else { far };
    if order == 0 { value } else { flip_sign(value, x.encode()) }
}

/// `Y(x)`, likewise.
#[inline(always)]
pub fn bessel_y(isa: Isa, order: usize, x: f64) -> f64 {
    let (singular, t) = (log(isa, x) * near_j(isa, order, x), x * x - 12.5);
    let near = match order {
        0 => madd(isa, singular, FRAC_2_PI, fits::Y0_NEAR.at(isa, t)),
        _ => madd(isa, singular, FRAC_2_PI, x * fits::Y1_NEAR.at(isa, t)) - FRAC_2_PI / x,
    };
    let far = far_bessels(isa, order, x).1;
    let value = if x < 5.0 { near } else { far };
    if x == 0.0 { f64::NEG_INFINITY } else { value }
}

/// `Ai(x)`. Meaningless below -80,000, where its phase needs exact reduction.
#[inline(always)]
pub fn airy(isa: Isa, x: f64) -> f64 {
    /// `1 / √(2π)`.
    const HEIGHT: f64 = 0.3989422804014327;
    let root = x.abs().sqrt();
    let phase = 2.0 * x.abs() * root / 3.0;
    let wave = waves(isa, &fits::AIRY_P, &fits::AIRY_Q, phase).0 * HEIGHT;
    let decay = times_exp(isa, fits::AIRY_DECAY.at(isa, 1.0 / phase.sqrt() - 0.625), -phase, -0.0);
    let (near, far) = (fits::AIRY_NEAR.at(isa, x + 1.5), if x < 0.0 { wave } else { decay } / root.sqrt());
    if (x + 1.5).abs() < 2.5 { near } else { far }
}
