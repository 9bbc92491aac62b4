//! Order statistics. NaN sorts last, and beats every number as an extreme.

use crate::ops::NanPolicy;
use crate::registry::table::prelude::*;

ops! {
    /// The greatest of all elements.
    max(input: Tensor) [Function, Method, Out, NamesReduce] => input.amax(&[], false);
    /// The greater of each pair.
    max(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify] => input.maximum(other);
    /// The greatest element along `dim`, and its first position.
    max(input: Tensor, dim: Dim, keepdim: bool = False) -> (values, indices) [Function, Method, Out, NamesReduce]
        => input.max_along(dim, keepdim);
    /// The least of all elements.
    min(input: Tensor) [Function, Method, Out, NamesReduce] => input.amin(&[], false);
    /// The lesser of each pair.
    min(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify] => input.minimum(other);
    /// The least element along `dim`, and its first position.
    min(input: Tensor, dim: Dim, keepdim: bool = False) -> (values, indices) [Function, Method, Out, NamesReduce]
        => input.min_along(dim, keepdim);
    /// The first position of the greatest element, along `dim` or among the flattened elements.
    argmax(input: Tensor, dim: Option<Dim> = None, keepdim: bool = False) [Function, Method, Out, NamesReduce]
        => input.argmax(dim, keepdim);
    /// The first position of the least element, along `dim` or among the flattened elements.
    argmin(input: Tensor, dim: Option<Dim> = None, keepdim: bool = False) [Function, Method, Out, NamesReduce]
        => input.argmin(dim, keepdim);
    /// The elements along `dim` in order, and their positions. The order is always stable.
    sort(input: Tensor, dim: Dim = -1, descending: bool = False; _stable: Option<bool> = None)
        -> (values, indices) [Function, Method, Out, InputOrder, NamesKeep] => input.sort(dim, descending);
    /// The positions along `dim` in the stable order of their elements.
    argsort(input: Tensor, dim: Dim = -1, descending: bool = False; _stable: bool = False)
        [Function, Method, Out, InputOrder, NamesKeep]
        => input.argsort(dim, descending);
    /// The `k` greatest or least elements along `dim`, always in order, and their positions.
    topk(input: Tensor, k: i64, dim: Dim = -1, largest: bool = True, _sorted: bool = True)
        -> (values, indices) [Function, Method, Out, NamesKeep] => input.topk(k, dim, largest);
    /// The `k`th least element along `dim`, counted from 1, and its position.
    kthvalue(input: Tensor, k: i64, dim: Dim = -1, keepdim: bool = False) -> (values, indices)
        [Function, Method, Out, NamesReduce]
        => input.kthvalue(k, dim, keepdim);
    /// The lower middle of all elements, or NaN.
    median(input: Tensor) [Function, Method, NamesReduce] => input.median(NanPolicy::Propagate);
    /// The lower middle element along `dim`, or NaN, and its position.
    median(input: Tensor, dim: Dim, keepdim: bool = False) -> (values, indices) [Function, Method, Out, NamesReduce]
        => input.median_along(NanPolicy::Propagate, dim, keepdim);
    /// The lower middle of all elements but NaN.
    nanmedian(input: Tensor) [Function, Method, NamesReduce] => input.median(NanPolicy::Omit);
    /// The lower middle element along `dim`, leaving out NaN, and its position.
    nanmedian(input: Tensor, dim: Dim, keepdim: bool = False) -> (values, indices) [Function, Method, Out, NamesReduce]
        => input.median_along(NanPolicy::Omit, dim, keepdim);
    /// The least of the most frequent values along `dim`, and a position of it.
    mode(input: Tensor, dim: Dim = -1, keepdim: bool = False) -> (values, indices) [Function, Method, Out, NamesReduce]
        => input.mode(dim, keepdim);
    /// The gradient of a reduction that picks one element along `dim`: `grad` scattered into zeros of shape `sizes`.
    value_selecting_reduction_backward(grad: Tensor, dim: i64, indices: Tensor, sizes: Ints, keepdim: bool)
        [Function, Hidden, NamesReduce] => {
        let kept = |tensor: &Tensor| if keepdim || sizes.is_empty() { Ok(tensor.clone()) }
            else { tensor.unsqueeze(dim) };
        grad.new_zeros(&checked_sizes(sizes)?)?.scatter_in_place(dim, &kept(indices)?, (&kept(grad)?).into(), false)
    };
    /// The values sorted along the first dimension.
    msort(input: Tensor) [Function, Method, Out, InputOrder, NamesKeep]
        => input.sort(0, false).map(|[values, _]| values);
}
