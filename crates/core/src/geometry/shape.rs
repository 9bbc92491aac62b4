//! Checks of the shapes, dimensions and indices that users give.

use std::fmt;
use std::mem::MaybeUninit;

use super::{Dims, dims_from_fn, dims_of};
use crate::error::Result;

/// The most dimensions that a tensor may have.
pub const MAX_DIMS: usize = 64;

/// Prints sizes in error messages.
pub struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

#[inline]
fn check_rank(ndim: usize) -> Result<()> {
    ensure!(ndim <= MAX_DIMS, Runtime, "expected at most {MAX_DIMS} dimensions, got {ndim}");
    Ok(())
}

#[inline]
pub(super) fn check_shape(sizes: &[usize]) -> Result<()> {
    check_rank(sizes.len())?;
    let count = sizes.iter().try_fold(1isize, |count, &size| count.checked_mul(size.max(1).try_into().ok()?));
    ensure!(count.is_some(), Runtime, "expected a shape of fewer than 2^63 elements, got {}", Shape(sizes));
    Ok(())
}

/// Converts signed sizes, refusing negative ones.
#[inline]
pub fn checked_sizes(sizes: &[i64]) -> Result<Dims> {
    check_rank(sizes.len())?;
    ensure!(sizes.iter().all(|&size| size >= 0), Runtime, "expected non-negative sizes, got {sizes:?}");
    Ok(dims_from_fn(sizes.len(), |dim| sizes[dim] as usize))
}

/// The shape of `numel` elements that `sizes` describes, where one size may be -1.
#[inline(always)]
pub fn infer_sizes(sizes: &[i64], numel: usize) -> Result<Dims> {
    with_inferred_sizes(sizes, numel, |inferred| Ok(dims_of(inferred)))
}

/// Lends [`infer_sizes`] to `body`, since moving sizes that were just written stalls the processor.
#[inline(always)]
pub(crate) fn with_inferred_sizes<T>(
    sizes: &[i64],
    numel: usize,
    body: impl FnOnce(&[usize]) -> Result<T>,
) -> Result<T> {
    check_rank(sizes.len())?;
    let free = sizes.iter().position(|&size| size == -1);
    let valid = sizes.iter().enumerate().all(|(dim, &size)| size >= 0 || Some(dim) == free);
    ensure!(valid, Runtime, "expected non-negative sizes and at most one -1, got {sizes:?}");
    let mut room = [const { MaybeUninit::uninit() }; MAX_DIMS];
    room.iter_mut().zip(sizes).for_each(|(slot, size)| _ = slot.write(size.unsigned_abs() as usize));
    // SAFETY: the rank has been checked, so these have just been written.
    let inferred = unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast::<usize>(), sizes.len()) };
    check_shape(inferred)?;
    let known: usize = inferred.iter().product();
    match free {
        Some(_) if known == 0 && numel == 0 => bail!(Runtime, "expected no -1 beside a size of 0, got {sizes:?}"),
        Some(dim) if known > 0 && numel.is_multiple_of(known) => inferred[dim] = numel / known,
        None if known == numel => {}
        _ => bail!(Runtime, "expected a shape of {numel} elements, got {sizes:?}"),
    }
    body(inferred)
}

/// Widens `shape` so that `other` broadcasts to it.
pub fn broadcast_into(shape: &mut Dims, other: &[usize]) -> Result<()> {
    let clash = shape.iter().rev().zip(other.iter().rev()).any(|(&a, &b)| a != b && a != 1 && b != 1);
    ensure!(!clash, Runtime, "expected shapes that broadcast together, got {} and {}", Shape(shape), Shape(other));
    shape.insert_from_slice(0, &other[..other.len().saturating_sub(shape.len())]);
    for (size, &other) in shape.iter_mut().rev().zip(other.iter().rev()).filter(|(size, _)| **size == 1) {
        *size = other;
    }
    Ok(())
}

/// The shape that all of `shapes` broadcast to.
pub fn broadcast_shapes<S: AsRef<[usize]>>(shapes: impl IntoIterator<Item = S>) -> Result<Dims> {
    let mut common = Dims::new();
    shapes.into_iter().try_for_each(|shape| broadcast_into(&mut common, shape.as_ref()))?;
    Ok(common)
}

/// Resolves a dimension that may count from the end. A 0-dim tensor accepts 0 and -1.
#[inline]
pub fn wrap_dim(dim: i64, ndim: usize) -> Result<usize> {
    let count = ndim.max(1) as i64;
    ensure!((-count..count).contains(&dim), Index, "expected a dimension from {} to {}, got {dim}", -count, count - 1);
    Ok(if dim < 0 { dim + count } else { dim } as usize)
}

/// Resolves an index that may count from the end.
#[inline]
pub fn wrap_index(index: i64, size: usize, dim: usize) -> Result<usize> {
    let size = size as i64;
    ensure!((-size..size).contains(&index), Index, "index {index} is out of bounds for dimension {dim} of size {size}");
    Ok(if index < 0 { index + size } else { index } as usize)
}

/// A set of a tensor's dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DimSet(u64);

impl DimSet {
    pub fn new(dims: &[i64], ndim: usize) -> Result<DimSet> {
        dims.iter().try_fold(DimSet(0), |set, &dim| {
            let dim = wrap_dim(dim, ndim)?;
            ensure!(!set.contains(dim), Runtime, "expected each dimension at most once, got {dims:?}");
            Ok(set.with(dim))
        })
    }

    /// As reductions read their `dim` argument: none means all.
    pub fn or_all(dims: &[i64], ndim: usize) -> Result<DimSet> {
        if dims.is_empty() { Ok(DimSet(u64::MAX)) } else { DimSet::new(dims, ndim) }
    }

    #[inline]
    pub fn contains(self, dim: usize) -> bool {
        self.0 >> dim & 1 == 1
    }

    pub fn with(self, dim: usize) -> DimSet {
        DimSet(self.0 | 1 << dim)
    }
}

impl FromIterator<usize> for DimSet {
    fn from_iter<I: IntoIterator<Item = usize>>(dims: I) -> DimSet {
        dims.into_iter().fold(DimSet(0), DimSet::with)
    }
}
