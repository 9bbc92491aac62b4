//! Activations, and the fused steps of their gradients.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::complex::complex_exp;
use super::math::divide;
use crate::dtype::{greater, lesser};
use crate::error::Result;
use crate::formula::simd::Isa;
use crate::formula::vmath::{Real, complex, normal_cdf};
use crate::formula::{kernels, vmath};
use crate::geometry::MemoryFormat;
use crate::ops::cat;
use crate::record::{Out, input, is_recorded, record};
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

/// `tanh(softplus(x))`, which is a ratio of quadratics in `e^x`, and its derivative.
#[inline(always)]
fn mish_gate<T: Real>(isa: Isa, x: T) -> (T, T) {
    let (two, growth) = (T::nearest(2.0), vmath::exp(isa, lesser(x, T::nearest(21.0))));
    let excess = growth * (growth + two);
    let slope = (growth + growth) * (growth + T::one()) * two / ((excess + two) * (excess + two));
    (excess / (excess + two), if x < T::nearest(21.0) { slope } else { T::zero() })
}

pointwise! {
    RELU relu(x): Common, 1 [Float => if x < 0.0 { 0.0 } else { x }, Integer => if x > 0 { x } else { 0 }]
        "x < T(0) ? T(0) : x"
        [|g, out| g.relu_backward(&out)];
    SIGMOID sigmoid(x): Float, 4 [isa:
        Float => vmath::sigmoid(isa, x),
        DoubleComplex => divide(T::ONE, 1.0 + complex::exp(isa, -x));
            if complex::is_hard_exponent(isa, x) => divide(T::ONE, 1.0 + complex_exp(-x))
    ] "sigmoid(x)"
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
        [|g, x, y| x.gt(0)?.where_(g, &g.mul(&y)?) => [if x > 0.0 { g } else { g * y }],
            |g, x| g.mul(&x.clamp_max(0)?) => [g * lesser(x, 0.0)]];
    ELU(x, y, z, w): Common, 4 [isa: Float => {
        let left = z * vmath::expm1(isa, x * w);
        if x > 0.0 { x * y } else { left }
    }] "x > 0 ? x * y : z * expm1(x * w)" [|g, x, y, z, w| g.mul(&x.elu_slope(&y, &z, &w)?)];
    /// The derivative of `ELU`.
    ELU_SLOPE elu_slope(x, y, z, w): Common, 4 [isa: Float in blocks => {
        let left = z * w * vmath::exp(isa, x * w);
        if x > 0.0 { y } else { left }
    }] "x > 0 ? y : z * w * exp(x * w)" [|g, x, w, out| x.gt(0)?.where_(0, &g.mul(&out)?.mul(&w)?)];
    SOFTPLUS(x, y, z): Common, 8 [isa: Float in blocks => if x * y > z { x } else { softplus(isa, x * y) / y }]
    "x * y > z ? x : logaddexp(x * y, T(0)) / y" [
        |g, x, y, z| x.mul(&y).and_then(|scaled| scaled.gt(&z)?.where_(g, &g.mul(&scaled.sigmoid()?)?))
            => [isa: if x * y > z { g } else { g * vmath::sigmoid(isa, x * y) }]
    ];
    LOG_SIGMOID log_sigmoid(x): Common, 8 [isa: Float in blocks => -softplus(isa, -x)] "-logaddexp(-x, T(0))"
        [|g, x| g.mul(&x.neg()?.sigmoid()?) => [isa: g * vmath::sigmoid(isa, -x)]];
    MISH(x): Common, 5 [isa: Float in blocks => x * mish_gate(isa, x).0] "x * tanh(logaddexp(x, T(0)))" [|g, x| {
        let gate = x.logaddexp(0)?.tanh()?;
        g.mul(&x.mul(&x.sigmoid()?)?.tanh_backward(&gate)?.add(&gate)?)
    } => [isa: {
        let (gate, slope) = mish_gate(isa, x);
        g * (gate + x * slope)
    }]];
    SOFTSIGN(x): Common, 1 [Float in blocks => x / (1.0 + x.abs())] "x / (1 + fabs(x))"
        [|g, x| g.div(&x.abs()?.add(1)?.square()?) => [g / ((1.0 + x.abs()) * (1.0 + x.abs()))]];
    TANHSHRINK(x): Common, 4 [isa: Float in blocks => x - vmath::tanh(isa, x)] "x - tanh(x)"
        [|g, x| g.mul(&x.tanh()?.square()?) => [isa: g * vmath::tanh(isa, x) * vmath::tanh(isa, x)]];
    GLU(x, y): Common, 4 [isa: Float in blocks => x * vmath::sigmoid(isa, y)] "x * sigmoid(y)" [];
    // The gradient `x` of `GLU(y, z)`, taken to `z`.
    GLU_BACKWARD(x, y, z): Common, 4 [isa: Float in blocks => {
        let open = vmath::sigmoid(isa, z);
        x * y * (1.0 - open) * open
    }] "x * y * (1 - sigmoid(z)) * sigmoid(z)" [];

    GELU(x): Common, 6 [isa: Float => x * normal_cdf(isa, x)] "x * erfc(x * T(-SQRT_HALF)) / 2"
        [|g, x| g.gelu_backward(&x)];
    /// This gradient times the derivative of GELU at `y`.
    GELU_BACKWARD gelu_backward(x, y): Common, 6 [isa: Float in blocks => x * vmath::gelu_slope(isa, y)]
        "x * (erfc(y * T(-SQRT_HALF)) / 2 + y * T(PEAK) * exp(y * y / -2))"
        [|g, y| g.gelu_backward(&y), |g, x, y| g.mul(&x)?.mul(&y.normal_density()?)?.mul(&y.square()?.neg()?.add(2)?)];
    // SiLU, and the approximate GELU.
    GATED(x, y, z): Common, 5 [isa: Float => x * gate(isa, x, y, z)] "x * gate(x, y, z)"
        [|g, x, y, z| g.gated_backward(&x, &y, &z)];
    /// This gradient times the derivative of `GATED` at `y`.
    GATED_BACKWARD gated_backward(x, y, z, w): Common, 6 [isa: Float in blocks => {
        let open = gate(isa, y, z, w);
        x * open * (1.0 + (1.0 - open) * y * (z + 3.0 * w * y * y))
    }] "x * gated_slope(y, z, w)" [|g, y, z, w| g.gated_backward(&y, &z, &w), |g, x, y, z, w| {
        let cubic = y.square()?.mul(&w)?;
        let (open, slope) = (cubic.add(&z)?.mul(&y)?.sigmoid()?, cubic.mul(3)?.add(&z)?);
        let bend = slope.square()?.mul(&y)?.mul(&open.mul(2)?.complement()?)?;
        g.mul(&x)?.mul(&bend.add_product(&slope, 2)?.add_product(&cubic, 6)?.sigmoid_backward(&open)?)
    }];

    /// `clamp`, with no gradient at the bounds.
    HARDTANH hardtanh(x, y, z): Exact, 1 [Ordered => lesser(z, greater(y, x))] "lesser(z, greater(y, x))"
        [|g, x, y, z| x.le(&y)?.logical_or(&x.ge(&z)?)?.where_(0, g) => [if (x <= y) | (x >= z) { 0.0 } else { g }]];
    HARDSIGMOID hardsigmoid(x): Common, 2 [Float => (x + 3.0).clamp(0.0, 6.0) / 6.0]
        "lesser(greater(x + 3, T(0)), T(6)) / 6"
        [|g, x| x.abs()?.lt(3)?.where_(&g.div(6)?, 0) => [if x.abs() < 3.0 { g / 6.0 } else { 0.0 }]];
    HARDSWISH(x): Common, 2 [Float => x * (x + 3.0).clamp(0.0, 6.0) / 6.0] "x * lesser(greater(x + 3, T(0)), T(6)) / 6"
        [|g, x| x.le(-3)?.where_(0, &x.ge(3)?.where_(g, &g.mul(&x.div(3)?.add(0.5)?)?)?)
            => [if x <= -3.0 { 0.0 } else if x >= 3.0 { g } else { g * (x / 3.0 + 0.5) }]];
    // Zero within `y` of 0, and elsewhere nearer to it by `z`.
    SHRINK(x, y, z): Common, 1 [Float => if x.abs() <= y { 0.0 } else { x - z * (1.0 as T).copysign(x) }]
        "fabs(x) <= y ? 0 : x < 0 ? x + z : x - z"
        [|g, x, y| x.abs()?.le(&y)?.where_(0, g) => [if x.abs() <= y { 0.0 } else { g }]];
    THRESHOLD(x, y, z): Exact, 1 [Ordered => if x <= y { z } else { x }] "x <= y ? z : x"
        [|g, x, y| x.le(&y)?.where_(0, g) => [if x <= y { 0.0 } else { g }]];
}

/// The last two inputs of `GATED`.
pub(crate) const SILU_GATE: [f64; 2] = [1.0, 0.0];
pub(crate) const GELU_GATE: [f64; 2] = [LINEAR, CUBIC];

impl Tensor {
    fn halves(&self, dim: i64) -> Result<[Tensor; 2]> {
        let len = self.size(dim)? as i64;
        ensure!(len % 2 == 0, Runtime, "expected an even size in dimension {dim}, got {len}");
        Ok([self.narrow(dim, 0, len / 2)?, self.narrow(dim, len / 2, len / 2)?])
    }

    /// The first half along `dim`, times the sigmoid of the second.
    pub fn glu(&self, dim: i64) -> Result<Tensor> {
        ensure!(self.ndim() > 0, Runtime, "expected at least one dimension, got a 0-dim tensor");
        self.dtype().check_float()?;
        let [values, gates] = &self.detach().halves(dim)?;
        let result = GLU.apply(&[values.into(), gates.into()], Out::New)?;
        record("glu", &[self.into()], &[input(0)], result, move |context, _| {
            let (g, x) = (context.grad(), context.input(0)?);
            let [values, gates] = &x.halves(dim)?;
            if is_recorded(&[g.into(), (&x).into()]) {
                let open = gates.sigmoid()?;
                return cat(&[g.mul(&open)?, g.mul(values)?.sigmoid_backward(&open)?], dim);
            }
            let gradient = x.empty_like(x.dtype(), MemoryFormat::Preserve)?;
            let [of_values, of_gates] = &gradient.halves(dim)?;
            GLU.apply(&[g.into(), gates.into()], Out::Into(of_values))?;
            GLU_BACKWARD.apply(&[g.into(), values.into(), gates.into()], Out::Into(of_gates))?;
            Ok(gradient)
        })
    }

    pub(super) fn normal_density(&self) -> Result<Tensor> {
        self.square()?.mul(-0.5)?.exp()?.mul(PEAK)
    }
}
