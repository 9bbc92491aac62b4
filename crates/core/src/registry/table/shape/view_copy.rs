//! The views, as contiguous copies.

use crate::registry::table::prelude::*;
use crate::registry::table::shape::view::as_strided;

fn copies(views: Vec<Tensor>) -> Result<Vec<Tensor>> {
    views.iter().map(Tensor::packed_copy).collect()
}

ops! {
    /// A contiguous copy.
    alias_copy(input: Tensor) [Function, Out, OutExact] => input.packed_copy();
    /// A contiguous copy, with no history.
    detach_copy(input: Tensor) [Function, Out, OutExact] => input.detach().packed_copy();
    /// `as_strided`, as a copy.
    as_strided_copy(input: Tensor, size: Ints, stride: Ints, storage_offset: Option<i64> = None)
        [Function, Out, OutExact] => as_strided(input, size, stride, storage_offset)?.packed_copy();
    /// `diagonal`, as a copy.
    diagonal_copy(input: Tensor, offset: i64 = 0, dim1: i64 = 0, dim2: i64 = 1) [Function, Out, OutExact]
        => input.diagonal(offset, dim1, dim2)?.packed_copy();
    /// `Tensor.expand`, as a copy.
    expand_copy(input: Tensor, size: Ints; _implicit: bool = False) [Function, Out, OutExact]
        => input.expand(size)?.packed_copy();
    /// `permute`, as a copy.
    permute_copy(input: Tensor, dims: Ints) [Function, Out, OutExact] => input.permute(dims)?.packed_copy();
    /// `select`, as a copy.
    select_copy(input: Tensor, dim: i64, index: i64) [Function, Out, OutExact]
        => input.select(dim, index)?.packed_copy();
    /// A Python slice along `dim`, as a copy.
    slice_copy(input: Tensor, dim: i64 = 0, start: Option<i64> = None, end: Option<i64> = None, step: i64 = 1)
        [Function, Out, OutExact] => input.slice(dim, start, end, step)?.packed_copy();
    /// A copy without the dimensions of size 1.
    squeeze_copy(input: Tensor) [Function, Out, OutExact] => input.squeeze(None)?.packed_copy();
    /// A copy without those of the dimensions whose size is 1.
    squeeze_copy(input: Tensor, dim: Ints) [Function, Out, OutExact] => input.squeeze(Some(dim))?.packed_copy();
    /// `t`, as a copy.
    t_copy(input: Tensor) [Function, Out, OutExact] => input.t()?.packed_copy();
    /// `transpose`, as a copy.
    transpose_copy(input: Tensor, dim0: i64, dim1: i64) [Function, Out, OutExact]
        => input.transpose(dim0, dim1)?.packed_copy();
    /// `Tensor.unfold`, as a copy.
    unfold_copy(input: Tensor, dimension: i64, size: i64, step: i64) [Function, Out, OutExact]
        => input.unfold(dimension, size, step)?.packed_copy();
    /// `unsqueeze`, as a copy.
    unsqueeze_copy(input: Tensor, dim: i64) [Function, Out, OutExact] => input.unsqueeze(dim)?.packed_copy();
    /// A copy under another shape, in which one size may be -1.
    view_copy(input: Tensor, size: Ints) [Function, Out, OutExact] => input.packed_copy()?.view(size);
    /// A copy of the bytes, as another dtype.
    view_copy(input: Tensor, dtype: DType) [Function, Out] => input.packed_copy()?.view_dtype(dtype);
    /// `view_as_real`, as a copy.
    view_as_real_copy(input: Tensor) [Function, Out] => input.packed_copy()?.view_as_real();
    /// `view_as_complex`, as a copy.
    view_as_complex_copy(input: Tensor) [Function, Out] => input.packed_copy()?.view_as_complex();
    /// `split`, as copies.
    split_copy(input: Tensor, split_size: i64, dim: i64 = 0) -> [_] [Function, Out]
        => copies(input.split(split_size, dim)?);
    /// `split_with_sizes`, as copies.
    split_with_sizes_copy(input: Tensor, split_sizes: Ints, dim: i64 = 0) -> [_] [Function, Out]
        => copies(input.split_with_sizes(split_sizes, dim)?);
    /// `unbind`, as copies.
    unbind_copy(input: Tensor, dim: i64 = 0) -> [_] [Function, Out] => {
        // Slices that share every cache line are first put apart in one pass.
        let is_interleaved = input.numel() >= 1 << 16 && input.size(dim)? > 4 && input.stride(dim)?.abs() <= 2;
        copies(if is_interleaved { input.movedim(&[dim], &[0])?.contiguous()?.unbind(0)? } else { input.unbind(dim)? })
    };
}
