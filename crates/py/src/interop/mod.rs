//! Sharing memory with other libraries, none of which is imported here.

pub mod buffer;
mod dlpack;
pub mod numpy;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rtensor_core::{DType, Device, Geometry, Storage, Tensor};

use crate::error::engine;

/// Another library's strided memory.
struct Foreign<'a> {
    /// The address of the first element.
    first: *mut u8,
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

    /// A tensor that shares the memory, or a copy of it if a stride is negative.
    ///
    /// # Safety
    /// Every element must stay readable, and writable if so declared, until `owner` is dropped.
    unsafe fn adopt(self, py: Python, owner: Box<dyn Send + Sync>) -> PyResult<Tensor> {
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
        // SAFETY: the caller's promise, for the span from the lowest element to the highest.
        let storage = unsafe { Storage::foreign(start, bytes, Device::Cpu, self.writable, owner) };
        engine(py, || Tensor::from_storage(storage?, self.dtype, geometry))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: buffer::frombuffer, numpy::from_numpy, dlpack::_from_capsule);
    Ok(())
}
