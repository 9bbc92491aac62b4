//! Views.

use crate::geometry::{DimSet, wrap_dim};
use crate::registry::table::create::copy::geometry;
use crate::registry::table::prelude::*;
use crate::tensor::names::Name;

fn reversed(input: &Tensor) -> Result<Tensor> {
    input.permuted((0..input.ndim()).rev().collect())
}

fn flatten(input: &Tensor, first: i64, last: i64, name: Name) -> Result<Tensor> {
    let (result, mut names) = (input.flatten(first, last)?, input.names());
    names.resize(names.len().max(1), None);
    names.splice(wrap_dim(first, input.ndim())?..=wrap_dim(last, input.ndim())?, [name]);
    result.reshaped(&result.sizes())?.named(Some(&names))
}

fn unflatten(input: &Tensor, dim: i64, parts: &[(Name, i64)]) -> Result<Tensor> {
    let (part_names, sizes): (Vec<Name>, Vec<i64>) = parts.iter().cloned().unzip();
    let (result, dim, mut names) = (input.unflatten(dim, &sizes)?, wrap_dim(dim, input.ndim())?, input.names());
    names.splice(dim..=dim, part_names);
    result.named(Some(&names))
}

pub(super) fn as_strided(input: &Tensor, size: &[i64], stride: &[i64], offset: Option<i64>) -> Result<Tensor> {
    ensure!(size.len() == stride.len(), Runtime, "expected a stride for each of {size:?}, got {stride:?}");
    let layout = geometry(size, stride, offset.unwrap_or(input.geometry().offset() as i64))?;
    input.strided(layout.sizes(), layout.strides(), layout.offset())
}

ops! {
    /// The same memory under another shape, in which one size may be -1.
    view(input: Tensor, size: Spread<Ints>) [Method] into out => out.relayout(input.view(size)?);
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
    squeeze(input: Tensor) [Function, Method, InPlace, NamesSqueeze, Reshapes]
        into out => out.relayout(input.squeeze(None)?);
    /// Drops a dimension if its size is 1.
    squeeze(input: Tensor, dim: Dim) [Function, Method, InPlace, NamesSqueeze, Reshapes]
        into out => out.relayout(input.squeeze(Some(&[dim]))?);
    /// Drops those of the dimensions whose size is 1.
    squeeze(input: Tensor, dim: Spread<Ints>) [Function, Method, InPlace, NamesSqueeze, Reshapes]
        into out => out.relayout(input.squeeze(Some(dim))?);
    /// Inserts a dimension of size 1.
    unsqueeze(input: Tensor, dim: i64) [Function, Method, InPlace, Reshapes]
        into out => out.relayout(input.unsqueeze(dim)?);
    /// Repeats dimensions of size 1 without copying. A size of -1 keeps the old one.
    expand(input: Tensor, size: Spread<Ints>) [Method, NamesKeep] => input.expand(size);
    /// Expands to the shape of `other`.
    expand_as(input: Tensor, other: Tensor) [Method, NamesKeep] => input.broadcast_to(&other.sizes());
    /// Expands to `size`.
    broadcast_to(input: Tensor, size: Spread<Ints>) [Function, Method, NamesKeep] => input.expand(size);
    /// Swaps two dimensions.
    transpose | swapdims(input: Tensor, dim0: Dim, dim1: Dim) [Function, Method, InPlace, NamesPermute, Reshapes]
        into out => out.relayout(input.transpose(dim0, dim1)?);
    /// Swaps two dimensions.
    swapaxes(input: Tensor, axis0: Dim, axis1: Dim) [Function, Method, InPlace, NamesPermute, Reshapes]
        into out => out.relayout(input.transpose(axis0, axis1)?);
    /// Transposes a matrix.
    t(input: Tensor) [Function, Method, InPlace, NamesPermute, Reshapes] into out => out.relayout(input.t()?);
    /// The dimensions in reverse order.
    T(input: Tensor) [Property, NamesPermute] => reversed(input);
    /// The conjugate transpose of a matrix.
    H(input: Tensor) [Property, NamesPermute] => input.t()?.conj();
    /// The transpose of each matrix in a batch.
    mT(input: Tensor) [Property, NamesPermute] => input.mt();
    /// The conjugate transpose of each matrix in a batch.
    mH(input: Tensor) [Property, NamesPermute] => input.adjoint();
    /// The conjugate transpose of each matrix in a batch.
    adjoint(input: Tensor) [Function, Method, NamesPermute] => input.adjoint();
    /// Reorders the dimensions.
    permute(input: Tensor, dims: Spread<Dims>) [Function, Method, NamesPermute] => input.permute(dims);
    /// Moves some dimensions, and keeps the others in order.
    movedim | moveaxis(input: Tensor, source: IntList, destination: IntList) [Function, Method, NamesPermute]
        => input.movedim(source, destination);
    /// Moves one dimension, and keeps the others in order.
    movedim | moveaxis(input: Tensor, source: Dim, destination: Dim) [Function, Method, NamesPermute]
        => input.movedim(&[source], &[destination]);
    /// One position along `dim`, without that dimension.
    select(input: Tensor, dim: Dim, index: i64) [Function, Method, NamesReduce] => input.select(dim, index);
    /// `length` positions along `dim`.
    narrow(input: Tensor, dim: Dim, start: i64, length: i64) [Function, Method, NamesKeep]
        => input.narrow(dim, start, length);
    /// `length` positions along `dim`, from a start that a 0-dim tensor holds.
    narrow(input: Tensor, dim: i64, start: Tensor, length: i64) [Function, Method, NamesKeep] => {
        let is_integer = start.ndim() == 0 && start.dtype().is_integer();
        ensure!(is_integer, Runtime, "expected a 0-dim integer tensor as the start, got {start:?}");
        input.narrow(dim, start.item_for(input)?.map_or(0, crate::Element::from_scalar), length)
    };
    /// A Python slice along `dim`.
    slice(input: Tensor, dim: i64 = 0, start: Option<i64> = None, end: Option<i64> = None, step: i64 = 1)
        [Method, Hidden, NamesKeep] => input.slice(dim, start, end, step);
    /// Replaces two dimensions with a diagonal, which goes last.
    diagonal(input: Tensor, offset: i64 = 0, dim1: Dim = 0, dim2: Dim = 1) [Function, Method, NamesDiagonal]
        => input.diagonal(offset, dim1, dim2);
    /// Sliding windows along a dimension; the position within a window goes last.
    unfold(input: Tensor, dimension: i64, size: i64, step: i64) [Method] => input.unfold(dimension, size, step);
    /// Any part of the storage.
    as_strided(input: Tensor, size: Ints, stride: Ints, storage_offset: Option<i64> = None)
        [Function, Method, InPlace, Reshapes]
        into out => out.relayout(as_strided(input, size, stride, storage_offset)?);
    /// The view like `src` of the storage that `input`, a slice of it, shows a part of.
    slice_inverse(
        input: Tensor, src: Tensor, _dim: i64 = 0, _start: Option<i64> = None, _end: Option<i64> = None, _step: i64 = 1
    ) [Function, Method] => {
        let layout = src.geometry();
        input.strided(layout.sizes(), layout.strides(), layout.offset())
    };
    /// The conjugate, as a view.
    conj(input: Tensor) [Function, Method, NamesKeep] => input.conj();
    /// The real part.
    real(input: Tensor) [Function, Property, NamesKeep] => input.real();
    /// The imaginary part. That of a conjugate view is a read-only copy.
    imag(input: Tensor) [Function, Property, NamesKeep] => input.imag();
    /// The real and imaginary parts, side by side in a new last dimension.
    view_as_real(input: Tensor) [Function] => input.view_as_real();
    /// Complex numbers from the pairs in the last dimension.
    view_as_complex(input: Tensor) [Function] => input.view_as_complex();
    /// Joins a range of dimensions into one called `out_dim`.
    flatten(input: Tensor, start_dim: Dim, end_dim: Dim, out_dim: Str) [Function, Method, NamesOwn]
        => flatten(input, start_dim, end_dim, Some(out_dim.into()));
    /// Joins neighbouring dimensions into one called `out_dim`.
    flatten(input: Tensor, dims: Dims, out_dim: Str) [Function, Method, NamesOwn] => {
        let are_neighbours = !dims.is_empty() && dims.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        ensure!(are_neighbours, Runtime, "expected neighbouring dimensions in order, got those at {dims:?}");
        flatten(input, dims[0], dims[dims.len() - 1], Some(out_dim.into()))
    };
    /// Replaces two dimensions with a diagonal called `outdim`, which goes last.
    diagonal(input: Tensor; outdim: Str, dim1: Dim, dim2: Dim, offset: i64 = 0) [Function, Method, NamesOwn] => {
        let (diagonal, taken) = (input.diagonal(offset, dim1, dim2)?, DimSet::new(&[dim1, dim2], input.ndim())?);
        let kept = input.names().into_iter().enumerate().filter(|(dim, _)| !taken.contains(*dim));
        diagonal.named(Some(&kept.map(|(_, name)| name).chain([Some(outdim.into())]).collect::<Vec<_>>()))
    };
    /// Splits one dimension into several, each given as a name and a size.
    unflatten(input: Tensor, dim: Dim, sizes: NamedSizes) [Function, Method, NamesOwn] => unflatten(input, dim, sizes);
    /// A view of a diagonal of each matrix.
    linalg_diagonal(A: Tensor; offset: i64 = 0, dim1: i64 = -2, dim2: i64 = -1) [Function]
        => A.diagonal(offset, dim1, dim2);
}
