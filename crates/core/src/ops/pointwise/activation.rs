//! Activations, and the fused steps of their gradients.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::complex::complex_exp;
use super::math::{divide, wide};
use crate::dtype::{C128, Element, greater, lesser};
use crate::error::Result;
use crate::formula::simd::Isa;
use crate::formula::vmath::{Real, normal_cdf};
use crate::formula::{kernels, vmath};
use crate::tensor::Tensor;

pub(crate) const SELU_SCALE: f64 = 1.0507009873554805;
/// What SELU tends to on the left, negated.
pub(crate) const SELU_FLOOR: f64 = 1.6732632423543772 * SELU_SCALE;

/// The standard normal density at 0.
pub(super) const PEAK: f64 = FRAC_1_SQRT_2 * FRAC_2_SQRT_PI / 2.0;
/// GELU's tanh approximation is `x * sigmoid(LINEAR * x + CUBIC * x³)`.
const LINEAR: f64 = 4.0 * PEAK;
const CUBIC: f64 = 0.044715 * LINEAR;

#[inline(always)]
fn softplus<T: Real>(isa: Isa, x: T) -> T {
    greater(x, T::zero()) + vmath::log1p(isa, vmath::exp(isa, -x.abs()))
}

/// `sigmoid(x * (y + z * x²))`.
#[inline(always)]
fn gate<T: Real>(isa: Isa, x: T, y: T, z: T) -> T {
    vmath::sigmoid(isa, if z.is_zero() { x * y } else { x * (y + z * x * x) })
}

pointwise! {
    RELU relu(x): Common, 1 [Float => if x < 0.0 { 0.0 } else { x }, Integer => if x > 0 { x } else { 0 }]
        "x < T(0) ? T(0) : x"
        [|g, out| g.relu_backward(&out)];
    SIGMOID sigmoid(x): Float, 4
        [isa: Float => vmath::sigmoid(isa, x), Complex => wide(x, |z: C128| divide(C128::ONE, 1.0 + complex_exp(-z)))]
        "sigmoid(x)"
        [|g, out| g.sigmoid_backward(&out.conj()?)];

    /// This gradient where `y` is positive, and 0 elsewhere.
    RELU_BACKWARD relu_backward(x, y): Common, 1 [Float => if y <= 0.0 { 0.0 } else { x }] "y <= 0 ? 0 : x"
        [|g, y| g.relu_backward(&y)];
    /// This gradient times `y * (1 - y)`.
    SIGMOID_BACKWARD sigmoid_backward(x, y): Common, 1 [Inexact => x * (1.0 - y) * y] "x * (1 - y) * y"
        [|g, y| g.sigmoid_backward(&y.conj()?), |g, x, y| g.mul_conj(&x.mul(&y.mul(2)?.complement()?)?)];
    /// This gradient times `1 - y * y`.
    TANH_BACKWARD tanh_backward(x, y): Common, 1 [Inexact => x * (1.0 - y * y)] "x * (1 - y * y)"
        [|g, y| g.tanh_backward(&y.conj()?), |g, x, y| g.mul_conj(&x.mul(&y)?.mul(-2)?)];

    /// `self` times `y` where it is negative.
    LEAKY_RELU leaky_relu(x, y): Common, 1 [Float => if x > 0.0 { x } else { x * y }] "x > 0 ? x : x * y"
        [|g, x, y| x.gt(0)?.where_(g, &g.mul(&y)?), |g, x| g.mul(&x.clamp_max(0)?)];
    ELU(x, y, z, w): Common, 4 [isa: Float => if x > 0.0 { x * y } else { z * vmath::expm1(isa, x * w) }]
        "x > 0 ? x * y : z * expm1(x * w)"
        [|g, x, y, z, w| g.mul(&x.gt(0)?.where_(&y, &x.clamp_max(0)?.mul(&w)?.exp()?.mul(&z.mul(&w)?)?)?)];
    SOFTPLUS(x, y, z): Common, 8 [isa: Float => if x * y > z { x } else { softplus(isa, x * y) / y }]
        "x * y > z ? x : logaddexp(x * y, T(0)) / y"
        [|g, x, y, z| x.mul(&y).and_then(|scaled| scaled.gt(&z)?.where_(g, &g.mul(&scaled.sigmoid()?)?))];
    LOG_SIGMOID log_sigmoid(x): Common, 8 [isa: Float => -softplus(isa, -x)] "-logaddexp(-x, T(0))"
        [|g, x| g.mul(&x.neg()?.sigmoid()?)];
    MISH(x): Common, 12 [isa: Float => x * vmath::tanh(isa, softplus(isa, x))] "x * tanh(logaddexp(x, T(0)))" [|g, x| {
        let gate = x.logaddexp(0)?.tanh()?;
        g.mul(&x.mul(&x.sigmoid()?)?.tanh_backward(&gate)?.add(&gate)?)
    }];

    GELU(x): Common, 6 [isa: Float => x * normal_cdf(isa, x)] "x * erfc(x * T(-SQRT_HALF)) / 2"
        [|g, x| g.gelu_backward(&x)];
    /// This gradient times the derivative of GELU at `y`.
    GELU_BACKWARD gelu_backward(x, y): Common, 10
        [isa: Float => x * (normal_cdf(isa, y) + y * PEAK.cast::<T>() * vmath::exp(isa, -0.5 * y * y))]
        "x * (erfc(y * T(-SQRT_HALF)) / 2 + y * T(PEAK) * exp(y * y / -2))"
        [|g, y| g.gelu_backward(&y), |g, x, y| g.mul(&x)?.mul(&y.normal_density()?)?.mul(&y.square()?.neg()?.add(2)?)];
    // SiLU, and the approximate GELU.
    GATED(x, y, z): Common, 5 [isa: Float => x * gate(isa, x, y, z)] "x * gate(x, y, z)"
        [|g, x, y, z| g.gated_backward(&x, &y, &z)];
    /// This gradient times the derivative of `GATED` at `y`.
    GATED_BACKWARD gated_backward(x, y, z, w): Common, 6 [isa: Float => {
        let open = gate(isa, y, z, w);
        x * open * (1.0 + (1.0 - open) * y * (z + 3.0 * w * y * y))
    }] "x * gated_slope(y, z, w)" [|g, y, z, w| g.gated_backward(&y, &z, &w), |g, x, y, z, w| {
        let cubic = y.square()?.mul(&w)?;
        let (open, slope) = (cubic.add(&z)?.mul(&y)?.sigmoid()?, cubic.mul(3)?.add(&z)?);
        let bend = slope.square()?.mul(&y)?.mul(&open.mul(2)?.complement()?)?;
        g.mul(&x)?.mul(&bend.add_product(&slope, 2)?.add_product(&cubic, 6)?.sigmoid_backward(&open)?)
    }];

    /// `clamp`, with no gradient at the bounds.
    HARDTANH hardtanh(x, y, z): Exact, 1 [Ordered => lesser(greater(x, y), z)] "lesser(greater(x, y), z)"
        [|g, x, y, z| x.le(&y)?.logical_or(&x.ge(&z)?)?.where_(0, g)];
    HARDSIGMOID hardsigmoid(x): Common, 2 [Float => (x + 3.0).clamp(0.0, 6.0) / 6.0]
        "lesser(greater(x + 3, T(0)), T(6)) / 6"
        [|g, x| x.abs()?.lt(3)?.where_(&g.div(6)?, 0)];
    HARDSWISH(x): Common, 2 [Float => x * (x + 3.0).clamp(0.0, 6.0) / 6.0] "x * lesser(greater(x + 3, T(0)), T(6)) / 6"
        [|g, x| x.le(-3)?.where_(0, &x.ge(3)?.where_(g, &g.mul(&x.div(3)?.add(0.5)?)?)?)];
    // Zero within `y` of 0, and elsewhere nearer to it by `z`.
    SHRINK(x, y, z): Common, 1 [Float => if x.abs() <= y { 0.0 } else { x - z * x.signum() }]
        "fabs(x) <= y ? 0 : x < 0 ? x + z : x - z"
        [|g, x, y| x.abs()?.le(&y)?.where_(0, g)];
    THRESHOLD(x, y, z): Exact, 1 [Ordered => if x <= y { z } else { x }] "x <= y ? z : x"
        [|g, x, y| x.le(&y)?.where_(0, g)];
}

/// The last two inputs of `GATED`.
pub(crate) const SILU_GATE: [f64; 2] = [1.0, 0.0];
pub(crate) const GELU_GATE: [f64; 2] = [LINEAR, CUBIC];

impl Tensor {
    pub(super) fn normal_density(&self) -> Result<Tensor> {
        self.square()?.mul(-0.5)?.exp()?.mul(PEAK)
    }
}
