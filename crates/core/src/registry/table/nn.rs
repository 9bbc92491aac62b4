//! Layers, activations and losses.

use super::prelude::*;
use crate::Out;
use crate::ops::Classes;
use crate::ops::pointwise::activation::*;

fn destination(input: &Tensor, inplace: bool) -> Out<'_> {
    if inplace { Out::InPlace(input) } else { Out::New }
}

fn implicit_dim(input: &Tensor) -> i64 {
    crate::error::warn("choosing the dimension of a softmax implicitly is deprecated; pass dim");
    i64::from(!matches!(input.ndim(), 0 | 1 | 3))
}

ops! {
    /// `input @ weight.T + bias`.
    linear(input: Tensor, weight: Tensor, bias: Option<Tensor> = None) [Functional] => input.linear(weight, bias);
    /// In training, zeros each element with probability `p` and scales the rest to keep the mean.
    dropout(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional] => {
        ensure!((0.0..=1.0).contains(&p), Value, "expected a probability from 0 to 1, got {p}");
        if training && p > 0.0 { destination(input, inplace).deliver(input.dropout(p, Generator::global())?) }
            else { Ok(input.clone()) }
    };
    /// Rows with a 1 at each class index. With `num_classes` -1, the greatest index decides their length.
    one_hot(input: Tensor, num_classes: i64 = -1) [Functional] => input.one_hot(num_classes);

    /// Raises negative elements to zero.
    relu(input: Tensor) [Function, Method, InPlace] into out => RELU.apply(&[input.into()], out);
    /// Raises negative elements to zero.
    relu(input: Tensor, inplace: bool = False) [Functional] => RELU.apply(&[input.into()], destination(input, inplace));
    /// `1 / (1 + exp(-input))`.
    sigmoid(input: Tensor) [Function, Method, Functional, Out, InPlace] into out => SIGMOID.apply(&[input.into()], out);
    /// Exponentials, scaled to sum to 1 along `dim`.
    softmax(input: Tensor, dim: Dim, dtype: Option<DType> = None) [Function, Method, Functional, Out]
        => input.softmax(dim, dtype);
    /// The logarithm of `softmax`, without underflow.
    log_softmax(input: Tensor, dim: Dim, dtype: Option<DType> = None) [Function, Method, Functional, Out]
        => input.log_softmax(dim, dtype);
    /// `softmax`, by default along the dimension that is most likely to hold the classes.
    softmax(input: Tensor, dim: Option<i64> = None; dtype: Option<DType> = None) [Functional]
        => input.softmax(dim.unwrap_or_else(|| implicit_dim(input)), dtype);
    /// `log_softmax`, by default along the dimension that is most likely to hold the classes.
    log_softmax(input: Tensor, dim: Option<i64> = None; dtype: Option<DType> = None) [Functional]
        => input.log_softmax(dim.unwrap_or_else(|| implicit_dim(input)), dtype);
    /// `log_softmax`, which with `half_to_float` takes float16 and gives float32.
    _log_softmax(input: Tensor, dim: i64, half_to_float: bool) [Function, Out] => {
        ensure!(!half_to_float || input.dtype() == DType::F16, Runtime, "expected float16 with half_to_float, got {}",
            input.dtype());
        input.log_softmax(dim, half_to_float.then_some(DType::F32))
    };
    /// The gradient of the input of `log_softmax`.
    _log_softmax_backward_data(grad_output: Tensor, output: Tensor, dim: i64, input_dtype: DType) [Function, Out]
        => grad_output.log_softmax_backward(output, dim)?.to_dtype(input_dtype);

    /// The squared error.
    mse_loss(input: Tensor, target: Tensor; reduction: Str = "mean") [Functional]
        => input.mse_loss(target, reduction.parse()?);
    /// ATen's schema takes the mean by default, and PyTorch's function of the same name does not.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 1)
        [Function, Hidden] => input1.margin_ranking_loss(input2, target, margin, reduction.try_into()?);
    /// `max(0, margin - target * (input1 - input2))`. `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 0)
        [Function] => input1.margin_ranking_loss(input2, target, margin, reduction.try_into()?);
    /// `max(0, margin - target * (input1 - input2))`.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0; reduction: Str = "mean")
        [Functional] => input1.margin_ranking_loss(input2, target, margin, reduction.parse()?);
    /// The negative log-likelihood of Poisson counts. `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: f64, reduction: i64) [Function]
        => input.poisson_nll_loss(target, log_input, full, eps, reduction.try_into()?);
    /// The negative log-likelihood of Poisson counts. `full` adds Stirling's approximation of `log(target!)`.
    poisson_nll_loss(
        input: Tensor, target: Tensor, log_input: bool = True, full: bool = False;
        eps: f64 = 1e-8, reduction: Str = "mean"
    ) [Functional] => input.poisson_nll_loss(target, log_input, full, eps, reduction.parse()?);
    /// The negative log-probability of each target class.
    nll_loss(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None; ignore_index: i64 = -100, reduction: Str = "mean"
    ) [Functional]
        => input.nll_loss(target, Classes { weight, ignore_index, smoothing: 0.0 }, reduction.parse()?);
    /// The cross-entropy of scores against class indices or class probabilities.
    cross_entropy(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None;
        ignore_index: i64 = -100, reduction: Str = "mean", label_smoothing: f64 = 0.0
    ) [Functional]
        => input.cross_entropy(target, Classes { weight, ignore_index, smoothing: label_smoothing },
            reduction.parse()?);
}
