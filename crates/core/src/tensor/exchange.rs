//! Getting values and memory into and out of tensors.

use super::{Data, Tensor, check_plain};
use crate::backend::small::{read_scalars, write_scalars};
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::{Geometry, Shape};
use crate::storage::{Device, ExportGuard, Storage, check_room};
use crate::strided::Snapshot;

/// A tensor's memory, lent to another library for as long as the guard lives.
pub struct Export {
    /// The address of the first element.
    pub ptr: *mut u8,
    pub device: Device,
    pub geometry: Geometry,
    pub dtype: DType,
    pub writable: bool,
    pub guard: ExportGuard,
}

impl Tensor {
    /// A host tensor of `values`, in row-major order.
    pub fn from_slice<T: Element>(values: &[T], sizes: &[usize]) -> Result<Tensor> {
        Tensor::from_scalars(values.iter().map(|value| value.to_scalar()), sizes, T::DTYPE)
    }

    /// A host tensor of `values` cast to `dtype`, in row-major order.
    pub fn from_scalars(
        values: impl ExactSizeIterator<Item = Scalar>,
        sizes: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        let (wanted, count) = (sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size)), values.len());
        ensure!(wanted == count, Runtime, "expected {wanted} values for shape {}, got {count}", Shape(sizes));
        let (result, to) = Tensor::fresh(sizes, dtype)?;
        // SAFETY: the result has this many elements.
        unsafe { write_scalars(to, dtype, values.take(wanted)) };
        Ok(result)
    }

    /// A tensor over `storage`. Negative strides are followed by copying.
    pub fn from_storage(storage: Storage, dtype: DType, geometry: Geometry) -> Result<Tensor> {
        let memory = Snapshot::new(storage.buffer(), geometry.clone(), dtype)?;
        if geometry.strides().iter().any(|&stride| stride < 0) {
            let copy = memory.new_empty(memory.sizes(), dtype)?;
            return copy.assign(&memory).map(|()| Tensor::from_snapshot(copy));
        }
        storage.note_dtype(dtype);
        Ok(Tensor::new(Data { storage, geometry, dtype, conj: false, private_version: None, repr: None }, None))
    }

    /// The elements in row-major order.
    pub fn scalars(&self) -> Result<impl ExactSizeIterator<Item = Scalar> + use<>> {
        Ok(read_scalars(self.snapshot()?.on_host()?))
    }

    /// The elements in row-major order, cast to `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        check_room(self.numel(), size_of::<T>())?;
        Ok(self.scalars()?.map(T::from_scalar).collect())
    }

    /// The value of a tensor with one element.
    pub fn item(&self) -> Result<Scalar> {
        let numel = self.numel();
        let value = if numel == 1 { self.scalars()?.next() } else { None };
        value.ok_or_else(|| error!(Runtime, "expected a tensor with one element, got {numel} elements"))
    }

    /// The address of the first element, or null if there is none.
    pub fn data_ptr(&self) -> Result<*mut u8> {
        let (memory, _) = self.raw_snapshot()?;
        memory.buffer().check_unbatched()?;
        memory.buffer().expose()?;
        Ok(if memory.numel() == 0 || memory.device() == Device::Meta {
            std::ptr::null_mut()
        } else {
            memory.ptr_on_any_device()
        })
    }

    /// Lends memory that the host can read.
    pub fn export(&self) -> Result<Export> {
        let export = self.export_from_any_device();
        let device = export.as_ref().map_or_else(|_| self.device(), |export| export.device);
        ensure!(device == Device::Cpu, Type, "expected a tensor on the cpu, got one on {device}; call cpu() first");
        export
    }

    pub fn export_from_any_device(&self) -> Result<Export> {
        let (memory, conj) = self.raw_snapshot()?;
        memory.buffer().check_unbatched()?;
        check_plain(conj)?;
        ensure!(memory.device() != Device::Meta, Type, "expected a tensor with memory, got one on the meta device");
        self.storage().note_unversioned_write();
        let (ptr, device) = (memory.ptr_on_any_device(), memory.device());
        let (buffer, geometry, dtype) = memory.into_parts();
        Ok(Export { ptr, device, geometry, dtype, writable: buffer.is_writable(), guard: ExportGuard::new(buffer)? })
    }
}
