//! Sizes, strides and offsets, and the proof that they stay inside a buffer.

mod shape;
#[cfg(test)]
mod tests;
mod views;

use std::ops::Range;

pub(crate) use shape::{DimSet, broadcast_into, infer_sizes, with_inferred_sizes, wrap_dim, wrap_index};
pub use shape::{MAX_DIMS, Shape, broadcast_shapes, checked_sizes};
use smallvec::{SmallVec, smallvec};

use crate::error::Result;

/// One entry per dimension, on the stack up to rank 5.
pub type Dims<T = usize> = SmallVec<[T; INLINE_DIMS]>;
/// One more would make a snapshot too large to be moved without a call.
const INLINE_DIMS: usize = 5;

/// Builds in registers what `SmallVec` would with a call to `memcpy`, which stalls the moves that follow it.
#[inline(always)]
pub(crate) fn dims_from_fn<T: Copy + Default>(len: usize, entry: impl Fn(usize) -> T) -> Dims<T> {
    if len > INLINE_DIMS {
        return (0..len).map(entry).collect();
    }
    let at = |dim: usize| if dim < len { entry(dim) } else { T::default() };
    Dims::from_buf_and_len([at(0), at(1), at(2), at(3), at(4)], len)
}

#[inline(always)]
pub(crate) fn dims_of<T: Copy + Default>(entries: &[T]) -> Dims<T> {
    dims_from_fn(entries.len(), |dim| entries[dim])
}

/// The order of a new tensor's dimensions in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryFormat {
    Contiguous,
    /// That of the tensor it is made from.
    Preserve,
    ChannelsLast,
    ChannelsLast3d,
}

/// How a tensor stores its elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    #[default]
    Strided,
    SparseCoo,
    SparseCsr,
    Mkldnn,
    SparseCsc,
}

impl Layout {
    /// Every layout, at the index of its discriminant.
    pub const ALL: [Layout; 5] =
        [Layout::Strided, Layout::SparseCoo, Layout::SparseCsr, Layout::Mkldnn, Layout::SparseCsc];

    pub fn name(self) -> &'static str {
        ["strided", "sparse_coo", "sparse_csr", "_mkldnn", "sparse_csc"][self as usize]
    }
}

impl MemoryFormat {
    /// The dimensions from the fastest to the slowest.
    fn order(self, ndim: usize) -> Result<Dims> {
        let rank = match self {
            MemoryFormat::Contiguous => return Ok((0..ndim).rev().collect()),
            MemoryFormat::Preserve => bail!(Runtime, "expected a definite memory format, got preserve_format"),
            MemoryFormat::ChannelsLast => 4,
            MemoryFormat::ChannelsLast3d => 5,
        };
        ensure!(ndim == rank, Runtime, "expected {rank} dimensions for this memory format, got {ndim}");
        Ok([1].into_iter().chain((2..rank).rev()).chain([0]).collect())
    }
}

/// Where each element of a tensor lies in its storage, counted in elements.
///
/// A tensor's strides are never negative; a kernel's view of one may be. The product of the non-zero sizes always
/// fits an `isize`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Geometry {
    pub(crate) sizes: Dims,
    pub(crate) strides: Dims<isize>,
    pub(crate) offset: usize,
}

impl Clone for Geometry {
    #[inline(always)]
    fn clone(&self) -> Geometry {
        if self.sizes.spilled() || self.strides.spilled() {
            return self.clone_spilled();
        }
        // SAFETY: inline vectors of integers own nothing, so a copy of their bytes is a clone.
        unsafe { std::ptr::read(self) }
    }
}

impl Geometry {
    #[cold]
    fn clone_spilled(&self) -> Geometry {
        Geometry { sizes: self.sizes.clone(), strides: self.strides.clone(), offset: self.offset }
    }

    pub fn new(sizes: &[usize], strides: &[isize], offset: usize) -> Result<Geometry> {
        shape::check_shape(sizes)?;
        let (ndim, count) = (sizes.len(), strides.len());
        ensure!(ndim == count, Runtime, "expected a stride for each of {ndim} sizes, got {count}");
        Ok(Geometry { sizes: Dims::from_slice(sizes), strides: Dims::from_slice(strides), offset })
    }

    #[inline(always)]
    pub fn contiguous(sizes: &[usize]) -> Result<Geometry> {
        shape::check_shape(sizes)?;
        let stride = |dim: usize| sizes[dim + 1..].iter().fold(1, |step, &size| step * size.max(1) as isize);
        Ok(Geometry { sizes: dims_of(sizes), strides: dims_from_fn(sizes.len(), stride), offset: 0 })
    }

    /// Becomes `contiguous(sizes)` where it lies, for a valid shape with some elements.
    #[inline(always)]
    pub(crate) fn set_contiguous(&mut self, sizes: &[usize]) {
        if self.ndim() != sizes.len() {
            self.sizes.resize(sizes.len(), 0);
            self.strides.resize(sizes.len(), 0);
        }
        let mut step = 1;
        for ((own, stride), &size) in self.sizes.iter_mut().zip(&mut self.strides).zip(sizes).rev() {
            (*own, *stride, step) = (size, step, step * size as isize);
        }
        self.offset = 0;
    }

    /// A layout with no gaps, whose dimensions run from the fastest to the slowest in `order`.
    #[inline]
    pub(crate) fn packed(sizes: &[usize], order: impl IntoIterator<Item = usize>) -> Result<Geometry> {
        shape::check_shape(sizes)?;
        let mut strides: Dims<isize> = smallvec![0; sizes.len()];
        let mut step = 1;
        for dim in order {
            strides[dim] = step;
            step *= sizes[dim].max(1) as isize;
        }
        Ok(Geometry { sizes: Dims::from_slice(sizes), strides, offset: 0 })
    }

    /// A packed layout in `format`, or else a contiguous one.
    #[inline]
    pub(crate) fn in_format(sizes: &[usize], format: Option<MemoryFormat>) -> Result<Geometry> {
        format.map_or_else(|| Geometry::contiguous(sizes), |format| Geometry::packed(sizes, format.order(sizes.len())?))
    }

    /// A packed layout of the same shape.
    pub(crate) fn packed_as(&self, format: MemoryFormat) -> Result<Geometry> {
        match format {
            MemoryFormat::Preserve if self.is_dense() => Ok(Geometry { offset: 0, ..self.clone() }),
            MemoryFormat::Preserve => Geometry::packed(&self.sizes, stride_order(&self.sizes, &[&self.strides])),
            _ => Geometry::packed(&self.sizes, format.order(self.ndim())?),
        }
    }

    #[inline]
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn ndim(&self) -> usize {
        self.sizes.len()
    }

    #[inline]
    pub fn numel(&self) -> usize {
        self.sizes.iter().product()
    }

    pub(crate) fn shape(&self) -> Shape<'_> {
        Shape(&self.sizes)
    }

    #[inline]
    fn is_packed(&self, order: impl IntoIterator<Item = usize>) -> bool {
        let (sizes, strides) = (self.sizes(), self.strides());
        let mut step = 1;
        order.into_iter().all(|dim| {
            let fits = sizes[dim] == 1 || strides[dim] == step;
            step *= sizes[dim] as isize;
            fits
        }) || sizes.contains(&0)
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_packed((0..self.ndim()).rev())
    }

    pub fn has_format(&self, format: MemoryFormat) -> bool {
        match format {
            MemoryFormat::Contiguous | MemoryFormat::Preserve => self.is_contiguous(),
            // Wording the error of another rank would cost more than most calls do.
            MemoryFormat::ChannelsLast if self.ndim() != 4 => false,
            MemoryFormat::ChannelsLast3d if self.ndim() != 5 => false,
            _ => format.order(self.ndim()).is_ok_and(|order| self.is_packed(order)),
        }
    }

    fn dims_by_stride(&self) -> Dims {
        let mut dims: Dims = (0..self.ndim()).filter(|&dim| self.sizes[dim] > 1).collect();
        dims.sort_unstable_by_key(|&dim| self.strides[dim].unsigned_abs());
        dims
    }

    /// Whether the elements fill a block of memory, in some order, with no gap or repeat.
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || self.is_packed(self.dims_by_stride())
    }

    /// Whether a zero stride makes several elements share one address.
    #[inline]
    pub(crate) fn is_expanded(&self) -> bool {
        self.sizes.iter().zip(&self.strides).any(|(&size, &stride)| size > 1 && stride == 0) && self.numel() > 0
    }

    /// False only if every element provably has an address of its own.
    pub(crate) fn may_overlap_itself(&self) -> bool {
        let mut reach = 0;
        !self.is_contiguous()
            && self.dims_by_stride().into_iter().any(|dim| {
                let stride = self.strides[dim].unsigned_abs();
                let collides = stride <= reach;
                reach = reach.saturating_add(stride.saturating_mul(self.sizes[dim] - 1));
                collides
            })
    }

    /// The range of storage that holds every element; `None` if it starts below zero or overflows.
    #[inline]
    pub fn span(&self) -> Option<Range<usize>> {
        if self.sizes.contains(&0) {
            return Some(0..0);
        }
        let mut first = isize::try_from(self.offset).ok()?;
        let mut last = first;
        for (&size, &stride) in self.sizes.iter().zip(&self.strides) {
            let end = if stride < 0 { &mut first } else { &mut last };
            *end = end.checked_add(stride.checked_mul(size as isize - 1)?)?;
        }
        Some(usize::try_from(first).ok()?..last as usize + 1)
    }

    /// The bytes of storage needed, from its start.
    #[inline]
    pub(crate) fn bytes_needed(&self, element_size: usize) -> Result<usize> {
        let bytes = self.span().and_then(|span| span.end.checked_mul(element_size));
        bytes.ok_or_else(|| error!(Runtime, "expected a tensor that fits the address space, got {self}"))
    }

    /// The bounds proof behind all raw access.
    #[inline]
    pub(crate) fn check_within(&self, element_size: usize, available: usize) -> Result<()> {
        let needed = self.bytes_needed(element_size)?;
        ensure!(needed <= available, Runtime, "expected {needed} bytes of storage for {self}, got {available}");
        Ok(())
    }
}

impl std::fmt::Display for Geometry {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "shape {} with strides {:?} at offset {}", self.shape(), self.strides(), self.offset)
    }
}

/// Orders dimensions from the fastest to the slowest. The first operand that tells two apart decides; a zero stride
/// tells nothing, and in doubt the order is row-major.
pub(crate) fn stride_order(sizes: &[usize], operands: &[&[isize]]) -> Dims {
    let is_slower = |a: usize, b: usize| {
        operands.iter().find_map(|strides| match (strides[a].unsigned_abs(), strides[b].unsigned_abs()) {
            (0, _) | (_, 0) => None,
            (of_a, of_b) if of_a == of_b => (sizes[a] > sizes[b]).then_some(true),
            (of_a, of_b) => Some(of_a > of_b),
        })
    };
    let mut order: Dims = (0..sizes.len()).rev().collect();
    // An insertion sort, because the comparison is not a total order.
    for next in 1..order.len() {
        let mut moving = next;
        for earlier in (0..next).rev() {
            match is_slower(order[earlier], order[moving]) {
                Some(true) => {
                    order.swap(earlier, moving);
                    moving = earlier;
                }
                Some(false) => break,
                None => {}
            }
        }
    }
    order
}
