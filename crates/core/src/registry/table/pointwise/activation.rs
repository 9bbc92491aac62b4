//! Activations.

use crate::Out;
use crate::ops::pointwise::Pointwise;
use crate::ops::pointwise::activation::*;
use crate::registry::table::prelude::*;

pub(crate) fn destination(input: &Tensor, inplace: bool) -> Out<'_> {
    if inplace { Out::InPlace(input) } else { Out::New }
}

fn activate(operator: &'static Pointwise, input: &Tensor, parameters: &[f64], out: Out) -> Result<Tensor> {
    input.dtype().check_float()?;
    let mut operands = [input.into(); 4];
    operands[1..].iter_mut().zip(parameters).for_each(|(operand, &parameter)| *operand = parameter.into());
    operator.apply(&operands[..=parameters.len()], out)
}

/// The parameters take the input's dtype, which may be an integer one.
fn bound(operator: &'static Pointwise, input: &Tensor, parameters: [Scalar; 2], out: Out) -> Result<Tensor> {
    ensure!(input.dtype() != DType::Bool, Runtime, "expected numbers, got bool");
    parameters.iter().try_for_each(|parameter| parameter.check_fits(input.dtype()))?;
    let [first, second] = parameters.map(|parameter| parameter.cast(input.dtype()));
    operator.apply(&[input.into(), first.into(), second.into()], out)
}

fn celu(input: &Tensor, alpha: f64, out: Out) -> Result<Tensor> {
    ensure!(alpha != 0.0, Runtime, "expected an alpha other than 0, got 0");
    activate(&ELU, input, &[1.0, alpha, alpha.recip()], out)
}

fn hardtanh(input: &Tensor, least: Scalar, greatest: Scalar, out: Out) -> Result<Tensor> {
    ensure!(least.real() <= greatest.real(), Value, "expected min_val <= max_val, got {least} and {greatest}");
    bound(&HARDTANH, input, [least, greatest], out)
}

/// With no generator, every slope is the mean of the bounds.
fn rrelu(input: &Tensor, [lower, upper]: [f64; 2], generator: Option<&Generator>, out: Out) -> Result<Tensor> {
    ensure!(lower <= upper, Runtime, "expected lower <= upper, got {lower} and {upper}");
    match generator {
        Some(generator) => LEAKY_RELU.apply(&[input.into(), (&generator.slopes(input, lower, upper)?).into()], out),
        None => activate(&LEAKY_RELU, input, &[lower.midpoint(upper)], out),
    }
}

ops! {
    /// Raises negative elements to zero.
    relu(input: Tensor) [Function, Method, InPlace, InPlaceFunctional, NamesKeep]
        into out => RELU.apply(&[input.into()], out);
    /// Raises negative elements to zero.
    relu(input: Tensor, inplace: bool = False) [Functional, NamesKeep]
        => RELU.apply(&[input.into()], destination(input, inplace));
    /// `1 / (1 + exp(-input))`.
    sigmoid | special_expit(input: Tensor) [Function, Method, Functional, Out, InPlace, NamesKeep] into out
        => SIGMOID.apply(&[input.into()], out);
    /// Clamps to between 0 and 6.
    relu6(input: Tensor, inplace: bool = False) [Functional, NamesKeep]
        => bound(&HARDTANH, input, [0.into(), 6.into()], destination(input, inplace));
    /// Clamps, with no gradient at the bounds.
    hardtanh(input: Tensor, min_val: Scalar = -1.0, max_val: Scalar = 1.0, inplace: bool = False)
        [Functional, NamesKeep] => hardtanh(input, min_val, max_val, destination(input, inplace));
    /// Clamps, with no gradient at the bounds.
    hardtanh(input: Tensor, min_val: Scalar = -1.0, max_val: Scalar = 1.0) [Functional, InPlaceOnly, NamesKeep]
        into out => hardtanh(input, min_val, max_val, out);
    /// Replaces what is not above `threshold` with `value`.
    threshold(input: Tensor, threshold: Scalar, value: Scalar, inplace: bool = False) [Functional, NamesKeep]
        => bound(&THRESHOLD, input, [threshold, value], destination(input, inplace));
    /// Replaces what is not above `threshold` with `value`.
    threshold(input: Tensor, threshold: Scalar, value: Scalar) [Function, Out, InPlace, InPlaceFunctional, NamesKeep]
        into out => bound(&THRESHOLD, input, [threshold, value], out);
    /// Scales the negative elements.
    leaky_relu(input: Tensor, negative_slope: f64 = 0.01, inplace: bool = False) [Functional, NamesKeep]
        => activate(&LEAKY_RELU, input, &[negative_slope], destination(input, inplace));
    /// Scales the negative elements.
    leaky_relu(input: Tensor, negative_slope: f64 = 0.01) [Functional, InPlaceOnly, NamesKeep]
        into out => activate(&LEAKY_RELU, input, &[negative_slope], out);
    /// `leaky_relu` with a learnt slope, or one for each channel.
    prelu(input: Tensor, weight: Tensor) [Function, Method, Functional, CastHalf, NamesKeep] => {
        let (channels, sizes) = (input.sizes().get(1).copied().unwrap_or(1), weight.sizes());
        let fits = sizes.len() <= 1 && [1, channels].contains(&weight.numel());
        ensure!(fits, Runtime, "expected 1 or {channels} slopes, got shape {sizes:?}");
        input.check_same_dtype(weight)?;
        input.leaky_relu(&if input.ndim() < 2 { weight.reshaped(&[]) } else { weight.laid_along(1, input.ndim()) }?)
    };
    /// `leaky_relu` with slopes drawn from `lower` to `upper` in training, and otherwise their mean.
    rrelu(
        input: Tensor, lower: f64 = 0.125, upper: f64 = 0.3333333333333333, training: bool = False, inplace: bool = False
    ) [Functional, Contiguous, NamesKeep]
        => rrelu(input, [lower, upper], training.then(Generator::global), destination(input, inplace));
    /// `leaky_relu` with slopes drawn from `lower` to `upper` in training, and otherwise their mean.
    rrelu(
        input: Tensor, lower: f64 = 0.125, upper: f64 = 0.3333333333333333, training: bool = False,
        generator: Option<Generator> = None
    ) [Function, InPlace, InPlaceFunctional, Contiguous, NamesKeep]
        into out => rrelu(input, [lower, upper], training.then(|| Generator::or_global(generator)), out);
    /// `alpha * expm1(input)` in place of the negative elements.
    elu(input: Tensor, alpha: f64 = 1.0, inplace: bool = False) [Functional, NamesKeep]
        => activate(&ELU, input, &[1.0, alpha, 1.0], destination(input, inplace));
    /// `scale * input`, with `scale * alpha * expm1(input_scale * input)` in place of the negative elements.
    elu(input: Tensor, alpha: f64 = 1.0, scale: f64 = 1.0, input_scale: f64 = 1.0) [Functional, InPlaceOnly, NamesKeep]
        into out => activate(&ELU, input, &[scale, scale * alpha, input_scale], out);
    /// `alpha * expm1(input / alpha)` in place of the negative elements.
    celu(input: Tensor, alpha: f64 = 1.0, inplace: bool = False) [Functional, NamesKeep]
        => celu(input, alpha, destination(input, inplace));
    /// `alpha * expm1(input / alpha)` in place of the negative elements.
    celu(input: Tensor, alpha: f64 = 1.0) [Function, InPlace, InPlaceFunctional, NamesKeep]
        into out => celu(input, alpha, out);
    /// The `elu` that keeps a mean of 0 and a variance of 1.
    selu(input: Tensor, inplace: bool = False) [Functional, NamesKeep]
        => activate(&ELU, input, &[SELU_SCALE, SELU_FLOOR, 1.0], destination(input, inplace));
    /// The `elu` that keeps a mean of 0 and a variance of 1.
    selu(input: Tensor) [Function, InPlace, InPlaceFunctional, NamesKeep]
        into out => activate(&ELU, input, &[SELU_SCALE, SELU_FLOOR, 1.0], out);
    /// `input` times the standard normal distribution function, or its "tanh" approximation.
    gelu(input: Tensor, approximate: Str = "none") [Functional, Out, NamesKeep] => match approximate {
        "none" => activate(&GELU, input, &[], Out::New),
        "tanh" => activate(&GATED, input, &GELU_GATE, Out::New),
        other => bail!(Runtime, "expected approximate to be \"none\" or \"tanh\", got {other:?}"),
    };
    /// `input * sigmoid(input)`.
    silu(input: Tensor, inplace: bool = False) [Functional, NamesKeep] => match input.dtype().is_complex() {
        true => destination(input, inplace).deliver(input.mul(&input.sigmoid()?)?),
        false => activate(&GATED, input, &SILU_GATE, destination(input, inplace)),
    };
    /// `input * tanh(softplus(input))`.
    mish(input: Tensor, inplace: bool = False) [Functional, NamesKeep]
        => activate(&MISH, input, &[], destination(input, inplace));
    /// `input * hardsigmoid(input)`.
    hardswish(input: Tensor, inplace: bool = False) [Functional, NamesKeep]
        => activate(&HARDSWISH, input, &[], destination(input, inplace));
    /// `input / 6 + 0.5`, clamped to between 0 and 1.
    hardsigmoid(input: Tensor, inplace: bool = False) [Functional, NamesKeep]
        => activate(&HARDSIGMOID, input, &[], destination(input, inplace));
    /// `log1p(exp(beta * input)) / beta`, or `input` where that product is above `threshold`.
    softplus(input: Tensor, beta: f64 = 1.0, threshold: f64 = 20.0) [Functional, Out, CastSingleOnGpus, NamesKeep]
        => activate(&SOFTPLUS, input, &[beta, threshold], Out::New);
    /// The logarithm of `sigmoid`, without underflow.
    logsigmoid(input: Tensor) [Functional, Out, Contiguous, NamesKeep]
        => activate(&LOG_SIGMOID, input, &[], Out::New);
    /// `input / (1 + abs(input))`.
    softsign(input: Tensor) [Functional, NamesKeep] => match input.dtype().is_float() {
        true => activate(&SOFTSIGN, input, &[], Out::New),
        false => input.div(&input.abs()?.add(1)?),
    };
    /// `input - tanh(input)`.
    tanhshrink(input: Tensor) [Functional, NamesKeep] => match input.dtype().is_float() {
        true => activate(&TANHSHRINK, input, &[], Out::New),
        false => input.sub(&input.tanh()?),
    };
    /// Zeros what is within `lambd` of 0.
    hardshrink(input: Tensor, lambd: f64 = 0.5) [Function, Method, Functional, Out, NamesKeep]
        => activate(&SHRINK, input, &[lambd, 0.0], Out::New);
    /// Moves towards 0 by at most `lambd`.
    softshrink(input: Tensor, lambd: f64 = 0.5) [Functional, Out, NamesKeep] => {
        ensure!(lambd >= 0.0, Runtime, "expected a non-negative lambd, got {lambd}");
        activate(&SHRINK, input, &[lambd, lambd], Out::New)
    };
    /// The first half along `dim`, times the sigmoid of the second.
    glu(input: Tensor, dim: i64 = -1) [Functional, NamesKeep] => input.glu(dim);
}
