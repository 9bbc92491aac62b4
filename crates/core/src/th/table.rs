//! The functions, under TH's names.

use std::sync::atomic::Ordering::Relaxed;

use super::elements::{cloned, copy_to, data, description, get, set, size_description, storage_of};
use super::header::{Header, required, resize, update};
use super::pointers::{self, Returned};
use super::views::expand_together;
use super::{Arg, Function, Kind, Value, math};
use crate::dtype::{DType, Element, Scalar, f16};
use crate::error::Result;
use crate::geometry::Dims;
use crate::storage::Storage;
use crate::tensor::Tensor;

fn along(tensor: &Tensor, dim: i64, values: fn(&Header) -> Dims<i64>) -> Result<Scalar> {
    let header = Header::of(tensor);
    Ok(values(&header)[header.dim(dim)?].into())
}

fn new_on(dtype: DType, storage: Option<&Storage>, offset: i64, sizes: &[i64], strides: &[i64]) -> Result<Tensor> {
    Header::new(dtype)?.with_storage(storage, offset, Some(sizes), Some(strides))?.into_tensor()
}

fn new_sized(dtype: DType, sizes: &[i64]) -> Result<Tensor> {
    Header::new(dtype)?.resized(sizes, None)?.into_tensor()
}

fn place(tensor: &Tensor, storage: Option<&Storage>, offset: i64, sizes: &[i64], strides: &[i64]) -> Result<()> {
    update(tensor, None, |header| header.with_storage(storage, offset, Some(sizes), Some(strides)))
}

/// An array of no sizes may be null.
fn counted(sizes: Option<Vec<i64>>, count: i64) -> Result<Vec<i64>> {
    if count == 0 { Ok(Vec::new()) } else { required(sizes) }
}

functions! {
    /// TH's functions of tensors.
    TENSOR[dtype] for [u8, i8, i16, i32, i64, f16, f32, f64];

    /// The storage, which every tensor has.
    storage(t: Tensor) -> Storage => Ok((t.storage(), dtype));
    /// Where the first element lies in the storage.
    storageOffset(t: Tensor) -> Long => Ok(t.geometry().offset());
    /// The number of dimensions: 0 if empty, and 1 for a 0-dim tensor.
    nDimension(t: Tensor) -> Int => Ok(Header::of(t).geometry.ndim());
    /// The number of elements.
    nElement(t: Tensor) -> Long => Ok(t.numel());
    /// The size of one dimension.
    size(t: Tensor, dim: Int) -> Long => along(t, dim, Header::sizes);
    /// The stride of one dimension.
    stride(t: Tensor, dim: Int) -> Long => along(t, dim, Header::strides);
    /// A copy of the sizes.
    newSizeOf(t: Tensor) -> Sizes => storage_of(&Header::of(t).sizes());
    /// A copy of the strides.
    newStrideOf(t: Tensor) -> Sizes => storage_of(&Header::of(t).strides());
    /// A pointer to the element at the offset, until the storage grows.
    data(t: Tensor) -> Data => data(t);
    /// Sets bits of the flags.
    setFlag(t: Tensor, flag: Char) -> Void => Ok(_ = t.legacy_flags().fetch_or(flag as u8, Relaxed));
    /// Clears bits of the flags. Without bit 1, `retain` and `free` do nothing.
    clearFlag(t: Tensor, flag: Char) -> Void => Ok(_ = t.legacy_flags().fetch_and(!flag as u8, Relaxed));

    /// An empty tensor.
    new() -> Tensor => Header::new(dtype)?.into_tensor();
    /// A view of the same elements.
    newWithTensor(t: Tensor) -> Tensor => Header::of(t).into_tensor();
    /// A view of a storage, which grows if need be.
    newWithStorage(storage: Storage, offset: Long, sizes: Sizes, strides: Sizes) -> Tensor
        => Header::new(dtype)?.with_storage(storage, offset, sizes.as_deref(), strides.as_deref())?.into_tensor();
    /// A view of a storage, in one dimension.
    newWithStorage1d(storage: Storage, offset: Long, size0: Long, stride0: Long) -> Tensor
        => new_on(dtype, storage, offset, &[size0], &[stride0]);
    /// A view of a storage, in two dimensions.
    newWithStorage2d(storage: Storage, offset: Long, size0: Long, stride0: Long, size1: Long, stride1: Long) -> Tensor
        => new_on(dtype, storage, offset, &[size0, size1], &[stride0, stride1]);
    /// A view of a storage, in three dimensions.
    newWithStorage3d(
        storage: Storage, offset: Long, size0: Long, stride0: Long, size1: Long, stride1: Long, size2: Long,
        stride2: Long
    ) -> Tensor
        => new_on(dtype, storage, offset, &[size0, size1, size2], &[stride0, stride1, stride2]);
    /// A view of a storage, in four dimensions.
    newWithStorage4d(
        storage: Storage, offset: Long, size0: Long, stride0: Long, size1: Long, stride1: Long, size2: Long,
        stride2: Long, size3: Long, stride3: Long
    ) -> Tensor
        => new_on(dtype, storage, offset, &[size0, size1, size2, size3], &[stride0, stride1, stride2, stride3]);
    /// An uninitialised tensor.
    newWithSize(sizes: Sizes, strides: Sizes) -> Tensor
        => Header::new(dtype)?.with_storage(None, 0, sizes.as_deref(), strides.as_deref())?.into_tensor();
    /// An uninitialised tensor of one dimension.
    newWithSize1d(size0: Long) -> Tensor => new_sized(dtype, &[size0]);
    /// An uninitialised tensor of two dimensions.
    newWithSize2d(size0: Long, size1: Long) -> Tensor => new_sized(dtype, &[size0, size1]);
    /// An uninitialised tensor of three dimensions.
    newWithSize3d(size0: Long, size1: Long, size2: Long) -> Tensor => new_sized(dtype, &[size0, size1, size2]);
    /// An uninitialised tensor of four dimensions.
    newWithSize4d(size0: Long, size1: Long, size2: Long, size3: Long) -> Tensor
        => new_sized(dtype, &[size0, size1, size2, size3]);
    /// A row-major copy.
    newClone(t: Tensor) -> Tensor => cloned(t);
    /// The same tensor if it is contiguous, and otherwise a clone.
    newContiguous(t: Tensor) -> Tensor => if t.geometry().is_contiguous() { Ok(t.clone()) } else { cloned(t) };
    /// A view of one slice.
    newSelect(t: Tensor, dim: Int, index: Long) -> Tensor => Header::of(t).select(dim, index)?.into_tensor();
    /// A view of part of one dimension.
    newNarrow(t: Tensor, dim: Int, first: Long, size: Long) -> Tensor
        => Header::of(t).narrow(dim, first, size)?.into_tensor();
    /// A view with two dimensions swapped.
    newTranspose(t: Tensor, dim1: Int, dim2: Int) -> Tensor => Header::of(t).transpose(dim1, dim2)?.into_tensor();
    /// A view of sliding windows.
    newUnfold(t: Tensor, dim: Int, size: Long, step: Long) -> Tensor
        => Header::of(t).unfold(dim, size, step)?.into_tensor();
    /// A view of other sizes, one of which may be -1.
    newView(t: Tensor, sizes: Sizes) -> Tensor => Header::of(t).view(&required(sizes)?)?.into_tensor();
    /// A view that repeats dimensions of size 1.
    newExpand(t: Tensor, sizes: Sizes) -> Tensor => Header::of(t).expand(&required(sizes)?)?.into_tensor();

    /// Changes the sizes and strides, growing the storage if need be.
    resize(t: Tensor, sizes: Sizes, strides: Sizes) -> Void => resize(t, &required(sizes)?, strides.as_deref());
    /// Resizes to the sizes of `src`.
    resizeAs(t: Tensor, src: Tensor) -> Void => resize(t, &Header::of(src).sizes(), None);
    /// Resizes from C arrays.
    resizeNd(t: Tensor, count: Count, sizes: Longs, strides: Longs) -> Void
        => resize(t, &counted(sizes, count)?, strides.as_deref());
    /// Resizes to one dimension.
    resize1d(t: Tensor, size0: Long) -> Void => resize(t, &[size0], None);
    /// Resizes to two dimensions.
    resize2d(t: Tensor, size0: Long, size1: Long) -> Void => resize(t, &[size0, size1], None);
    /// Resizes to three dimensions.
    resize3d(t: Tensor, size0: Long, size1: Long, size2: Long) -> Void => resize(t, &[size0, size1, size2], None);
    /// Resizes to four dimensions.
    resize4d(t: Tensor, size0: Long, size1: Long, size2: Long, size3: Long) -> Void
        => resize(t, &[size0, size1, size2, size3], None);
    /// Resizes to five dimensions.
    resize5d(t: Tensor, size0: Long, size1: Long, size2: Long, size3: Long, size4: Long) -> Void
        => resize(t, &[size0, size1, size2, size3, size4], None);
    /// Makes `t` show what `src` does.
    set(t: Tensor, src: Tensor) -> Void => if t.is(src) { Ok(()) } else { update(t, Some(src), Ok) };
    /// Points `t` at a storage, and resizes it.
    setStorage(t: Tensor, storage: Storage, offset: Long, sizes: Sizes, strides: Sizes) -> Void
        => update(t, None, |own| own.with_storage(storage, offset, sizes.as_deref(), strides.as_deref()));
    /// Points `t` at a storage, with sizes and strides from C arrays.
    setStorageNd(t: Tensor, storage: Storage, offset: Long, count: Count, sizes: Longs, strides: Longs) -> Void
        => update(t, None, |own| own.with_storage(storage, offset, Some(&counted(sizes, count)?), strides.as_deref()));
    /// Points `t` at a storage, in one dimension.
    setStorage1d(t: Tensor, storage: Storage, offset: Long, size0: Long, stride0: Long) -> Void
        => place(t, storage, offset, &[size0], &[stride0]);
    /// Points `t` at a storage, in two dimensions.
    setStorage2d(
        t: Tensor, storage: Storage, offset: Long, size0: Long, stride0: Long, size1: Long, stride1: Long
    ) -> Void
        => place(t, storage, offset, &[size0, size1], &[stride0, stride1]);
    /// Points `t` at a storage, in three dimensions.
    setStorage3d(
        t: Tensor, storage: Storage, offset: Long, size0: Long, stride0: Long, size1: Long, stride1: Long, size2: Long,
        stride2: Long
    ) -> Void
        => place(t, storage, offset, &[size0, size1, size2], &[stride0, stride1, stride2]);
    /// Points `t` at a storage, in four dimensions.
    setStorage4d(
        t: Tensor, storage: Storage, offset: Long, size0: Long, stride0: Long, size1: Long, stride1: Long, size2: Long,
        stride2: Long, size3: Long, stride3: Long
    ) -> Void
        => place(t, storage, offset, &[size0, size1, size2, size3], &[stride0, stride1, stride2, stride3]);

    /// Makes `t` a view of one slice of `src`.
    select(t: Tensor, src: Source, dim: Int, index: Long) -> Void => update(t, src, |header| header.select(dim, index));
    /// Makes `t` a view of part of one dimension of `src`.
    narrow(t: Tensor, src: Source, dim: Int, first: Long, size: Long) -> Void
        => update(t, src, |header| header.narrow(dim, first, size));
    /// Makes `t` a view of `src` with two dimensions swapped.
    transpose(t: Tensor, src: Source, dim1: Int, dim2: Int) -> Void
        => update(t, src, |header| header.transpose(dim1, dim2));
    /// Makes `t` a view of sliding windows of `src`.
    unfold(t: Tensor, src: Source, dim: Int, size: Long, step: Long) -> Void
        => update(t, src, |header| header.unfold(dim, size, step));
    /// Makes `t` a view of `src` without dimensions of size 1.
    squeeze(t: Tensor, src: Source) -> Void => update(t, src, Header::squeeze);
    /// Makes `t` a view of `src` without one dimension, if its size is 1.
    squeeze1d(t: Tensor, src: Source, dim: Int) -> Void => update(t, src, |header| header.squeeze_one(dim));
    /// Makes `t` a view of `src` with a new dimension of size 1.
    unsqueeze1d(t: Tensor, src: Source, dim: Int) -> Void => update(t, src, |header| header.unsqueeze(dim));
    /// Makes `t` a view of `src` that repeats dimensions of size 1.
    expand(t: Tensor, src: Tensor, sizes: Sizes) -> Void
        => update(t, Some(src), |header| header.expand(&required(sizes)?));
    /// Makes each result its operand, expanded to the sizes that all broadcast to.
    expandNd(results: Tensors, operands: Tensors, count: Count) -> Void => expand_together(results, operands);

    /// Whether the elements are in row-major order with no gaps.
    isContiguous(t: Tensor) -> Int => Ok(t.geometry().is_contiguous());
    /// Whether both have the same sizes.
    isSameSizeAs(t: Tensor, src: Tensor) -> Int => Ok(Header::of(t).sizes() == Header::of(src).sizes());
    /// Whether both have the same storage, offset, sizes and strides.
    isSetTo(t: Tensor, src: Tensor) -> Int
        => Ok(t.storage().id() == src.storage().id() && Header::of(t).geometry == Header::of(src).geometry);
    /// Whether these are exactly the sizes.
    isSize(t: Tensor, sizes: Sizes) -> Int => Ok(*Header::of(t).sizes() == required(sizes)?);
    /// Such as "torch.LongTensor of size 2x3".
    desc(t: Tensor) -> Text => Ok(description(t));
    /// Such as "[2 x 3]".
    sizeDesc(t: Tensor) -> Text => Ok(size_description(t));

    /// Adds a reference to a handle. A Python object needs none.
    retain(t: Retained) -> Void => Ok(());
    /// Drops a reference from a handle. A Python object stays valid.
    free(t: Released) -> Void => Ok(());
    /// Copies the elements to `dst` in row-major order, and frees `t`.
    freeCopyTo(t: Consumed, dst: Tensor) -> Void => copy_to(t, dst);

    /// Writes an element of a tensor of one dimension.
    set1d(t: Tensor, x0: Long, value: Real) -> Void => set(t, &[x0], value);
    /// Writes an element of a tensor of two dimensions.
    set2d(t: Tensor, x0: Long, x1: Long, value: Real) -> Void => set(t, &[x0, x1], value);
    /// Writes an element of a tensor of three dimensions.
    set3d(t: Tensor, x0: Long, x1: Long, x2: Long, value: Real) -> Void => set(t, &[x0, x1, x2], value);
    /// Writes an element of a tensor of four dimensions.
    set4d(t: Tensor, x0: Long, x1: Long, x2: Long, x3: Long, value: Real) -> Void => set(t, &[x0, x1, x2, x3], value);
    /// Reads an element of a tensor of one dimension.
    get1d(t: Tensor, x0: Long) -> Real => get(t, &[x0]);
    /// Reads an element of a tensor of two dimensions.
    get2d(t: Tensor, x0: Long, x1: Long) -> Real => get(t, &[x0, x1]);
    /// Reads an element of a tensor of three dimensions.
    get3d(t: Tensor, x0: Long, x1: Long, x2: Long) -> Real => get(t, &[x0, x1, x2]);
    /// Reads an element of a tensor of four dimensions.
    get4d(t: Tensor, x0: Long, x1: Long, x2: Long, x3: Long) -> Real => get(t, &[x0, x1, x2, x3]);
}

functions! {
    /// THC's functions of values.
    MATH[dtype] for [i32];

    /// Sets every element.
    fill(state: State, t: Tensor, value: Real) -> Void => math::fill(t, value);
    /// Sets every element to 0.
    zero(state: State, t: Tensor) -> Void => math::fill(t, 0.into());
    /// Resizes, and fills with 0.
    zeros(state: State, out: Tensor, sizes: Sizes) -> Void => math::full(out, &required(sizes)?, 0);
    /// Resizes like `src`, and fills with 0.
    zerosLike(state: State, out: Tensor, src: Tensor) -> Void => math::full(out, &Header::of(src).sizes(), 0);
    /// Resizes, and fills with 1.
    ones(state: State, out: Tensor, sizes: Sizes) -> Void => math::full(out, &required(sizes)?, 1);
    /// Resizes like `src`, and fills with 1.
    onesLike(state: State, out: Tensor, src: Tensor) -> Void => math::full(out, &Header::of(src).sizes(), 1);
    /// Copies `src`, in row-major order, into other sizes.
    reshape(state: State, out: Tensor, src: Tensor, sizes: Sizes) -> Void => math::reshape(out, src, &required(sizes)?);
    /// The number of elements.
    numel(state: State, t: Tensor) -> Long => Ok(t.numel());
    /// Joins two tensors along a dimension, or -1 for the last.
    cat(state: State, out: Tensor, a: Tensor, b: Tensor, dim: Int) -> Void
        => math::cat(out, &[a.clone(), b.clone()], dim);
    /// Joins tensors along a dimension, or -1 for the last.
    catArray(state: State, out: Tensor, inputs: Tensors, count: Count, dim: Int) -> Void => math::cat(out, inputs, dim);
    /// The coordinates of the non-zero elements, one to a row.
    nonzero(state: State, out: Indices, src: Tensor) -> Void => math::nonzero(out, src);
    /// A matrix with zeros above diagonal `k`.
    tril(state: State, out: Tensor, src: Tensor, k: Long) -> Void => math::triangle(out, src, Tensor::tril, k);
    /// A matrix with zeros below diagonal `k`.
    triu(state: State, out: Tensor, src: Tensor, k: Long) -> Void => math::triangle(out, src, Tensor::triu, k);
    /// A matrix with a vector on diagonal `k`, or that diagonal of a matrix.
    diag(state: State, out: Tensor, src: Tensor, k: Long) -> Void => math::diag(out, src, k);
    /// An identity matrix, which is square unless `columns` is positive.
    eye(state: State, out: Tensor, rows: Long, columns: Long) -> Void => math::eye(out, rows, columns);
    /// The sum of a matrix's diagonal, in 64 bits.
    trace(state: State, src: Tensor) -> Long => math::trace(src);
    /// The values from `min` up to and including `max`.
    range(state: State, out: Tensor, min: Long, max: Long, step: Long) -> Void
        => math::range(out, min, max, step, true);
    /// The values from `min` up to, but not including, `max`.
    arange(state: State, out: Tensor, min: Long, max: Long, step: Long) -> Void
        => math::range(out, min, max, step, false);
}
