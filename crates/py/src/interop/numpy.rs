//! Recognising NumPy's objects, and lending it memory.

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};
use rtensor_core::{DType, Device, Export, ExportGuard, Scalar, autograd};

use super::buffer::Buffer;
use crate::error::{during, engine, expected, within};
use crate::tensor::{PyTensor, wrap};

struct Types {
    array: Py<PyType>,
    number: Py<PyType>,
    boolean: Py<PyType>,
    duration: Py<PyType>,
}

/// Until something else has imported NumPy, no object can be one of its own.
fn types(py: Python<'_>) -> Option<&'static Types> {
    static TYPES: PyOnceLock<Types> = PyOnceLock::new();
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    if let Some(types) = TYPES.get(py) {
        return Some(types);
    }
    let numpy = MODULES.import(py, "sys", "modules").ok()?.get_item(intern!(py, "numpy")).ok()??;
    let find = || -> PyResult<Types> {
        let class = |name| PyResult::Ok(numpy.getattr(name)?.cast_into::<PyType>()?.unbind());
        Ok(Types {
            array: class("ndarray")?,
            number: class("number")?,
            boolean: class("bool_")?,
            duration: class("timedelta64")?,
        })
    };
    TYPES.get_or_try_init(py, find).ok()
}

fn is_a(object: &Bound<PyAny>, class: &Py<PyType>) -> bool {
    // SAFETY: both are alive. Unlike `isinstance`, this cannot be overridden and is quick to say no.
    unsafe { pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), class.as_ptr().cast()) != 0 }
}

pub fn is_array(object: &Bound<PyAny>) -> bool {
    types(object.py()).is_some_and(|types| is_a(object, &types.array))
}

pub fn is_scalar(object: &Bound<PyAny>) -> bool {
    types(object.py()).is_some_and(|types| {
        is_a(object, &types.number) && !is_a(object, &types.duration) || is_a(object, &types.boolean)
    })
}

/// The value of a scalar or a 0-dim array.
pub fn scalar(object: &Bound<PyAny>) -> PyResult<Option<(Scalar, DType)>> {
    let Some(buffer) = Buffer::open(object).ok().filter(|buffer| buffer.sizes().is_empty()) else { return Ok(None) };
    let (tensor, _) = buffer.shared_or_copied()?;
    Ok(Some((engine(object.py(), || tensor.item())?, tensor.dtype())))
}

/// The object if it is an array, or the array that it offers to become.
pub fn array_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if is_array(object) {
        return Ok(Some(object.clone()));
    }
    if object.is_exact_instance_of::<PyTuple>() || is_scalar(object) {
        return Ok(None);
    }
    let method = object.getattr_opt(intern!(object.py(), "__array__"))?;
    Ok(method.map(|method| method.call0()).transpose()?.filter(is_array))
}

/// A tensor that shares the memory of a NumPy array. If the array is read-only, so is the tensor.
#[pyfunction]
#[pyo3(signature = (ndarray, /))]
pub fn from_numpy<'py>(ndarray: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTensor>> {
    let share = || {
        let buffer =
            if is_array(ndarray) { Buffer::open(ndarray)? } else { return Err(expected("a NumPy array", ndarray)) };
        if let Some(obstacle) = buffer.obstacle() {
            return Err(PyValueError::new_err(format!(
                "expected an array that can be shared, got one with {obstacle}; as_tensor() copies it"
            )));
        }
        wrap(ndarray.py(), buffer.shared_or_copied()?.0)
    };
    share().map_err(|error| within(ndarray.py(), "from_numpy", error))
}

/// The base of an array that shows a tensor's memory.
#[pyclass(frozen, module = "rtensor._C", name = "_SharedMemory")]
struct SharedMemory {
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyDict>,
    _guard: ExportGuard,
}

pub fn has_dtype(dtype: DType) -> bool {
    !matches!(dtype, DType::BF16 | DType::C32) && !dtype.is_float8()
}

pub fn type_string(dtype: DType) -> String {
    let kind = match dtype {
        _ if !has_dtype(dtype) => 'V',
        DType::Bool => 'b',
        _ if dtype.is_complex() => 'c',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    let order = match dtype.size() {
        1 => '|',
        _ if cfg!(target_endian = "little") => '<',
        _ => '>',
    };
    format!("{order}{kind}{}", dtype.size())
}

/// Version 3 of the array interface, which CUDA's extends.
pub fn interface<'py>(py: Python<'py>, export: &Export) -> PyResult<Bound<'py, PyDict>> {
    let strides = export.geometry.strides().iter().map(|stride| stride.saturating_mul(export.dtype.size() as isize));
    let interface = PyDict::new(py);
    interface.set_item(intern!(py, "version"), 3)?;
    interface.set_item(intern!(py, "typestr"), type_string(export.dtype))?;
    interface.set_item(intern!(py, "data"), (export.ptr as usize, !export.writable))?;
    interface.set_item(intern!(py, "shape"), PyTuple::new(py, export.geometry.sizes())?)?;
    interface.set_item(intern!(py, "strides"), PyTuple::new(py, strides)?)?;
    Ok(interface)
}

#[pymethods]
impl PyTensor {
    /// A NumPy array that shares this tensor's memory. `force` first detaches it, resolves it and takes it to the CPU.
    #[pyo3(signature = (*, force = false))]
    fn numpy<'py>(&self, py: Python<'py>, force: bool) -> PyResult<Bound<'py, PyAny>> {
        static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let tensor = self.tensor();
        let export = during(py, "numpy", || match force {
            true => tensor.detach().to_device(Device::Cpu)?.resolve_conj()?.export(),
            false => tensor.export(),
        })?;
        if !force && tensor.requires_grad() && autograd::is_grad_enabled() {
            return Err(PyRuntimeError::new_err(
                "numpy: expected a tensor that does not require grad, got one that does; call detach() first",
            ));
        }
        if !has_dtype(export.dtype) {
            let (dtype, conversion) = (export.dtype, if export.dtype.is_complex() { "cfloat" } else { "float" });
            return Err(PyTypeError::new_err(format!(
                "numpy: expected a dtype that NumPy has, got {dtype}; call {conversion}() first"
            )));
        }
        let memory = SharedMemory { interface: interface(py, &export)?.unbind(), _guard: export.guard };
        ASARRAY.import(py, "numpy", "asarray")?.call1((memory,))
    }
}
