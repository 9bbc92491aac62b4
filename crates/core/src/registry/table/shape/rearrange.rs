//! Copies whose elements are repeated, reordered or masked by position.

use crate::registry::table::prelude::*;

fn flip_existing(input: &Tensor, dim: usize) -> Result<Tensor> {
    ensure!(input.ndim() > dim, Runtime, "expected at least {} dimensions, got {}", dim + 1, input.ndim());
    input.flip(&[dim as i64])
}

ops! {
    /// Repeats the whole tensor along each dimension.
    repeat(input: Tensor, repeats: Spread<Ints>) [Method] => input.repeat(repeats);
    /// Like `repeat`, but missing leading counts are 1.
    tile(input: Tensor, dims: Spread<Ints>) [Function, Method] => input.tile(dims);
    /// Reverses the order along `dims`.
    flip(input: Tensor, dims: Spread<Dims>) [Function, Method, NamesKeep] => input.flip(dims);
    /// Reverses the order along dimension 1.
    fliplr(input: Tensor) [Function, Method] => flip_existing(input, 1);
    /// Reverses the order along dimension 0.
    flipud(input: Tensor) [Function, Method] => flip_existing(input, 0);
    /// Shifts elements along `dims`, or along the flattened tensor, and wraps them around.
    roll(input: Tensor, shifts: Ints, dims: Dims = []) [Function, Method, ImageFormat, NamesKeep]
        => input.roll(shifts, dims);
    /// Turns by `k` quarters, from the first of `dims` towards the second.
    rot90(input: Tensor, k: i64 = 1, dims: Ints = [0, 1]) [Function, Method] => input.rot90(k, dims);
    /// Zeros what lies above a diagonal.
    tril(input: Tensor, diagonal: i64 = 0) [Function, Method, Out, OutExact, InPlace, Contiguous, NamesKeep]
        into out => input.triangle(false, diagonal, out);
    /// Zeros what lies below a diagonal.
    triu(input: Tensor, diagonal: i64 = 0) [Function, Method, Out, OutExact, InPlace, Contiguous, NamesKeep]
        into out => input.triangle(true, diagonal, out);
    /// A matrix with a vector on a diagonal, or a copy of a matrix's diagonal.
    diag(input: Tensor, diagonal: i64 = 0) [Function, Method, Out] => input.diag(diagonal);
    /// Matrices with the last dimension's values on a diagonal.
    diag_embed(input: Tensor, offset: i64 = 0, dim1: i64 = -2, dim2: i64 = -1) [Function, Method]
        => input.diag_embed(offset, dim1, dim2);
    /// A contiguous copy of what `narrow` shows.
    narrow_copy(input: Tensor, dim: i64, start: i64, length: i64) [Function, Method, Out, OutExact, NamesKeep]
        => input.narrow(dim, start, length)?.packed_copy();
    /// A copy in which `src` replaces what `as_strided` would show.
    as_strided_scatter(input: Tensor, src: Tensor, size: Ints, stride: Ints, storage_offset: Option<i64> = None)
        [Function, Method] => {
        ensure!(size.len() == stride.len(), Runtime, "expected a stride for each of {size:?}, got {stride:?}");
        let strides: Vec<isize> = stride.iter().map(|&stride| stride as isize).collect();
        let offset = storage_offset.map(|offset| checked_sizes(&[offset])).transpose()?.map(|offset| offset[0]);
        input.with_strided_part(src, &checked_sizes(size)?, &strides, offset)
    };
    /// A copy in which `src` replaces a slice.
    slice_scatter(input: Tensor, src: Tensor, dim: i64 = 0, start: Option<i64> = None, end: Option<i64> =
        None, step: i64 = 1)
        [Function, Method, Out] => input.with_part(src, move |whole| whole.slice(dim, start, end, step));
    /// A copy in which `src` replaces one position along `dim`.
    select_scatter(input: Tensor, src: Tensor, dim: i64, index: i64) [Function, Method]
        => input.with_part(src, move |whole| whole.select(dim, index));
    /// A copy in which `src` replaces a diagonal.
    diagonal_scatter(input: Tensor, src: Tensor, offset: i64 = 0, dim1: i64 = 0, dim2: i64 = 1) [Function, Method]
        => input.with_part(src, move |whole| whole.diagonal(offset, dim1, dim2));
    /// Trades channels for a greater height and width.
    pixel_shuffle(input: Tensor, upscale_factor: i64) [Function, Functional, ImageFormat]
        => input.pixel_shuffle(upscale_factor);
    /// Trades height and width for more channels.
    pixel_unshuffle(input: Tensor, downscale_factor: i64) [Function, Functional, ImageFormat]
        => input.pixel_unshuffle(downscale_factor);
    /// Interleaves the channels of `groups` groups.
    channel_shuffle | native_channel_shuffle(input: Tensor, groups: i64) [Function, Functional, ImageFormat]
        => input.channel_shuffle(groups);
    /// A matrix with all the elements on a diagonal.
    diagflat(input: Tensor, offset: i64 = 0) [Function, Method] => input.flat()?.diag(offset);
}
