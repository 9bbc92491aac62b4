//! The loss of one element, and its gradients. Those that training needs take one pass.

use crate::dtype::{greater, lesser};
use crate::error::Result;
use crate::formula::simd::Isa;
use crate::formula::vmath::Real;
use crate::formula::{kernels, vmath};
use crate::ops::pointwise::Pointwise;
use crate::record::{Out, is_recorded};
use crate::tensor::{Operand, Tensor};

/// A logarithm of a probability counts as at least this, so that a loss stays finite.
const LEAST_LOG: f64 = -100.0;

/// A gradient in one pass. That has no derivative, so a pass that is recorded composes it.
fn slope<const N: usize>(
    fused: &'static Pointwise,
    inputs: [&Tensor; N],
    composite: impl FnOnce() -> Result<Tensor>,
) -> Result<Tensor> {
    let inputs = inputs.map(Operand::from);
    if is_recorded(&inputs) { composite() } else { fused.apply(&inputs, Out::New) }
}

/// `(x - y) * factor`.
pub(super) fn scaled_difference<'a>(x: impl Into<Operand<'a>>, y: &'a Tensor, factor: &'a Tensor) -> Result<Tensor> {
    SCALED_DIFFERENCE.apply(&[x.into(), y.into(), factor.into()], Out::New)
}

fn squared_slope(x: &Tensor, y: &Tensor, g: &Tensor) -> Result<Tensor> {
    slope(&SQUARED_SLOPE, [x, y, g], || x.sub(y)?.mul(2)?.mul(g))
}

// Unlike `clamp`, `hardtanh` lets the gradient of NaN through.
fn huber_slope(x: &Tensor, y: &Tensor, width: &Tensor, g: &Tensor) -> Result<Tensor> {
    slope(&HUBER_SLOPE, [x, y, width, g], || x.sub(y)?.hardtanh(&width.neg()?, width)?.mul(g))
}

fn smooth_slope(x: &Tensor, y: &Tensor, width: &Tensor, g: &Tensor) -> Result<Tensor> {
    slope(&SMOOTH_SLOPE, [x, y, width, g], || x.sub(y)?.div(width)?.hardtanh(-1, 1)?.mul(g))
}

fn soft_margin_slope(x: &Tensor, y: &Tensor, g: &Tensor) -> Result<Tensor> {
    slope(&SOFT_MARGIN_SLOPE, [x, y, g], || x.mul(y)?.neg()?.sigmoid()?.mul(y)?.mul(g)?.neg())
}

fn ranking_slope(x: &Tensor, y: &Tensor, margin: &Tensor, g: &Tensor) -> Result<Tensor> {
    slope(&RANKING_SLOPE, [x, y, margin, g], || x.mul(y)?.add(margin)?.ge(0)?.where_(g, 0)?.mul(y))
}

fn gaussian_slope(x: &Tensor, y: &Tensor, variance: &Tensor, g: &Tensor) -> Result<Tensor> {
    slope(&GAUSSIAN_SLOPE, [x, y, variance, g], || x.sub(y)?.div(variance)?.mul(g))
}

/// `log(1 + e^x)` and `log(1 + e^-x)`.
#[inline(always)]
fn softplus_both_ways<T: Real>(isa: Isa, x: T) -> (T, T) {
    let rest = vmath::log1p(isa, vmath::exp(isa, -x.abs()));
    (greater(x, T::zero()) + rest, greater(-x, T::zero()) + rest)
}

pointwise! {
    SCALED_DIFFERENCE(x, y, z): Float, 1 [Float => (x - y) * z] "(x - y) * z"
        [|g, z| g.mul(&z), |g, z| g.mul(&z)?.neg(), |g, x, y| scaled_difference(&x, &y, g)];
    OFFSET_DIFFERENCE(x, y, z): Float, 1 [Inexact => x - y + z] "x - y + z" [|g| Ok(g.clone()), |g| g.neg()];

    MSE_LOSS(x, y): Float, 1 [Float => (x - y) * (x - y)] "(x - y) * (x - y)"
        [|g, x, y| squared_slope(&x, &y, g), |g, x, y| squared_slope(&y, &x, g)];
    SQUARED_SLOPE(x, y, z): Float, 1 [Float => (x - y) * 2.0 * z] "(x - y) * 2 * z" [];

    L1_LOSS(x, y): Float, 1 [Float => (x - y).abs()] "fabs(x - y)" [];
    ERROR_SIGN(x, y): Float, 1 [Float => T::from(u8::from(x > y)) - T::from(u8::from(x < y))] "(x > y) - (x < y)" [];

    // Half the squared error up to a width `z`, and linear from there.
    HUBER_LOSS(x, y, z): Float, 2 [Float => {
        let near = lesser((x - y).abs(), z);
        near * ((x - y).abs() - 0.5 * near)
    }] "lesser(fabs(x - y), z) * (fabs(x - y) - lesser(fabs(x - y), z) / 2)"
        [|g, x, y, z| huber_slope(&x, &y, &z, g), |g, x, y, z| huber_slope(&y, &x, &z, g)];
    HUBER_SLOPE(x, y, z, w): Float, 2 [Float => lesser(greater(x - y, -z), z) * w] "lesser(greater(x - y, -z), z) * w" [];

    // The same over the width.
    SMOOTH_L1_LOSS(x, y, z): Float, 2 [Float => {
        let error = (x - y).abs();
        if error < z { error / z * error * 0.5 } else { error - 0.5 * z }
    }] "fabs(x - y) < z ? (x - y) / z * (x - y) / 2 : fabs(x - y) - z / 2"
        [|g, x, y, z| smooth_slope(&x, &y, &z, g), |g, x, y, z| smooth_slope(&y, &x, &z, g)];
    SMOOTH_SLOPE(x, y, z, w): Float, 2 [Float => lesser(greater((x - y) / z, -1.0), 1.0) * w]
        "lesser(greater((x - y) / z, T(-1)), T(1)) * w" [];

    // It is NaN unless both lie from 0 to 1. The clamped logarithms would have no gradient where a wrong answer is
    // certain.
    BINARY_CROSS_ENTROPY(x, y): Float, 10 [isa: Float => {
        let (yes, no) = (greater(vmath::log(isa, x), LEAST_LOG as T), greater(vmath::log1p(isa, -x), LEAST_LOG as T));
        let loss = no * (y - 1.0) - yes * y;
        if lesser(greater(y, 0.0), 1.0) == y { loss } else { T::NAN }
    }] "y >= 0 && y <= 1 ? greater(log1p(-x), T(-100)) * (y - 1) - greater(log(x), T(-100)) * y : T(not_a_number())" [
        |g, x, y| slope(&BINARY_SLOPE, [&x, &y, g], || x.sub(&y)?.div(&x.mul(&x.complement()?)?.clamp_min(1e-12)?)?.mul(g)),
        |g, x| slope(&BINARY_TARGET_SLOPE, [&x, g], || {
            scaled_difference(&x.neg()?.log1p()?.clamp_min(LEAST_LOG)?, &x.log()?.clamp_min(LEAST_LOG)?, g)
        }),
    ];
    BINARY_SLOPE(x, y, z): Float, 2 [Float => (x - y) / greater(x * (1.0 - x), 1e-12) * z]
        "(x - y) / greater(x * (1 - x), T(1e-12)) * z" [];
    BINARY_TARGET_SLOPE(x, y): Float, 10
        [isa: Float => (greater(vmath::log1p(isa, -x), LEAST_LOG as T) - greater(vmath::log(isa, x), LEAST_LOG as T)) * y]
        "(greater(log1p(-x), T(-100)) - greater(log(x), T(-100))) * y" [];

    // `z` weighs the positive part.
    BINARY_CROSS_ENTROPY_WITH_LOGITS(x, y, z): Float, 10 [isa: Float => {
        let (no, yes) = softplus_both_ways(isa, x);
        no * (1.0 - y) + yes * y * z
    }] "logaddexp(x, T(0)) * (1 - y) + logaddexp(-x, T(0)) * y * z" [
        |g, x, y, z| slope(&LOGIT_SLOPE, [&x, &y, &z, g], || {
            scaled_difference(&x.sigmoid()?.mul(&y.complement()?)?, &x.neg()?.sigmoid()?.mul(&y)?.mul(&z)?, g)
        }),
        |g, x, z| slope(&LOGIT_TARGET_SLOPE, [&x, &z, g], || {
            scaled_difference(&x.neg()?.log_sigmoid()?, &x.log_sigmoid()?.mul(&z)?, g)
        }),
        |g, x, y| x.upcast()?.log_sigmoid()?.mul(&scaled_difference(0, &y, g)?),
    ];
    LOGIT_SLOPE(x, y, z, w): Float, 6 [isa: Float => {
        let decay = vmath::exp(isa, -x.abs());
        let (yes, no) = if x < 0.0 { (decay, 1.0) } else { (1.0, decay) };
        (yes * (1.0 - y) - no * y * z) / (1.0 + decay) * w
    }] "(sigmoid(x) * (1 - y) - sigmoid(-x) * y * z) * w" [];
    LOGIT_TARGET_SLOPE(x, y, z): Float, 10 [isa: Float => {
        let (no, yes) = softplus_both_ways(isa, x);
        (yes * y - no) * z
    }] "(logaddexp(-x, T(0)) * y - logaddexp(x, T(0))) * z" [];

    SOFT_MARGIN_LOSS(x, y): Float, 10 [isa: Float => softplus_both_ways(isa, x * y).1] "logaddexp(-x * y, T(0))"
        [|g, x, y| soft_margin_slope(&x, &y, g), |g, x, y| soft_margin_slope(&y, &x, g)];
    SOFT_MARGIN_SLOPE(x, y, z): Float, 5 [isa: Float => -y * vmath::sigmoid(isa, -x * y) * z] "-y * sigmoid(-x * y) * z" [];

    KL_DIV(x, y): Float, 5 [isa: Float => {
        let entropy = y * vmath::log(isa, y);
        (if y == 0.0 { 0.0 } else { entropy }) - y * x
    }] "(y == 0 ? 0 : y * log(y)) - y * x" [
        |g, y| scaled_difference(0, &y, g),
        // The quotient is 1, or NaN at 0 as in the gradient of `xlogy`.
        |g, x, y| y.upcast().and_then(|y| scaled_difference(&y.log()?.addcdiv(&y, &y, 1)?, &x, g)),
    ];
    KL_DIV_OF_LOGS(x, y): Float, 4 [isa: Float => vmath::exp(isa, y) * (y - x)] "exp(y) * (y - x)" [
        |g, y| scaled_difference(0, &y.upcast()?.exp()?, g),
        |g, x, y| slope(&KL_LOG_TARGET_SLOPE, [&x, &y, g], || {
            y.upcast().and_then(|y| scaled_difference(&y.add(1)?, &x, &y.exp()?)?.mul(g))
        }),
    ];
    KL_LOG_TARGET_SLOPE(x, y, z): Float, 4 [isa: Float => (y + 1.0 - x) * vmath::exp(isa, y) * z]
        "(y + 1 - x) * exp(y) * z" [];

    POISSON_OF_LOGS(x, y): Float, 4 [isa: Float => vmath::exp(isa, x) - y * x] "exp(x) - y * x"
        [|g, x, y| scaled_difference(&x.upcast()?.exp()?, &y, g), |g, x| scaled_difference(0, &x, g)];
    POISSON_NLL_LOSS(x, y, z): Float, 5 [isa: Float => x - y * vmath::log(isa, x + z)] "x - y * log(x + z)" [
        |g, x, y, z| scaled_difference(1, &y.div(&x.upcast()?.add(&z)?)?, g),
        |g, x, z| scaled_difference(0, &x.upcast()?.add(&z)?.log()?, g),
    ];
    // Adds Stirling's approximation of `log(y!)`, of which `z` is the constant.
    PLUS_STIRLING(x, y, z): Float, 5 [isa: Float => {
        let stirling = vmath::log(isa, y) * (y + 0.5) - y + z;
        x + if y > 1.0 { stirling } else { 0.0 }
    }] "x + (y > 1 ? log(y) * (y + T(0.5)) - y + z : 0)" [|g| Ok(g.clone()), |g, y| {
        // Small counts stay out of the logarithm, whose gradient would be NaN there.
        let counts = y.upcast()?.clamp_min(1)?;
        y.gt(1)?.where_(&counts.log()?.add_product(&counts.reciprocal()?, 0.5)?.mul(g)?, 0)
    }];

    // `z` is the variance, and `w` a constant.
    GAUSSIAN_NLL_LOSS(x, y, z, w): Float, 6 [isa: Float => ((x - y) * (x - y) / z + vmath::log(isa, z) + w) * 0.5]
        "((x - y) * (x - y) / z + log(z) + w) / 2" [
        |g, x, y, z| gaussian_slope(&x, &y, &z, g),
        |g, x, y, z| gaussian_slope(&y, &x, &z, g),
        |g, x, y, z| slope(&VARIANCE_SLOPE, [&x, &y, &z, g], || {
            x.sub(&y)?.square()?.div(&z)?.complement()?.div(&z)?.mul(0.5)?.mul(g)
        }),
    ];
    GAUSSIAN_SLOPE(x, y, z, w): Float, 2 [Float => (x - y) / z * w] "(x - y) / z * w" [];
    VARIANCE_SLOPE(x, y, z, w): Float, 3 [Float => (1.0 - (x - y) * (x - y) / z) / z * 0.5 * w]
        "(1 - (x - y) * (x - y) / z) / z / 2 * w" [];

    // Here and below, `z` is the margin.
    HINGE_EMBEDDING_LOSS(x, y, z): Float, 2
        [Float => (if y != 1.0 { greater(z - x, 0.0) } else { 0.0 }) + if y != -1.0 { x } else { 0.0 }]
        "(y != 1 ? greater(z - x, T(0)) : 0) + (y != -1 ? x : 0)"
        [|g, x, y, z| slope(&HINGE_SLOPE, [&x, &y, &z, g], || {
            y.ne(-1)?.where_(g, 0)?.sub(&y.ne(1)?.logical_and(&z.sub(&x)?.ge(0)?)?.where_(g, 0)?)
        })];
    HINGE_SLOPE(x, y, z, w): Float, 2
        [Float => (if y != -1.0 { w } else { 0.0 }) - if (y != 1.0) & (z - x >= 0.0) { w } else { 0.0 }]
        "(y != -1 ? w : 0) - (y != 1 && z - x >= 0 ? w : 0)" [];

    MARGIN_RANKING_LOSS(x, y, z): Float, 1 [Float => greater(x * y + z, 0.0)] "greater(x * y + z, T(0))"
        [|g, x, y, z| ranking_slope(&x, &y, &z, g), |g, x, y, z| ranking_slope(&y, &x, &z, g)];
    RANKING_SLOPE(x, y, z, w): Float, 1 [Float => y * if x * y + z >= 0.0 { w } else { 0.0 }]
        "y * (x * y + z >= 0 ? w : 0)" [];
}
