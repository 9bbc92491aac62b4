//! Sums, products, extrema and logical reductions.

use crate::registry::table::prelude::*;

/// No list of dimensions, like an empty one, means all.
pub(crate) fn listed(dims: Option<&[i64]>) -> &[i64] {
    dims.unwrap_or(&[])
}

fn extremes(input: &Tensor, dim: Option<i64>, keepdim: bool) -> Result<[Tensor; 2]> {
    if dim.is_none() && !keepdim || input.ndim() == 1 && matches!(dim, None | Some(0 | -1)) {
        let [least, greatest] = input.bounds()?;
        let sizes = vec![1; usize::from(keepdim)];
        return Ok([least.reshaped(&sizes)?, greatest.reshaped(&sizes)?]);
    }
    Ok([input.amin(dim.as_slice(), keepdim)?, input.amax(dim.as_slice(), keepdim)?])
}

/// An empty list of dimensions reduces none here.
fn logical(
    input: &Tensor,
    reduce: fn(&Tensor, &[i64], bool) -> Result<Tensor>,
    dims: Option<&[i64]>,
    keepdim: bool,
) -> Result<Tensor> {
    if dims == Some(&[]) { reduce(&input.unsqueeze(0)?, &[0], false) } else { reduce(input, listed(dims), keepdim) }
}

ops! {
    /// The sum of all elements. Integers sum as int64.
    sum(input: Tensor; dtype: Option<DType> = None) [Function, Method, CastSingleOnGpus, NamesReduce]
        => input.sum(&[], false, dtype);
    /// The sum over `dim`.
    sum(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, CastSingleOnGpus, NamesReduce] => input.sum(listed(dim), keepdim, dtype);
    /// The sum of all elements but NaN.
    nansum(input: Tensor; dtype: Option<DType> = None) [Function, Method, NamesReduce]
        => input.nansum(&[], false, dtype);
    /// The sum over `dim`, leaving out NaN.
    nansum(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, NamesReduce] => input.nansum(listed(dim), keepdim, dtype);
    /// Sums away what broadcasting from `size` would add.
    sum_to_size(input: Tensor, size: Spread<Ints>) [Method]
        => if size.is_empty() { input.sum(&[], false, None) } else { input.sum_to(&checked_sizes(size)?) };
    /// The sum of a matrix's diagonal.
    trace(input: Tensor) [Function, Method, CastSingle]
        => input.check_rank("the input", 2).and_then(|()| input.diagonal(0, 0, 1)?.sum_all());
    /// The product of all elements.
    prod(input: Tensor; dtype: Option<DType> = None) [Function, Method, CastSingle, NamesReduce]
        => input.prod(&[], false, dtype);
    /// The product over `dim`.
    prod(input: Tensor, dim: Dim, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, CastSingle, NamesReduce]
        => input.prod(&[dim], keepdim, dtype);
    /// The greatest element over `dim`, or NaN. Ties share the gradient.
    amax(input: Tensor, dim: Option<Dims> = [], keepdim: bool = False) [Function, Method, Out, OutExact, NamesReduce]
        => input.amax(listed(dim), keepdim);
    /// The least element over `dim`, or NaN. Ties share the gradient.
    amin(input: Tensor, dim: Option<Dims> = [], keepdim: bool = False) [Function, Method, Out, OutExact, NamesReduce]
        => input.amin(listed(dim), keepdim);
    /// The least and the greatest element.
    aminmax(input: Tensor; dim: Option<Dim> = None, keepdim: bool = False) -> (min, max)
        [Function, Method, Out, NamesReduce]
        => extremes(input, dim, keepdim);
    /// The least and the greatest element, as a plain tuple.
    _aminmax(input: Tensor, dim: Option<i64> = None, keepdim: bool = False) -> (_, _) [Function, NamesReduce]
        => extremes(input, dim, keepdim);
    /// Whether every element over `dim` is non-zero.
    all(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False) [Function, Method, Out, NamesReduce]
        => logical(input, Tensor::all, dim, keepdim);
    /// Whether some element over `dim` is non-zero.
    any(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False) [Function, Method, Out, NamesReduce]
        => logical(input, Tensor::any, dim, keepdim);
    /// How many elements over `dim` are non-zero.
    count_nonzero(input: Tensor, dim: Option<Dims> = None) [Function, Method, NamesReduce]
        => input.count_nonzero(listed(dim), false);
}
