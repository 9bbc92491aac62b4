//! View arithmetic. Dimensions and indices arrive here already checked.
//!
//! The strides of empty and one-element dimensions are unconstrained, so products saturate; the bounds proof then
//! rejects any saturated value that an element depends on.

use smallvec::smallvec;

use super::{Dims, Geometry, INLINE_DIMS, Shape, shape::check_shape};
use crate::error::Result;

impl Geometry {
    #[inline]
    fn advance(&mut self, dim: usize, count: usize) {
        self.offset = self.offset.saturating_add_signed(self.strides[dim].saturating_mul(count as isize));
    }

    #[inline]
    pub(crate) fn remove(&mut self, dim: usize) -> (usize, isize) {
        // `SmallVec::remove` calls `memmove`, which costs more than these few moves.
        let (sizes, strides) = (&mut *self.sizes, &mut *self.strides);
        let (removed, last) = ((sizes[dim], strides[dim]), sizes.len() - 1);
        for at in dim..last {
            (sizes[at], strides[at]) = (sizes[at + 1], strides[at + 1]);
        }
        self.sizes.truncate(last);
        self.strides.truncate(last);
        removed
    }

    #[inline]
    pub(crate) fn insert(&mut self, dim: usize, size: usize, stride: isize) {
        self.sizes.insert(dim, size);
        self.strides.insert(dim, stride);
    }

    #[inline]
    pub(crate) fn select(&mut self, dim: usize, index: usize) {
        self.advance(dim, index);
        self.remove(dim);
    }

    #[inline]
    pub(crate) fn narrow(&mut self, dim: usize, start: usize, len: usize) {
        self.advance(dim, start);
        self.sizes[dim] = len;
    }

    /// A Python slice, whose bounds may count from the end and are clamped.
    #[inline(always)]
    pub(crate) fn slice(&mut self, dim: usize, start: Option<i64>, stop: Option<i64>, step: i64) -> Result<()> {
        ensure!(step > 0, Value, "expected a slice step above zero, got {step}");
        let size = self.sizes[dim] as i64;
        let clamp = |bound: i64| if bound < 0 { (bound + size).max(0) } else { bound.min(size) } as usize;
        let (start, stop) = (start.map_or(0, clamp), stop.map_or(size as usize, clamp));
        let len = stop.saturating_sub(start);
        let step_len = step as usize;
        // A division is a large part of the cost of a slice.
        let count =
            if step_len.is_power_of_two() { (len + step_len - 1) >> step.ilog2() } else { len.div_ceil(step_len) };
        self.narrow(dim, start, count);
        self.strides[dim] = self.strides[dim].checked_mul(step as isize).unwrap_or(self.strides[dim]);
        Ok(())
    }

    pub(crate) fn reverse(&mut self, dim: usize) {
        self.advance(dim, self.sizes[dim].saturating_sub(1));
        self.strides[dim] = -self.strides[dim];
    }

    pub(crate) fn transpose(&mut self, a: usize, b: usize) {
        if a != b {
            self.sizes.swap(a, b);
            self.strides.swap(a, b);
        }
    }

    /// Keeps the listed dimensions, in that order.
    pub(crate) fn pick(&mut self, dims: impl Iterator<Item = usize>) {
        let former = self.clone();
        self.sizes.clear();
        self.strides.clear();
        for dim in dims {
            self.sizes.push(former.sizes[dim]);
            self.strides.push(former.strides[dim]);
        }
    }

    pub(crate) fn unsqueeze(&mut self, dim: usize) -> Result<()> {
        let stride = self.sizes.get(dim).map_or(1, |&size| self.strides[dim].saturating_mul(size as isize));
        self.insert(dim, 1, stride);
        check_shape(&self.sizes)
    }

    /// Broadcasts to `sizes`.
    pub(crate) fn expand(&mut self, sizes: &[usize]) -> Result<()> {
        if self.sizes() == sizes {
            return Ok(());
        }
        check_shape(sizes)?;
        let fits = self.sizes.iter().rev().zip(sizes.iter().rev()).all(|(&old, &new)| old == new || old == 1);
        ensure!(
            fits && self.ndim() <= sizes.len(),
            Runtime,
            "expected a shape that broadcasts to {}, got {}",
            Shape(sizes),
            self.shape()
        );
        let added = sizes.len() - self.ndim();
        let kept = |dim: usize| dim.checked_sub(added).filter(|&old| self.sizes[old] == sizes[dim]);
        self.strides = (0..sizes.len()).map(|dim| kept(dim).map_or(0, |old| self.strides[old])).collect();
        self.sizes = Dims::from_slice(sizes);
        Ok(())
    }

    /// Replaces two dimensions with their diagonal, which goes last.
    pub(crate) fn diagonal(&mut self, offset: i64, rows: usize, columns: usize) {
        let shifted = if offset >= 0 { columns } else { rows };
        let skipped = (offset.unsigned_abs() as usize).min(self.sizes[shifted]);
        self.sizes[shifted] -= skipped;
        let len = self.sizes[rows].min(self.sizes[columns]);
        if len > 0 {
            self.advance(shifted, skipped);
        }
        let stride = self.remove(rows.max(columns)).1.saturating_add(self.remove(rows.min(columns)).1);
        self.insert(self.ndim(), len, stride);
    }

    /// Sliding windows along `dim`; the position within a window goes last.
    pub(crate) fn unfold(&mut self, dim: usize, window: usize, step: usize) -> Result<()> {
        let stride = self.strides.get(dim).copied().unwrap_or(1);
        if self.ndim() > 0 {
            self.sizes[dim] = (self.sizes[dim] - window) / step + 1;
            self.strides[dim] = stride.saturating_mul(step as isize);
        }
        self.insert(self.ndim(), window, stride);
        check_shape(&self.sizes)
    }

    /// The same elements in the same order under new sizes, if strides can express that.
    #[inline]
    pub(crate) fn reshaped(&self, sizes: &[usize]) -> Option<Geometry> {
        if self.sizes().iter().eq(sizes) {
            return Some(self.clone());
        }
        if self.is_contiguous() {
            return Some(Geometry { offset: self.offset, ..Geometry::contiguous(sizes).ok()? });
        }
        self.restrided_to(sizes)
    }

    /// Becomes [`Geometry::reshaped`] where it lies, if there is such a thing. The number of elements must be the same.
    #[inline(always)]
    pub(crate) fn try_reshape(&mut self, sizes: &[usize]) -> bool {
        if self.is_contiguous() && !sizes.contains(&0) && self.sizes().iter().ne(sizes) {
            let offset = self.offset;
            self.set_contiguous(sizes);
            self.offset = offset;
            return true;
        }
        self.reshaped(sizes).map(|reshaped| *self = reshaped).is_some()
    }

    /// The commonest [`Geometry::try_reshape`], in few passes: from a contiguous layout to positive sizes, of which
    /// one may be -1. Any other call changes nothing, and gives false.
    #[inline(always)]
    pub(crate) fn try_regroup(&mut self, sizes: &[i64]) -> bool {
        let (mut numel, mut known, mut free) = (1, 1usize, None);
        for (&size, &stride) in self.sizes.iter().zip(&self.strides).rev() {
            if stride != numel as isize {
                return false;
            }
            numel *= size;
        }
        for (dim, &size) in sizes.iter().enumerate() {
            match known.checked_mul(size as usize) {
                Some(product) if size > 0 => known = product,
                _ if size == -1 && free.is_none() => free = Some(dim),
                _ => return false,
            }
        }
        let inferred = if free.is_some() { numel / known } else { 1 };
        if numel == 0 || inferred * known != numel || sizes.len() > INLINE_DIMS {
            return false;
        }
        let mut step = 1;
        let ([mut own, mut strides], ndim) = ([[0; INLINE_DIMS]; 2], sizes.len());
        for dim in (0..INLINE_DIMS).rev() {
            let size = sizes.get(dim).map_or(1, |&size| if size < 0 { inferred } else { size as usize });
            (own[dim], strides[dim], step) = (size, step, step * size);
        }
        self.sizes = Dims::from_buf_and_len(own, ndim);
        self.strides = Dims::from_buf_and_len(strides.map(|stride| stride as isize), ndim);
        true
    }

    fn restrided_to(&self, sizes: &[usize]) -> Option<Geometry> {
        // Each run of old dimensions that steps evenly through memory must be split by whole new dimensions.
        let mut strides: Dims<isize> = smallvec![0; sizes.len()];
        let mut old = self.sizes.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1).peekable();
        let mut new = sizes.iter().zip(&mut strides).rev().peekable();
        while let Some((&size, &step)) = old.next() {
            let mut run = size;
            while let Some((size, _)) = old.next_if(|(_, stride)| step.checked_mul(run as isize) == Some(**stride)) {
                run *= size;
            }
            let mut covered = 1;
            while let Some((size, stride)) = new.next_if(|(size, _)| covered < run || **size == 1) {
                *stride = step.saturating_mul(covered as isize);
                covered *= size;
            }
            if covered != run {
                return None;
            }
        }
        Some(Geometry { sizes: Dims::from_slice(sizes), strides, offset: self.offset })
    }

    /// Counts in elements `factor` times smaller, with the parts of each old element in a new last dimension.
    pub(crate) fn split_elements(&mut self, factor: usize) -> Result<()> {
        self.offset = self.offset.saturating_mul(factor);
        self.strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(factor as isize));
        self.insert(self.ndim(), factor, 1);
        check_shape(&self.sizes)
    }

    /// The inverse of [`Geometry::split_elements`].
    pub(crate) fn join_elements(&mut self, factor: usize) -> Result<()> {
        let aligned = self.sizes.last() == Some(&factor)
            && (self.numel() == 0 || self.strides.last() == Some(&1))
            && self.offset.is_multiple_of(factor)
            && (0..self.ndim() - 1).all(|dim| self.sizes[dim] == 1 || self.strides[dim] % factor as isize == 0);
        ensure!(aligned, Runtime, "expected adjacent, aligned groups of {factor} in the last dimension, got {self}");
        self.remove(self.ndim() - 1);
        self.offset /= factor;
        self.strides.iter_mut().for_each(|stride| *stride /= factor as isize);
        Ok(())
    }
}
