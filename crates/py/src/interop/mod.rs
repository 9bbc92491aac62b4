//! Sharing memory with other libraries, none of which is imported here.

pub mod buffer;
pub mod cuda_array;
mod dlpack;
pub mod numpy;
mod streams;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rtensor_core::cuda::Gpu;
use rtensor_core::{DType, Device, Geometry, Storage, Tensor};

use self::streams::ReturnedWhenIdle;
use crate::error::engine;

/// Another library's strided memory.
struct Foreign<'a> {
    /// The address of the first element.
    first: *mut u8,
    device: Device,
    dtype: DType,
    sizes: &'a [usize],
    /// In elements.
    strides: &'a [isize],
    writable: bool,
}

impl Foreign<'_> {
    fn is_aligned(first: *mut u8, dtype: DType) -> bool {
        (first as usize).is_multiple_of(dtype.real().size())
    }

    fn runs_backwards(&self) -> bool {
        !self.sizes.contains(&0) && self.sizes.iter().zip(self.strides).any(|(&size, &stride)| size > 1 && stride < 0)
    }

    /// One bad access ends a GPU's use for the whole process, so the driver is asked about both ends of the memory.
    fn check_on(&self, py: Python, gpu: &Gpu, start: u64, bytes: u64) -> PyResult<()> {
        let is_there = |address| Gpu::owning(address).is_ok_and(|owner| owner.index == gpu.index);
        let (size, index) = (self.dtype.size() as u64, gpu.index);
        engine(py, || {
            rtensor_core::ensure!(
                start.is_multiple_of(size) && is_there(start) && start.checked_add(bytes - 1).is_some_and(is_there),
                Value,
                "expected memory of cuda:{index} that is aligned to {size} bytes, got {bytes} bytes at {start:#x}"
            );
            Ok(())
        })
    }

    /// A tensor that shares the memory, or a copy of it if a stride is negative.
    ///
    /// # Safety
    /// Every element must stay readable, and writable if so declared, until `owner` is dropped.
    unsafe fn adopt(self, py: Python, mut owner: Box<dyn Send + Sync>) -> PyResult<Tensor> {
        let empty = self.sizes.contains(&0);
        // A stride that is never followed may hold anything.
        let steps = self.sizes.iter().zip(self.strides);
        let strides: Vec<isize> =
            steps.map(|(&size, &stride)| if empty || size == 1 { stride.max(0) } else { stride }).collect();
        let before = self.sizes.iter().zip(&strides).filter(|(_, stride)| **stride < 0);
        let offset = before
            .fold(0usize, |sum, (size, stride)| sum.saturating_add((size - 1).saturating_mul(stride.unsigned_abs())));
        let geometry = engine(py, || Geometry::new(self.sizes, &strides, offset))?;
        let bytes = geometry.span().and_then(|span| span.end.checked_mul(self.dtype.size()));
        let bytes =
            bytes.ok_or_else(|| PyValueError::new_err(format!("expected memory that can exist, got {geometry}")))?;
        let start = if empty { std::ptr::null_mut() } else { self.first.wrapping_sub(offset * self.dtype.size()) };
        if self.device != Device::Cpu && !empty {
            let gpu = engine(py, || self.device.gpu())?;
            self.check_on(py, gpu, start as u64, bytes as u64)?;
            owner = Box::new(ReturnedWhenIdle { gpu, _owner: owner });
        }
        // SAFETY: the caller's promise, for the span from the lowest element to the highest.
        let storage = unsafe { Storage::foreign(start, bytes, self.device, self.writable, owner) };
        engine(py, || Tensor::from_storage(storage?, self.dtype, geometry))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: buffer::frombuffer, numpy::from_numpy, dlpack::_from_capsule);
    Ok(())
}
