//! Losses that compare two tensors.

use crate::ops::Reduction;
use crate::registry::table::prelude::*;

ops! {
    /// The squared error.
    mse_loss(input: Tensor, target: Tensor; reduction: Str = "mean") [Functional, CastSingle]
        => input.mse_loss(target, reduction.parse()?);
    /// ATen's schema takes the mean by default, and PyTorch's function of the same name does not.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 1)
        [Function, Hidden, CastSingle] => input1.margin_ranking_loss(input2, target, margin, reduction.try_into()?);
    /// `max(0, margin - target * (input1 - input2))`. `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 0)
        [Function, CastSingle] => input1.margin_ranking_loss(input2, target, margin, reduction.try_into()?);
    /// `max(0, margin - target * (input1 - input2))`.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0; reduction: Str = "mean")
        [Functional, CastSingle] => input1.margin_ranking_loss(input2, target, margin, reduction.parse()?);
    /// The negative log-likelihood of Poisson counts. `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: f64, reduction: i64)
        [Function, CastSingle]
        => input.poisson_nll_loss(target, log_input, full, eps, reduction.try_into()?);
    /// The negative log-likelihood of Poisson counts. `full` adds Stirling's approximation of `log(target!)`.
    poisson_nll_loss(
        input: Tensor, target: Tensor, log_input: bool = True, full: bool = False;
        eps: f64 = 1e-8, reduction: Str = "mean"
    ) [Functional, CastSingle] => input.poisson_nll_loss(target, log_input, full, eps, reduction.parse()?);
    /// The absolute error.
    l1_loss(input: Tensor, target: Tensor; reduction: Str = "mean") [Functional, CastSingle]
        => input.l1_loss(target, reduction.parse()?);
    /// `huber_loss` over `beta`.
    smooth_l1_loss(input: Tensor, target: Tensor; reduction: Str = "mean", beta: f64 = 1.0) [Functional, CastSingle]
        => input.huber_loss(target, beta, 1.0, reduction.parse()?);
    /// Half the squared error up to `delta`, and linear from there.
    huber_loss(input: Tensor, target: Tensor, reduction: Str = "mean", delta: f64 = 1.0) [Functional, CastSingle] => {
        ensure!(delta > 0.0, Runtime, "expected a positive delta, got {delta}");
        input.huber_loss(target, delta, delta, reduction.parse()?)
    };
    /// The cross-entropy of probabilities against binary targets.
    binary_cross_entropy(input: Tensor, target: Tensor, weight: Option<Tensor> = None; reduction: Str = "mean")
        [Functional, CastSingle] => input.binary_cross_entropy(target, weight, reduction.parse()?);
    /// `binary_cross_entropy` of the sigmoid, without its underflow.
    binary_cross_entropy_with_logits(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None;
        reduction: Str = "mean", pos_weight: Option<Tensor> = None
    ) [Functional, CastSingle]
        => input.binary_cross_entropy_with_logits(target, weight, pos_weight, reduction.parse()?);
    /// The divergence of log-probabilities from `target`. The reduction "batchmean" divides the sum by the batch size.
    kl_div(input: Tensor, target: Tensor; reduction: Str = "mean", log_target: bool = False) [Functional, CastSingle]
        => match reduction {
        "batchmean"
        => input.kl_div(target, log_target, Reduction::Sum)?.div(input.sizes().first().map_or(1, |&len| len)),
        _ => input.kl_div(target, log_target, reduction.parse()?),
    };
    /// The negative log-likelihood of `target` under normal distributions about `input`.
    gaussian_nll_loss(
        input: Tensor, target: Tensor, var: Operand, full: bool = False, eps: f64 = 1e-6, reduction: Str = "mean"
    ) [Functional, CastSingle] => {
        let constant = || input.to_dtype(input.dtype().or_float())?.fill_value(var);
        let variance = var.tensor().map_or_else(constant, |variance| Ok(variance.clone()))?;
        input.gaussian_nll_loss(target, &variance, full, eps, reduction.parse()?)
    };
    /// 1 less the cosine where `target` is 1, and its excess over `margin` where `target` is -1.
    cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0; reduction: Str = "mean")
        [Functional, CastSingle] => input1.cosine_embedding_loss(input2, target, margin, reduction.parse()?);
    /// `input` where `target` is 1, and its shortfall from `margin` where `target` is -1.
    hinge_embedding_loss(input: Tensor, target: Tensor, margin: f64 = 1.0; reduction: Str = "mean")
        [Functional, CastSingle]
        => input.hinge_embedding_loss(target, margin, reduction.parse()?);
    /// The logistic loss against targets of 1 and -1.
    soft_margin_loss(input: Tensor, target: Tensor; reduction: Str = "mean") [Functional, CastSingle]
        => input.soft_margin_loss(target, reduction.parse()?);
    /// The mean over the classes of `binary_cross_entropy_with_logits`.
    multilabel_soft_margin_loss(input: Tensor, target: Tensor, weight: Option<Tensor> = None; reduction: Str = "mean")
        [Functional, CastSingle] => input.multilabel_soft_margin_loss(target, weight, reduction.parse()?);
    /// The hinge loss of each label's score against each other class's. A row's labels end at its first -1.
    multilabel_margin_loss(input: Tensor, target: Tensor; reduction: Str = "mean") [Functional, CastSingle]
        => input.multilabel_margin_loss(target, reduction.parse()?);
    /// The hinge loss of the target's score against each other class's.
    multi_margin_loss(
        input: Tensor, target: Tensor, p: i64 = 1, margin: f64 = 1.0, weight: Option<Tensor> = None;
        reduction: Str = "mean"
    ) [Functional, CastSingle] => input.multi_margin_loss(target, p, margin, weight, reduction.parse()?);
    /// By how much `negative` fails to be `margin` further from `anchor` than `positive` is.
    triplet_margin_loss(
        anchor: Tensor, positive: Tensor, negative: Tensor, margin: f64 = 1.0, p: f64 = 2, eps: f64 = 1e-6,
        swap: bool = False; reduction: Str = "mean"
    ) [Functional, CastSingle]
        => anchor.triplet_margin_loss([positive, negative], margin, [p, eps], swap, reduction.parse()?);
}
