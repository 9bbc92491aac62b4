//! `__cuda_array_interface__`, up to version 3.

use pyo3::exceptions::{PyAttributeError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rtensor_core::cuda::Gpu;
use rtensor_core::{DType, Device, Dims, Geometry, Tensor, checked_sizes};

use super::streams::Stream;
use super::{Foreign, numpy};
use crate::error::{during, engine, expected, within};
use crate::tensor::PyTensor;

const NAME: &str = "__cuda_array_interface__";

#[pymethods]
impl PyTensor {
    /// Describes memory on a GPU to CuPy, Numba and others. A tensor on the CPU lacks this attribute.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        if let device @ (Device::Cpu | Device::Meta) = self.tensor().device() {
            return Err(PyAttributeError::new_err(format!(
                "{NAME}: expected a tensor on a GPU, got one on the {device} device; call cuda() first"
            )));
        }
        if self.tensor().requires_grad() {
            return Err(PyRuntimeError::new_err(format!(
                "{NAME}: expected a tensor that does not require grad, got one that does; call detach() first"
            )));
        }
        let export = during(py, NAME, || self.tensor().export_from_any_device())?;
        let interface = numpy::interface(py, &export)?;
        if export.geometry.numel() == 0 {
            interface.set_item("data", (0, !export.writable))?;
        }
        if export.geometry.is_contiguous() {
            interface.set_item("strides", py.None())?;
        }
        interface.set_item("stream", Stream::ours(py, export.device)?.number())?;
        Ok(interface)
    }
}

/// An entry that may be missing or None.
fn optional<'py, T: FromPyObjectOwned<'py>>(interface: &Bound<'py, PyDict>, key: &str) -> PyResult<Option<T>> {
    let refuse = |value| PyTypeError::new_err(format!("expected a valid {key:?}, got {value:?}"));
    let value = interface.get_item(key)?.filter(|value| !value.is_none());
    value.map(|value| value.extract().ok().ok_or_else(|| refuse(value.clone()))).transpose()
}

fn required<'py, T: FromPyObjectOwned<'py>>(interface: &Bound<'py, PyDict>, key: &str) -> PyResult<T> {
    optional(interface, key)?.ok_or_else(|| PyTypeError::new_err(format!("expected the entry {key:?}, got none")))
}

fn dtype_of(type_string: &str) -> PyResult<DType> {
    let wanted = type_string.strip_prefix(['<', '|', '=']);
    // Opaque bytes need not be bfloat16, although that is how we describe it.
    let mut known = DType::ALL.iter().copied().filter(|&dtype| super::numpy::has_dtype(dtype));
    known.find(|&dtype| wanted == Some(&numpy::type_string(dtype)[1..])).ok_or_else(|| {
        PyTypeError::new_err(format!("expected a little-endian dtype that rtensor has, got {type_string:?}"))
    })
}

/// In elements.
fn strides_of(interface: &Bound<PyDict>, sizes: &[usize], dtype: DType) -> PyResult<Dims<isize>> {
    let Some(bytes) = optional::<Vec<isize>>(interface, "strides")? else {
        return Ok(engine(interface.py(), || Geometry::contiguous(sizes))?.strides().into());
    };
    let element = dtype.size() as isize;
    if bytes.len() != sizes.len() || sizes.iter().zip(&bytes).any(|(&size, stride)| size > 1 && stride % element != 0) {
        return Err(PyValueError::new_err(format!(
            "expected {} strides that are multiples of {element} bytes, got {bytes:?}",
            sizes.len()
        )));
    }
    Ok(bytes.iter().map(|stride| stride / element).collect())
}

fn adopt(object: &Bound<PyAny>, interface: &Bound<PyAny>) -> PyResult<(Tensor, bool)> {
    let (py, interface) = (object.py(), interface.cast::<PyDict>().map_err(|_| expected("a dict", interface))?);
    if optional::<Bound<PyAny>>(interface, "mask")?.is_some() {
        return Err(PyValueError::new_err("expected an array without a mask, got one with a mask"));
    }
    let dtype = dtype_of(&required::<String>(interface, "typestr")?)?;
    let shape: Vec<i64> = required(interface, "shape")?;
    let sizes = engine(py, || checked_sizes(&shape))?;
    let strides = strides_of(interface, &sizes, dtype)?;
    let (address, read_only): (u64, Bound<PyAny>) = required(interface, "data")?;
    let (first, writable) = (address as *mut u8, !read_only.is_truthy()?);
    let stream = optional(interface, "stream")?.map(Stream::new).transpose()?;
    let mut memory = Foreign { first, device: Device::Cuda(None), dtype, sizes: &sizes, strides: &strides, writable };
    // An empty array has no address to tell its GPU by.
    if !sizes.contains(&0) {
        memory.device = Device::Cuda(Some(engine(py, || Ok(Gpu::owning(address)?))?.index));
        stream.map(|theirs| Stream::ours(py, memory.device)?.follow(py, theirs, memory.device)).transpose()?;
    }
    let is_shared = !memory.runs_backwards();
    // SAFETY: the protocol keeps the memory for as long as the object lives.
    Ok((unsafe { memory.adopt(py, Box::new(crate::shared::Keeper(Some(object.clone().unbind())))) }?, is_shared))
}

/// The values of an object that has the interface, and whether they are shared.
pub fn read(object: &Bound<PyAny>) -> PyResult<Option<(Tensor, bool)>> {
    if object.is_exact_instance_of::<PyTuple>() || numpy::is_array(object) {
        return Ok(None);
    }
    let interface = object.getattr_opt(intern!(object.py(), NAME))?;
    interface.map(|interface| adopt(object, &interface).map_err(|error| within(object.py(), NAME, error))).transpose()
}
