//! A tensor as TH sees it, and TH's rules for resizing one.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MAX_DIMS};
use crate::record::is_grad_enabled;
use crate::storage::{Device, Storage};
use crate::tensor::{Data, Tensor};

/// A snapshot to work on, so that a tensor changes only once everything has been checked. With no dimensions it is
/// empty; no size is 0.
#[derive(Clone)]
pub struct Header {
    pub storage: Storage,
    pub dtype: DType,
    pub geometry: Geometry,
}

/// The sizes before the first that is 0 or less.
pub fn kept(sizes: &[i64]) -> &[i64] {
    &sizes[..sizes.iter().position(|&size| size <= 0).unwrap_or(sizes.len())]
}

pub fn required(sizes: Option<Vec<i64>>) -> Result<Vec<i64>> {
    sizes.ok_or_else(|| error!(Runtime, "expected sizes, got NULL"))
}

impl Tensor {
    /// Autograd and names cannot follow what TH does.
    #[inline]
    pub(super) fn check_plain_for_th(&self) -> Result<()> {
        let recorded = self.requires_grad() && is_grad_enabled();
        ensure!(!recorded, Runtime, "expected a tensor that does not require grad, got one that does; use no_grad()");
        Ok(())
    }

    pub(super) fn check_reshapeable_by_th(&self) -> Result<()> {
        ensure!(!self.has_names(), Runtime, "expected a tensor without names, got a named one; use rename(None)");
        self.check_plain_for_th()
    }
}

impl Header {
    pub fn of(tensor: &Tensor) -> Header {
        let Data { storage, mut geometry, dtype, .. } = tensor.data();
        if geometry.numel() == 0 {
            geometry = Geometry { offset: geometry.offset, ..Geometry::default() };
        } else if geometry.ndim() == 0 {
            geometry.insert(0, 1, 1);
        }
        Header { storage, dtype, geometry }
    }

    pub fn new(dtype: DType) -> Result<Header> {
        Ok(Header { storage: Storage::new(0, Device::Cpu)?, dtype, geometry: Geometry::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.geometry.ndim() == 0
    }

    pub fn numel(&self) -> usize {
        if self.is_empty() { 0 } else { self.geometry.numel() }
    }

    pub fn sizes(&self) -> Dims<i64> {
        self.geometry.sizes().iter().map(|&size| size as i64).collect()
    }

    pub fn strides(&self) -> Dims<i64> {
        self.geometry.strides().iter().map(|&stride| stride as i64).collect()
    }

    pub fn dim(&self, dim: i64) -> Result<usize> {
        let ndim = self.geometry.ndim();
        ensure!((0..ndim as i64).contains(&dim), Index, "expected one of the tensor's {ndim} dimensions, got {dim}");
        Ok(dim as usize)
    }

    /// A stride that is negative or absent is open: it stays if nothing else changes, and is otherwise row-major.
    pub fn resized(mut self, sizes: &[i64], strides: Option<&[i64]>) -> Result<Header> {
        let (count, given) = (sizes.len(), strides.map_or(sizes.len(), <[_]>::len));
        ensure!(count == given, Runtime, "expected a stride for each of {count} sizes, got {given}");
        let sizes = kept(sizes);
        ensure!(sizes.len() <= MAX_DIMS, Runtime, "expected at most {MAX_DIMS} dimensions, got {}", sizes.len());
        let fixed = |dim: usize| strides.map(|strides| strides[dim] as isize).filter(|&stride| stride >= 0);
        let agrees = |dim: usize| fixed(dim).is_none_or(|stride| stride == self.geometry.strides[dim]);
        if *self.sizes() == *sizes && (0..sizes.len()).all(agrees) {
            return Ok(self);
        }
        let (mut chosen, mut next) = (Dims::from_elem(0, sizes.len()), 1isize);
        for dim in (0..sizes.len()).rev() {
            chosen[dim] = fixed(dim).unwrap_or(next);
            next = chosen[dim].saturating_mul(sizes[dim] as isize);
        }
        let sizes: Dims = sizes.iter().map(|&size| size as usize).collect();
        self.geometry = Geometry::new(&sizes, &chosen, self.geometry.offset)?;
        Ok(self)
    }

    /// No storage means a fresh one, and no sizes mean empty.
    pub fn with_storage(
        mut self,
        storage: Option<&Storage>,
        offset: i64,
        sizes: Option<&[i64]>,
        strides: Option<&[i64]>,
    ) -> Result<Header> {
        ensure!(offset >= 0, Runtime, "expected a non-negative storage offset, got {offset}");
        ensure!(sizes.is_some() || strides.is_none(), Runtime, "expected sizes to go with the strides, got NULL");
        self.storage = storage.cloned().map_or_else(|| Storage::new(0, self.storage.device()), Ok)?;
        self.geometry.offset = offset as usize;
        self.resized(sizes.unwrap_or_default(), strides)
    }

    /// How the engine writes this: an empty tensor has shape `[0]`.
    fn modern_geometry(&self) -> Result<Geometry> {
        if self.is_empty() { Geometry::new(&[0], &[1], self.geometry.offset) } else { Ok(self.geometry.clone()) }
    }

    /// Makes the storage long enough.
    pub fn grown(self) -> Result<Header> {
        self.storage.grow_to(self.modern_geometry()?.bytes_needed(self.dtype.size())?)?;
        Ok(self)
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        let geometry = self.modern_geometry()?;
        let Header { storage, dtype, .. } = self.grown()?;
        Tensor::from_storage(storage, dtype, geometry)
    }

    /// Checks that `tensor` may become this.
    pub fn check_fits(&self, tensor: &Tensor) -> Result<()> {
        tensor.check_reshapeable_by_th()?;
        tensor.device().check_same(self.storage.device())
    }

    /// Makes `tensor` show this, growing the storage if need be.
    pub fn assign_to(self, tensor: &Tensor) -> Result<()> {
        self.check_fits(tensor)?;
        let old = tensor.data();
        let stays = old.storage.id() == self.storage.id();
        let private_version = old.private_version.filter(|_| stays);
        tensor.repoint(Data { geometry: self.modern_geometry()?, storage: self.storage, private_version, ..old })
    }
}

/// Changes a tensor in place, starting from what `source` shows or else from its own header.
pub fn update(tensor: &Tensor, source: Option<&Tensor>, change: impl FnOnce(Header) -> Result<Header>) -> Result<()> {
    change(Header::of(source.unwrap_or(tensor)))?.assign_to(tensor)
}

pub fn resize(tensor: &Tensor, sizes: &[i64], strides: Option<&[i64]>) -> Result<()> {
    update(tensor, None, |header| header.resized(sizes, strides))
}
