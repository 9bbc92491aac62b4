//! Bessel functions, and Airy's, which is one of order 1/3.

use std::f64::consts::TAU;

use super::math::wide;
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::{self, modified_i, modified_k, needs_exact_reduction};
use crate::tensor::Tensor;

/// Below this, the phase of Airy's function needs exact reduction.
const AIRY_FROM: f64 = -80_000.0;

/// There, two terms of the asymptotic series are enough.
fn distant_airy(x: f64) -> f64 {
    let root = x.abs().sqrt();
    let phase = 2.0 * x.abs() * root / 3.0;
    let (sin, cos) = phase.sin_cos();
    (cos + sin + (sin - cos) * 5.0 / (72.0 * phase)) / (TAU * root).sqrt()
}

fn distant_spherical_j0(x: f64) -> f64 {
    if x.is_infinite() { 0.0 } else { x.sin() / x }
}

/// `first / x`, where `first` is a function of order 1, which leaves 0 with a slope of one half.
fn over_argument(first: &Tensor, x: &Tensor) -> Result<Tensor> {
    let is_tiny = x.abs()?.lt(1e-30)?.logical_or(&x.eq(0)?)?;
    is_tiny.where_(0.5, &first.div(&is_tiny.where_(1, x)?)?)
}

pointwise! {
    /// The modified Bessel function of the first kind, of order 0.
    I0 i0(x): Float, 8 [isa: Float in blocks => modified_i(isa, 0, x, false)] "modified_i(0, x, false)"
        [|g, x| g.mul(&x.i1()?)];
    /// The modified Bessel function of the first kind, of order 1.
    I1 i1(x): Float, 8 [isa: Float in blocks => modified_i(isa, 1, x, false)] "modified_i(1, x, false)"
        [|g, x, out| g.mul(&x.i0()?.sub(&over_argument(&out, &x)?)?)];
    /// `exp(-|self|) * i0(self)`.
    I0E i0e(x): Float, 8 [isa: Float in blocks => modified_i(isa, 0, x, true)] "modified_i(0, x, true)"
        [|g, x, out| g.mul(&x.i1e()?.sub(&x.sign()?.mul(&out)?)?)];
    /// `exp(-|self|) * i1(self)`.
    I1E i1e(x): Float, 8 [isa: Float in blocks => modified_i(isa, 1, x, true)] "modified_i(1, x, true)"
        [|g, x, out| g.mul(&x.i0e()?.sub(&x.sign()?.mul(&out)?)?.sub(&over_argument(&out, &x)?)?)];
    // `y` says whether to scale.
    K0(x, y): Float, 32 [isa: Double => modified_k(isa, 0, x, y != 0.0)] "modified_k(0, x, y != 0)" [];
    K1(x, y): Float, 32 [isa: Double => modified_k(isa, 1, x, y != 0.0)] "modified_k(1, x, y != 0)" [];
    J0(x): Float, 32 [isa: Double => vmath::bessel_j(isa, 0, x); if needs_exact_reduction(x) => libm::j0(x)]
        "j0(double(x))" [];
    J1(x): Float, 32 [isa: Double => vmath::bessel_j(isa, 1, x); if needs_exact_reduction(x) => libm::j1(x)]
        "j1(double(x))" [];
    Y0(x): Float, 32 [isa: Double => vmath::bessel_y(isa, 0, x); if needs_exact_reduction(x) => libm::y0(x)]
        "y0(double(x))" [];
    Y1(x): Float, 32 [isa: Double => vmath::bessel_y(isa, 1, x); if needs_exact_reduction(x) => libm::y1(x)]
        "y1(double(x))" [];
    SPHERICAL_J0(x): Float, 4 [isa: Float => {
        let ratio = vmath::sin(isa, x) / x;
        if x == 0.0 { 1.0 } else { ratio }
    }; if needs_exact_reduction(x) => wide(x, distant_spherical_j0)] "spherical_j0(x)" [];
    AIRY(x): Float, 48 [isa: Double => vmath::airy(isa, x); if x < AIRY_FROM => distant_airy(x)] "airy(x)" [];
}
