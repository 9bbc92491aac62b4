//! Losses that compare two tensors.

use crate::ops::Reduction;
use crate::registry::table::prelude::*;

/// The older arguments `size_average` and `reduce` override `reduction`.
pub(super) fn chosen(size_average: Option<bool>, reduce: Option<bool>, reduction: &str) -> &str {
    match (size_average, reduce) {
        (None, None) => reduction,
        (_, Some(false)) => "none",
        (Some(false), _) => "sum",
        _ => "mean",
    }
}

fn weighted(losses: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let (wanted, sizes) = (losses.sizes(), weight.sizes());
    ensure!(wanted == sizes, Value, "expected a weight of shape {wanted:?}, got {sizes:?}");
    losses.mul(weight)
}

/// Reduces weighted losses, whose mean is over the sum of the weights.
fn weighted_mean(losses: &Tensor, weight: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let losses = weighted(losses, weight)?;
    match reduction {
        Reduction::Mean => losses.upcast()?.sum_all()?.div(&weight.upcast()?.sum_all()?)?.to_dtype(losses.dtype()),
        _ => reduction.apply(losses),
    }
}

ops! {
    /// The squared error.
    mse_loss(
        input: Tensor, target: Tensor, size_average: Option<bool> = None, reduce: Option<bool> = None,
        reduction: Str = "mean", weight: Option<Tensor> = None
    ) [Functional, CastSingle] => {
        let reduction = chosen(size_average, reduce, reduction).parse()?;
        match weight {
            None => input.mse_loss(target, reduction),
            Some(weight) => weighted_mean(&input.mse_loss(target, Reduction::None)?, weight, reduction),
        }
    };
    /// ATen's schema takes the mean by default, and PyTorch's function of the same name does not.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 1)
        [Function, Hidden, CastSingle] => input1.margin_ranking_loss(input2, target, margin, reduction.try_into()?);
    /// `max(0, margin - target * (input1 - input2))`. `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 0)
        [Function, CastSingle] => input1.margin_ranking_loss(input2, target, margin, reduction.try_into()?);
    /// `max(0, margin - target * (input1 - input2))`.
    margin_ranking_loss(
        input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, size_average: Option<bool> = None,
        reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input1.margin_ranking_loss(input2, target, margin, chosen(size_average, reduce, reduction).parse()?);
    /// The negative log-likelihood of Poisson counts. `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: f64, reduction: i64)
        [Function, CastSingle]
        => input.poisson_nll_loss(target, log_input, full, eps, reduction.try_into()?);
    /// The negative log-likelihood of Poisson counts. `full` adds Stirling's approximation of `log(target!)`.
    poisson_nll_loss(
        input: Tensor, target: Tensor, log_input: bool = True, full: bool = False, size_average: Option<bool> = None,
        eps: f64 = 1e-8, reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.poisson_nll_loss(target, log_input, full, eps, chosen(size_average, reduce, reduction).parse()?);
    /// The absolute error.
    l1_loss(
        input: Tensor, target: Tensor, size_average: Option<bool> = None, reduce: Option<bool> = None,
        reduction: Str = "mean", weight: Option<Tensor> = None
    ) [Functional, CastSingle] => {
        let reduction = chosen(size_average, reduce, reduction).parse()?;
        match weight {
            None => input.l1_loss(target, reduction),
            Some(weight) => weighted_mean(&input.l1_loss(target, Reduction::None)?, weight, reduction),
        }
    };
    /// `huber_loss` over `beta`.
    smooth_l1_loss(
        input: Tensor, target: Tensor, size_average: Option<bool> = None, reduce: Option<bool> = None,
        reduction: Str = "mean", beta: f64 = 1.0
    ) [Functional, CastSingle]
        => input.smooth_l1_loss(target, beta, chosen(size_average, reduce, reduction).parse()?);
    /// Half the squared error up to `delta`, and linear from there.
    huber_loss(input: Tensor, target: Tensor, reduction: Str = "mean", delta: f64 = 1.0, weight: Option<Tensor> = None)
        [Functional, CastSingle] => {
        ensure!(delta > 0.0, Runtime, "expected a positive delta, got {delta}");
        let (reduction, losses) = (reduction.parse()?, |reduction| input.huber_loss(target, delta, reduction));
        match weight {
            None => losses(reduction),
            Some(weight) => Reduction::apply(reduction, weighted(&losses(Reduction::None)?, weight)?),
        }
    };
    /// The cross-entropy of probabilities against binary targets.
    binary_cross_entropy(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None, size_average: Option<bool> = None,
        reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.binary_cross_entropy(target, weight, chosen(size_average, reduce, reduction).parse()?);
    /// `binary_cross_entropy` of the sigmoid, without its underflow.
    binary_cross_entropy_with_logits(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None, size_average: Option<bool> = None,
        reduce: Option<bool> = None, reduction: Str = "mean", pos_weight: Option<Tensor> = None
    ) [Functional, CastSingle]
        => input.binary_cross_entropy_with_logits(target, weight, pos_weight,
            chosen(size_average, reduce, reduction).parse()?);
    /// The divergence of log-probabilities from `target`. The reduction "batchmean" divides the sum by the batch size.
    kl_div(
        input: Tensor, target: Tensor, size_average: Option<bool> = None, reduce: Option<bool> = None,
        reduction: Str = "mean", log_target: bool = False
    ) [Functional, CastSingle] => match chosen(size_average, reduce, reduction) {
        "batchmean" => {
            input.kl_div(target, log_target, Reduction::Sum)?.div(input.sizes().first().map_or(1, |&len| len))
        }
        reduction => input.kl_div(target, log_target, reduction.parse()?),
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
    cosine_embedding_loss(
        input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0, size_average: Option<bool> = None,
        reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input1.cosine_embedding_loss(input2, target, margin, chosen(size_average, reduce, reduction).parse()?);
    /// `input` where `target` is 1, and its shortfall from `margin` where `target` is -1.
    hinge_embedding_loss(
        input: Tensor, target: Tensor, margin: f64 = 1.0, size_average: Option<bool> = None,
        reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.hinge_embedding_loss(target, margin, chosen(size_average, reduce, reduction).parse()?);
    /// The logistic loss against targets of 1 and -1.
    soft_margin_loss(
        input: Tensor, target: Tensor, size_average: Option<bool> = None, reduce: Option<bool> = None,
        reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.soft_margin_loss(target, chosen(size_average, reduce, reduction).parse()?);
    /// The mean over the classes of `binary_cross_entropy_with_logits`.
    multilabel_soft_margin_loss(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None, size_average: Option<bool> = None,
        reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.multilabel_soft_margin_loss(target, weight, chosen(size_average, reduce, reduction).parse()?);
    /// The hinge loss of each label's score against each other class's. A row's labels end at its first -1.
    multilabel_margin_loss(
        input: Tensor, target: Tensor, size_average: Option<bool> = None, reduce: Option<bool> = None,
        reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.multilabel_margin_loss(target, chosen(size_average, reduce, reduction).parse()?);
    /// The hinge loss of the target's score against each other class's.
    multi_margin_loss(
        input: Tensor, target: Tensor, p: i64 = 1, margin: f64 = 1.0, weight: Option<Tensor> = None,
        size_average: Option<bool> = None, reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => input.multi_margin_loss(target, p, margin, weight, chosen(size_average, reduce, reduction).parse()?);
    /// By how much `negative` fails to be `margin` further from `anchor` than `positive` is.
    triplet_margin_loss(
        anchor: Tensor, positive: Tensor, negative: Tensor, margin: f64 = 1.0, p: f64 = 2, eps: f64 = 1e-6,
        swap: bool = False, size_average: Option<bool> = None, reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle]
        => anchor.triplet_margin_loss([positive, negative], margin, [p, eps], swap,
            chosen(size_average, reduce, reduction).parse()?);
    /// That of `nn.functional`, where `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    binary_cross_entropy_with_logits(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None, pos_weight: Option<Tensor> = None,
        reduction: i64 = 0
    ) [Function, CastSingle]
        => input.binary_cross_entropy_with_logits(target, weight, pos_weight, reduction.try_into()?);
    /// That of `nn.functional`, where `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    kl_div(input: Tensor, target: Tensor, reduction: i64 = 0; log_target: bool = False) [Function, CastSingle]
        => input.kl_div(target, log_target, reduction.try_into()?);
    /// That of `nn.functional`, where `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: f64 = 0.0, reduction: i64 = 0)
        [Function, CastSingle] => input1.cosine_embedding_loss(input2, target, margin, reduction.try_into()?);
    /// That of `nn.functional`, where `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    hinge_embedding_loss(input: Tensor, target: Tensor, margin: f64 = 1.0, reduction: i64 = 0) [Function, CastSingle]
        => input.hinge_embedding_loss(target, margin, reduction.try_into()?);
    /// That of `nn.functional`, where `reduction` is 0 for none, 1 for the mean or 2 for the sum.
    triplet_margin_loss(
        anchor: Tensor, positive: Tensor, negative: Tensor, margin: f64 = 1.0, p: f64 = 2, eps: f64 = 1e-6,
        swap: bool = False, reduction: i64 = 0
    ) [Function, CastSingle]
        => anchor.triplet_margin_loss([positive, negative], margin, [p, eps], swap, reduction.try_into()?);
}
