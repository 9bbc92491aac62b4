//! Tensors from Python data.

mod nested;

pub use nested::is_sequence;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use rtensor_core::autograd::is_grad_enabled;
use rtensor_core::ops::{Index, Options};
use rtensor_core::{DType, Device, Tensor, checked_sizes};

use crate::constants::{self, PyDType, PyDevice};
use crate::error::{engine, within};
use crate::interop::buffer::Buffer;
use crate::interop::{cuda_array, numpy};
use crate::number::{self, Number};
use crate::storage;
use crate::tensor::{PyTensor, as_tensor as existing, wrap};

type Object<'py> = Bound<'py, PyAny>;

/// A tensor of the values in `data`, and whether it shares their memory. Only nested data and untyped storages
/// are read as `dtype`.
fn read(data: &Object, dtype: Option<DType>) -> PyResult<(Tensor, bool)> {
    let plain = data.is_exact_instance_of::<PyList>()
        || data.is_exact_instance_of::<PyFloat>()
        || data.is_exact_instance_of::<PyInt>();
    if !plain {
        if let Some(tensor) = existing(data) {
            return Ok((tensor.clone(), true));
        }
        if let Some(elements) = storage::as_elements(data, dtype)? {
            return Ok((elements, true));
        }
        if let Some(on_gpu) = cuda_array::read(data)? {
            return Ok(on_gpu);
        }
        if let Some(array) = numpy::array_of(data)? {
            return Buffer::open(&array)?.shared_or_copied();
        }
    }
    Ok((nested::read(data, dtype)?, false))
}

/// `data` as an operand. If autograd may save it, it is a copy, since a later write to an array counts no version.
pub fn operand(data: &Object, may_be_saved: bool) -> PyResult<Tensor> {
    match read(data, None)? {
        (tensor, true) if may_be_saved && is_grad_enabled() => engine(data.py(), || tensor.copied()),
        (tensor, _) => Ok(tensor),
    }
}

/// What the constructors are asked for.
#[derive(Default)]
struct Request<'a, 'py> {
    dtype: Option<&'a Object<'py>>,
    device: Option<&'a Object<'py>>,
    /// `None` copies only if need be.
    copy: Option<bool>,
    detach: bool,
    pin_memory: bool,
    requires_grad: Option<bool>,
}

impl Request<'_, '_> {
    fn build<'py>(&self, operation: &str, data: &Object<'py>) -> PyResult<Bound<'py, PyTensor>> {
        wrap(data.py(), self.convert(data).map_err(|error| within(data.py(), operation, error))?)
    }

    fn convert(&self, data: &Object) -> PyResult<Tensor> {
        let dtype = self.dtype.map(constants::dtype).transpose()?;
        let device = self.device.map(constants::device).transpose()?;
        let (source, shared) = read(data, dtype)?;
        let chosen = Some(Device::for_new_tensors()).filter(|&device| device != Device::Cpu);
        let options = Options { dtype, device: device.or(chosen), pin_memory: self.pin_memory, ..Options::default() };
        let changes = dtype.is_some_and(|dtype| dtype != source.dtype())
            || options.device.is_some_and(|device| device.resolved() != source.device());
        if self.copy == Some(false) && (changes || !shared) {
            return Err(PyValueError::new_err("expected data that can be shared as it is, since copy=False"));
        }
        if !(shared || changes || self.pin_memory) && self.requires_grad.is_none() {
            return Ok(source);
        }
        engine(data.py(), || {
            let source = if self.detach && shared { source.detach() } else { source };
            let tensor = source.to(options, None, shared && self.copy == Some(true))?;
            self.requires_grad.into_iter().try_for_each(|required| tensor.set_requires_grad(required))?;
            Ok(tensor)
        })
    }
}

/// A new tensor with a copy of `data`: a number, nested sequences, an array or a tensor. It has no history.
#[pyfunction]
#[pyo3(signature = (data, *, dtype = None, device = None, requires_grad = false, pin_memory = false, names = None))]
fn tensor<'py>(
    data: &Object<'py>,
    dtype: Option<&Object<'py>>,
    device: Option<&Object<'py>>,
    requires_grad: bool,
    pin_memory: bool,
    names: Option<Vec<rtensor_core::Name>>,
) -> PyResult<Bound<'py, PyTensor>> {
    let requires_grad = requires_grad.then_some(true);
    let result =
        Request { dtype, device, copy: Some(true), detach: true, pin_memory, requires_grad }.build("tensor", data)?;
    if let Some(names) = names {
        crate::error::during(data.py(), "tensor", || result.get().tensor().clone().named(Some(&names)))?;
    }
    Ok(result)
}

/// `data` as a tensor, sharing its memory and history where it can.
#[pyfunction]
#[pyo3(signature = (data, dtype = None, device = None))]
fn as_tensor<'py>(
    data: &Object<'py>,
    dtype: Option<&Object<'py>>,
    device: Option<&Object<'py>>,
) -> PyResult<Bound<'py, PyTensor>> {
    Request { dtype, device, ..Request::default() }.build("as_tensor", data)
}

/// `obj` as a tensor. `copy=True` always copies, `copy=False` never does, and None copies only if need be.
#[pyfunction]
#[pyo3(signature = (obj, *, dtype = None, device = None, copy = None, requires_grad = None))]
fn asarray<'py>(
    obj: &Object<'py>,
    dtype: Option<&Object<'py>>,
    device: Option<&Object<'py>>,
    copy: Option<bool>,
    requires_grad: Option<bool>,
) -> PyResult<Bound<'py, PyTensor>> {
    let detach = requires_grad == Some(false) && existing(obj).is_some_and(Tensor::requires_grad);
    Request { dtype, device, copy, detach, requires_grad, pin_memory: false }.build("asarray", obj)
}

/// What `Tensor(...)` and `FloatTensor(...)` make: uninitialised memory of the given sizes, or the given data.
/// With no `device`, data stays where it is.
pub fn legacy(dtype: DType, device: Option<Device>, args: &Bound<PyTuple>) -> PyResult<Tensor> {
    let (py, options) = (args.py(), Options { device, ..Options::default().with_dtype(dtype) });
    let empty = |sizes: &Bound<PyTuple>| {
        let sizes = sizes.iter().map(|size| number::int(&size)).collect::<PyResult<Vec<_>>>()?;
        engine(py, || Tensor::empty(&checked_sizes(&sizes)?, options.with_device(device.unwrap_or_default())))
    };
    let build = || match args.iter().next() {
        None => empty(&PyTuple::new(py, [0])?),
        Some(first) if args.len() > 1 || Number::of(&first)?.is_some() => empty(args),
        Some(first) if first.is_instance(&crate::tuples::size(py, &[])?.get_type())? => empty(first.cast()?),
        Some(first) => {
            let source = read(&first, Some(dtype))?.0;
            let converted = engine(py, || source.to(options, None, false))?;
            // Each object needs a tensor of its own, so one that was given becomes a view.
            let was_given = existing(&first).is_some_and(|given| given.is(&converted));
            if was_given { engine(py, || converted.index(&[Index::Ellipsis])) } else { Ok(converted) }
        }
    };
    build().map_err(|error| within(py, "Tensor", error))
}

#[pyfunction]
fn _legacy_tensor<'py>(
    dtype: &PyDType,
    device: &PyDevice,
    args: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyTensor>> {
    wrap(args.py(), legacy(dtype.0, Some(device.0), args)?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: tensor, as_tensor, asarray, _legacy_tensor);
    crate::overrides::guard_factories(module, &["tensor", "as_tensor", "asarray"])
}
