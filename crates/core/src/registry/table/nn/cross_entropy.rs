//! Losses over classes.

use crate::ops::Classes;
use crate::registry::table::nn::loss::chosen;
use crate::registry::table::prelude::*;

ops! {
    /// The negative log-probability of each target class.
    nll_loss(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None, size_average: Option<bool> = None,
        ignore_index: i64 = -100, reduce: Option<bool> = None, reduction: Str = "mean"
    ) [Functional, CastSingle, Contiguous]
        => input.nll_loss(target, Classes { weight, ignore_index, smoothing: 0.0 },
            chosen(size_average, reduce, reduction).parse()?);
    /// The cross-entropy of scores against class indices or class probabilities.
    cross_entropy(
        input: Tensor, target: Tensor, weight: Option<Tensor> = None, size_average: Option<bool> = None,
        ignore_index: i64 = -100, reduce: Option<bool> = None, reduction: Str = "mean", label_smoothing: f64 = 0.0
    ) [Functional, CastSingle, Contiguous]
        => input.cross_entropy(target, Classes { weight, ignore_index, smoothing: label_smoothing },
            chosen(size_average, reduce, reduction).parse()?);
    /// Rows with a 1 at each class index. With `num_classes` -1, the greatest index decides their length.
    one_hot(input: Tensor, num_classes: i64 = -1) [Functional] => input.one_hot(num_classes);
}
