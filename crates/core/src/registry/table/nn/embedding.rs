//! Looking up rows of a table.

use crate::ops::{Bags, Embedding, Reducer};
use crate::registry::table::prelude::*;

fn embedding(padding: Option<i64>, max_norm: Option<f64>, order: f64, by_frequency: bool, sparse: bool) -> Embedding {
    Embedding {
        padding,
        max_norm: max_norm.map(|limit| [limit, order]),
        scale_by_frequency: by_frequency,
        sparse: sparse.then_some(|indices, values, sizes| Tensor::sparse_coo(indices, values, Some(sizes), false)),
    }
}

ops! {
    /// The rows of `weight` that `input` lists. `max_norm` scales them down in `weight` itself.
    embedding(
        input: Tensor, weight: Tensor, padding_idx: Option<i64> = None, max_norm: Option<f64> = None,
        norm_type: f64 = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False
    ) [Functional] => embedding(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse).look_up(weight, input);
    /// The "sum", "mean" or "max" of each bag of rows: each row of `input`, or each run from one of `offsets`.
    embedding_bag(
        input: Tensor, weight: Tensor, offsets: Option<Tensor> = None, max_norm: Option<f64> = None, norm_type: f64 = 2,
        scale_grad_by_freq: bool = False, mode: Str = "mean", sparse: bool = False,
        per_sample_weights: Option<Tensor> = None, include_last_offset: bool = False, padding_idx: Option<i64> = None
    ) [Functional] => {
        let reducer = match mode {
            "sum" => Reducer::Sum,
            "mean" => Reducer::Mean,
            "max" => Reducer::Max,
            other => bail!(Value, "expected the mode sum, mean or max, got {other:?}"),
        };
        let is_swapped = weight.dtype() == DType::I64 && input.dtype().is_float();
        if is_swapped {
            crate::error::warn("passing the weight before the input is deprecated");
        }
        let (input, weight) = if is_swapped { (weight, input) } else { (input, weight) };
        let bags = Bags { offsets, has_last_offset: include_last_offset, reducer, weights: per_sample_weights };
        embedding(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse).merge(weight, input, bags)
    };
}
