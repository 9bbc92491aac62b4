//! Batch normalisation, whole and in the steps that a batch spread over replicas needs.

use crate::ops::{Affine, Replicas, Running};
use crate::registry::dispatch::check_outs;
use crate::registry::table::prelude::*;

/// The running statistics move only once the `outs`, which the dispatcher fills afterwards, are ready for the results.
fn with_statistics(
    input: &Tensor,
    affine: Affine,
    running: Running,
    training: bool,
    eps: f64,
    outs: &[Tensor],
) -> Result<[Tensor; 3]> {
    ensure!(input.ndim() >= 2, Index, "expected channels in dimension 1, got shape {:?}", input.sizes());
    let (results, update) = input.batch_norm_with_statistics(affine, running, training, eps)?;
    check_outs(outs, &results.each_ref())?;
    outs.iter().zip(&results).try_for_each(|(out, result)| out.resize_out(&result.layout_like(None)?))?;
    update.commit().map(|()| results)
}

fn saved<'a>(mean: Option<&'a Tensor>, invstd: Option<&'a Tensor>) -> Result<[&'a Tensor; 2]> {
    let (Some(mean), Some(invstd)) = (mean, invstd) else {
        bail!(Runtime, "expected the mean and inverse standard deviation that training saved, got None")
    };
    Ok([mean, invstd])
}

ops! {
    /// Centres and scales each channel: by the batch's statistics in training, and otherwise by the running ones.
    batch_norm(
        input: Tensor, running_mean: Option<Tensor>, running_var: Option<Tensor>, weight: Option<Tensor> = None,
        bias: Option<Tensor> = None, training: bool = False, momentum: f64 = 0.1, eps: f64 = 1e-5
    ) [Functional, ImageFormat] => {
        let sizes = input.sizes();
        let is_single = sizes.len() >= 2 && sizes[0] == 1 && sizes[2..].iter().all(|&size| size == 1);
        ensure!(!training || !is_single, Value, "expected several values per channel to train on, got shape {sizes:?}");
        ensure!(eps > 0.0 || eps == 0.0 && !training, Value, "expected a positive eps, got {eps}");
        let running = Running { mean: running_mean, variance: running_var, momentum };
        input.batch_norm(Affine { weight, bias }, running, training, eps)
    };
    /// Centres and scales each channel: by the batch's statistics in training, and otherwise by the running ones.
    batch_norm(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, running_mean: Option<Tensor>,
        running_var: Option<Tensor>, training: bool, momentum: f64, eps: f64, _cudnn_enabled: bool
    ) [Function, ImageFormat] => {
        let running = Running { mean: running_mean, variance: running_var, momentum };
        input.batch_norm(Affine { weight, bias }, running, training, eps)
    };
    /// `batch_norm`, with the batch's mean and inverse standard deviation, which are empty outside training.
    native_batch_norm | _native_batch_norm_legit(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, running_mean: Option<Tensor>,
        running_var: Option<Tensor>, training: bool, momentum: f64, eps: f64; outs: Outs
    ) -> (_, _, _) [Function, Out, ImageFormat] => {
        let running = Running { mean: running_mean, variance: running_var, momentum };
        with_statistics(input, Affine { weight, bias }, running, training, eps, outs)
    };
    /// `native_batch_norm` without running statistics.
    _native_batch_norm_legit(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, training: bool, _momentum: f64, eps: f64
    ) -> (_, _, _) [Function, Out, ImageFormat]
        => with_statistics(input, Affine { weight, bias }, Running::default(), training, eps, &[]);
    /// `native_batch_norm`, under another name for the momentum.
    miopen_batch_norm(
        input: Tensor, weight: Tensor, bias: Option<Tensor>, running_mean: Option<Tensor>, running_var: Option<Tensor>,
        training: bool, exponential_average_factor: f64, epsilon: f64
    ) -> (_, _, _) [Function] => {
        let running = Running { mean: running_mean, variance: running_var, momentum: exponential_average_factor };
        let affine = Affine { weight: Some(weight), bias };
        let (results, update) = input.batch_norm_with_statistics(affine, running, training, epsilon)?;
        update.commit().map(|()| results)
    };
    /// The gradients of the input, weight and bias of `native_batch_norm`.
    native_batch_norm_backward(
        grad_out: Tensor, input: Tensor, weight: Option<Tensor>, running_mean: Option<Tensor>,
        running_var: Option<Tensor>, save_mean: Option<Tensor>, save_invstd: Option<Tensor>, train: bool, eps: f64,
        output_mask: Bools
    ) -> (_, _, _) [Function, Hidden] => {
        let Ok(wanted) = output_mask.try_into() else {
            bail!(Runtime, "expected an output_mask of 3 flags, got {}", output_mask.len())
        };
        let running = Running { mean: running_mean, variance: running_var, momentum: 0.0 };
        let saved = train.then(|| saved(save_mean, save_invstd)).transpose()?;
        grad_out.batch_norm_backward(input, weight, running, saved, eps, wanted)
    };
    /// The gradients of the input, weight and bias of `miopen_batch_norm` in training.
    miopen_batch_norm_backward(
        input: Tensor, grad_output: Tensor, weight: Tensor, _running_mean: Option<Tensor>, _running_var: Option<Tensor>,
        save_mean: Option<Tensor>, save_var: Option<Tensor>, epsilon: f64
    ) -> (_, _, _) [Function, Hidden] => {
        let saved = Some(saved(save_mean, save_var)?);
        grad_output.batch_norm_backward(input, Some(weight), Running::default(), saved, epsilon, [true; 3])
    };
    /// Each channel's mean and inverse standard deviation.
    batch_norm_stats(input: Tensor, eps: f64) -> (_, _) [Function] => input.batch_norm_stats(eps);
    /// Each channel's mean and biased variance. Updates the running statistics.
    batch_norm_update_stats(
        input: Tensor, running_mean: Option<Tensor>, running_var: Option<Tensor>, momentum: f64
    ) -> (_, _) [Function]
        => input.batch_norm_update_stats(Running { mean: running_mean, variance: running_var, momentum });
    /// `(input - mean) * invstd * weight + bias` for each channel. `eps` is ignored.
    batch_norm_elemt(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, mean: Tensor, invstd: Tensor, _eps: f64
    ) [Function, Out] => input.batch_norm_elemt(Affine { weight, bias }, mean, invstd);
    /// Merges a row of statistics from each replica of `count` elements a channel. Updates the running statistics.
    batch_norm_gather_stats(
        input: Tensor, mean: Tensor, invstd: Tensor, running_mean: Option<Tensor>, running_var: Option<Tensor>,
        momentum: f64, eps: f64, count: i64
    ) -> (_, _) [Function] => {
        let counts = &Tensor::full(&[], count.into(), input.options().with_dtype(DType::I64))?;
        let running = Running { mean: running_mean, variance: running_var, momentum };
        input.batch_norm_gather_stats(Replicas { mean, invstd, counts }, running, eps)
    };
    /// `batch_norm_gather_stats` for replicas of different sizes.
    batch_norm_gather_stats_with_counts(
        input: Tensor, mean: Tensor, invstd: Tensor, running_mean: Option<Tensor>, running_var: Option<Tensor>,
        momentum: f64, eps: f64, counts: Tensor
    ) -> (_, _) [Function] => {
        let running = Running { mean: running_mean, variance: running_var, momentum };
        input.batch_norm_gather_stats(Replicas { mean, invstd, counts }, running, eps)
    };
    /// Each channel's sums of `grad_out` and `grad_out * (input - mean)`, and the gradients of the weight and bias.
    batch_norm_backward_reduce(
        grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Option<Tensor>, input_g: bool,
        weight_g: bool, bias_g: bool
    ) -> (_, _, _, _) [Function]
        => grad_out.batch_norm_backward_reduce(input, [mean, invstd], weight, [input_g, weight_g, bias_g]);
    /// The gradient of the input, from the sums of `batch_norm_backward_reduce` over replicas of `count` elements.
    batch_norm_backward_elemt(
        grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Option<Tensor>, sum_dy: Tensor,
        sum_dy_xmu: Tensor, count: Tensor
    ) [Function] => grad_out.batch_norm_backward_elemt(input, [mean, invstd], weight, [sum_dy, sum_dy_xmu], count);
}
