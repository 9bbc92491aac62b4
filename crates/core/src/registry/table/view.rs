//! Views.

use super::convert::geometry;
use super::prelude::*;
use crate::ops::broadcast_tensors;

fn reversed(input: &Tensor) -> Result<Tensor> {
    input.permuted((0..input.ndim()).rev().collect())
}

ops! {
    /// The same memory under another shape, in which one size may be -1.
    view(input: Tensor, size: Spread<Ints>) [Method] => input.view(size);
    /// The same bytes as another dtype.
    view(input: Tensor, dtype: DType) [Method] => input.view_dtype(dtype);
    /// The same memory under the shape of `other`.
    view_as(input: Tensor, other: Tensor) [Method]
        => input.view(&other.sizes().iter().map(|&size| size as i64).collect::<Vec<_>>());
    /// The same elements under another shape: a view if the strides allow one, and otherwise a copy.
    reshape(input: Tensor, shape: Spread<Ints>) [Function, Method] => input.reshape(shape);
    /// Reshapes to the shape of `other`.
    reshape_as(input: Tensor, other: Tensor) [Method] => input.reshaped(&other.sizes());
    /// Joins a range of dimensions into one.
    flatten(input: Tensor, start_dim: Dim = 0, end_dim: Dim = -1) [Function, Method]
        => input.flatten(start_dim, end_dim);
    /// Splits one dimension into several.
    unflatten(input: Tensor, dim: Dim, sizes: Ints) [Function, Method] => input.unflatten(dim, sizes);
    /// The elements as a contiguous vector.
    ravel(input: Tensor) [Function, Method] => input.contiguous()?.flat();
    /// Drops every dimension of size 1.
    squeeze(input: Tensor) [Function, Method, InPlace] into out => out.relayout(input.squeeze(None)?);
    /// Drops a dimension if its size is 1.
    squeeze(input: Tensor, dim: Dim) [Function, Method, InPlace] into out => out.relayout(input.squeeze(Some(&[dim]))?);
    /// Drops those of the dimensions whose size is 1.
    squeeze(input: Tensor, dim: Spread<Ints>) [Function, Method, InPlace]
        into out => out.relayout(input.squeeze(Some(dim))?);
    /// Inserts a dimension of size 1.
    unsqueeze(input: Tensor, dim: i64) [Function, Method, InPlace] into out => out.relayout(input.unsqueeze(dim)?);
    /// Repeats dimensions of size 1 without copying. A size of -1 keeps the old one.
    expand(input: Tensor, size: Spread<Ints>) [Method] => input.expand(size);
    /// Expands to the shape of `other`.
    expand_as(input: Tensor, other: Tensor) [Method] => input.broadcast_to(&other.sizes());
    /// Expands to `size`.
    broadcast_to(input: Tensor, size: Spread<Ints>) [Function, Method] => input.expand(size);
    /// Expands all the tensors to one shape.
    broadcast_tensors(tensors: Spread<Tensors>) -> [_] [Function] => broadcast_tensors(tensors);

    /// Swaps two dimensions.
    transpose | swapdims(input: Tensor, dim0: Dim, dim1: Dim) [Function, Method, InPlace]
        into out => out.relayout(input.transpose(dim0, dim1)?);
    /// Swaps two dimensions.
    swapaxes(input: Tensor, axis0: Dim, axis1: Dim) [Function, Method, InPlace]
        into out => out.relayout(input.transpose(axis0, axis1)?);
    /// Transposes a matrix.
    t(input: Tensor) [Function, Method, InPlace] into out => out.relayout(input.t()?);
    /// The dimensions in reverse order.
    T(input: Tensor) [Property] => reversed(input);
    /// The conjugate transpose of a matrix.
    H(input: Tensor) [Property] => input.t()?.conj();
    /// The transpose of each matrix in a batch.
    mT(input: Tensor) [Property] => input.mt();
    /// The conjugate transpose of each matrix in a batch.
    mH(input: Tensor) [Property] => input.adjoint();
    /// The conjugate transpose of each matrix in a batch.
    adjoint(input: Tensor) [Function, Method] => input.adjoint();
    /// Reorders the dimensions.
    permute(input: Tensor, dims: Spread<Dims>) [Function, Method] => input.permute(dims);
    /// Moves some dimensions, and keeps the others in order.
    movedim | moveaxis(input: Tensor, source: IntList, destination: IntList) [Function, Method]
        => input.movedim(source, destination);
    /// Moves one dimension, and keeps the others in order.
    movedim | moveaxis(input: Tensor, source: Dim, destination: Dim) [Function, Method]
        => input.movedim(&[source], &[destination]);

    /// One position along `dim`, without that dimension.
    select(input: Tensor, dim: Dim, index: i64) [Function, Method] => input.select(dim, index);
    /// `length` positions along `dim`.
    narrow(input: Tensor, dim: Dim, start: i64, length: i64) [Function, Method] => input.narrow(dim, start, length);
    /// `length` positions along `dim`, from a start that a 0-dim tensor holds.
    narrow(input: Tensor, dim: i64, start: Tensor, length: i64) [Function, Method] => {
        let is_integer = start.ndim() == 0 && start.dtype().is_integer();
        ensure!(is_integer, Runtime, "expected a 0-dim integer tensor as the start, got {start:?}");
        input.narrow(dim, crate::Element::from_scalar(start.item()?), length)
    };
    /// A Python slice along `dim`.
    slice(input: Tensor, dim: i64 = 0, start: Option<i64> = None, end: Option<i64> = None, step: i64 = 1)
        [Method, Hidden] => input.slice(dim, start, end, step);
    /// Replaces two dimensions with a diagonal, which goes last.
    diagonal(input: Tensor, offset: i64 = 0, dim1: Dim = 0, dim2: Dim = 1) [Function, Method]
        => input.diagonal(offset, dim1, dim2);
    /// Sliding windows along a dimension; the position within a window goes last.
    unfold(input: Tensor, dimension: i64, size: i64, step: i64) [Method] => input.unfold(dimension, size, step);
    /// Any part of the storage.
    as_strided(input: Tensor, size: Ints, stride: Ints, storage_offset: Option<i64> = None) [Function, Method] => {
        ensure!(size.len() == stride.len(), Runtime, "expected a stride for each of {size:?}, got {stride:?}");
        let layout = geometry(size, stride, storage_offset.unwrap_or(input.geometry().offset() as i64))?;
        input.strided(layout.sizes(), layout.strides(), layout.offset())
    };

    /// The conjugate, as a view.
    conj(input: Tensor) [Function, Method] => input.conj();
    /// The real part.
    real(input: Tensor) [Function, Property] => input.real();
    /// The imaginary part. That of a conjugate view is a read-only copy.
    imag(input: Tensor) [Function, Property] => input.imag();
    /// The real and imaginary parts, side by side in a new last dimension.
    view_as_real(input: Tensor) [Function] => input.view_as_real();
    /// Complex numbers from the pairs in the last dimension.
    view_as_complex(input: Tensor) [Function] => input.view_as_complex();

    /// Every position along `dim`, without that dimension.
    unbind(input: Tensor, dim: Dim = 0) -> [_] [Function, Method] => input.unbind(dim);
    /// Pieces of one size along `dim`; the last may be shorter.
    split(input: Tensor, split_size: i64, dim: Dim = 0) -> [_] [Function, Method] => input.split(split_size, dim);
    /// Pieces of the given sizes along `dim`.
    split(input: Tensor, split_size: Ints, dim: Dim = 0) -> [_] [Function, Method]
        => input.split_with_sizes(split_size, dim);
    /// Pieces of one size along `dim`; the last may be shorter.
    split(tensor: Tensor, split_size_or_sections: i64, dim: Dim = 0) -> [_] [Function]
        => tensor.split(split_size_or_sections, dim);
    /// Pieces of the given sizes along `dim`.
    split(tensor: Tensor, split_size_or_sections: Ints, dim: Dim = 0) -> [_] [Function]
        => tensor.split_with_sizes(split_size_or_sections, dim);
    /// Pieces of the given sizes along `dim`.
    split_with_sizes(input: Tensor, split_sizes: Ints, dim: Dim = 0) -> [_] [Function, Method]
        => input.split_with_sizes(split_sizes, dim);
    /// Like `split`, but autograd lets the pieces be changed in place, and does not tell `input` of it.
    unsafe_split(input: Tensor, split_size: i64, dim: Dim = 0) -> [_] [Function, Method]
        => input.split(split_size, dim).map(Tensor::unlinked);
    /// Like `split_with_sizes`, but autograd lets the pieces be changed in place, and does not tell `input` of it.
    unsafe_split_with_sizes(input: Tensor, split_sizes: Ints, dim: Dim = 0) -> [_] [Function, Method]
        => input.split_with_sizes(split_sizes, dim).map(Tensor::unlinked);
    /// At most `chunks` pieces of one size; the last may be shorter.
    chunk(input: Tensor, chunks: i64, dim: Dim = 0) -> [_] [Function, Method] => input.chunk(chunks, dim);
}
