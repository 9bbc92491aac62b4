//! Sequences of unequal length.

use crate::ops::{Reducer, flatten_dense_tensors, pad_sequence, unflatten_dense_tensors};
use crate::registry::table::prelude::*;

fn reducer(name: &str) -> Result<Reducer> {
    match name {
        "max" => Ok(Reducer::Max),
        "min" => Ok(Reducer::Min),
        _ => {
            name.parse().map_err(|_| error!(Runtime, "expected reduce to be sum, mean, prod, max or min, got {name:?}"))
        }
    }
}

ops! {
    /// Reduces consecutive runs of `lengths` rows along `axis` by "sum", "mean", "prod", "max" or "min".
    segment_reduce(
        data: Tensor, reduce: Str; lengths: Option<Tensor> = None, indices: Option<Tensor> = None, axis: i64 = 0,
        r#unsafe: bool = False, initial: Option<Scalar> = None
    ) [Function] => {
        ensure!(indices.is_none(), Runtime, "expected lengths to give the segments, got indices");
        data.segment_reduce(reducer(reduce)?, lengths, axis, !r#unsafe, initial)
    };
    /// The gradient of the data of `segment_reduce`.
    _segment_reduce_backward(
        grad: Tensor, output: Tensor, data: Tensor, reduce: Str; lengths: Option<Tensor> = None, axis: i64 = 0
    ) [Function, Hidden] => data.segment_reduce_backward(grad, output, reducer(reduce)?, lengths, axis);
    /// Stacks sequences whose first dimensions differ, filling the rest with `padding_value`.
    pad_sequence(sequences: Tensors, batch_first: bool = False, padding_value: f64 = 0.0, padding_side: Str = "right")
        [Function, Hidden] => {
        let is_side = ["left", "right"].contains(&padding_side);
        ensure!(is_side, Runtime, "expected padding_side to be \"left\" or \"right\", got {padding_side:?}");
        pad_sequence(sequences, batch_first, padding_value, padding_side == "left")
    };
    /// The elements of all the tensors as one vector.
    flatten_dense_tensors(tensors: Tensors) [Function, Hidden] => flatten_dense_tensors(tensors);
    /// Consecutive views of `flat`, shaped like `tensors`.
    unflatten_dense_tensors(flat: Tensor, tensors: Tensors) -> [_] [Function, Hidden]
        => unflatten_dense_tensors(flat, tensors);
}
