//! The `Tensor` class, and the identity of its objects. The table's methods are added by `call`.

mod attributes;
mod index;
mod operators;
mod values;

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use pyo3::{PyTraverseError, PyTypeInfo, PyVisit, ffi};
use rtensor_core::{DType, Tensor};

use crate::error::{during, engine, expected};
use crate::{autograd, construct};

/// A strided view of a storage, with a dtype, a device and perhaps a place in the autograd graph.
///
/// `Tensor(data)` and `Tensor(*sizes)` make one of the default dtype; `rtensor.tensor` is the usual way.
#[pyclass(frozen, subclass, dict, weakref, sequence, module = "rtensor", name = "Tensor")]
pub struct PyTensor {
    /// `None`, as zeroed memory reads, until the object is filled in. Before Python 3.13 `object.__new__` allocates a
    /// dict, so the collector can run, and visit the object, before then.
    slot: UnsafeCell<Option<Tensor>>,
}

// SAFETY: the slot is written once, before any other code has the object.
unsafe impl Sync for PyTensor {}

impl From<Tensor> for PyTensor {
    fn from(tensor: Tensor) -> PyTensor {
        PyTensor { slot: Some(tensor).into() }
    }
}

impl PyTensor {
    #[inline]
    fn filled(&self) -> Option<&Tensor> {
        // SAFETY: nothing writes the slot once the object can be reached.
        unsafe { &*self.slot.get() }.as_ref()
    }

    #[inline]
    pub fn tensor(&self) -> &Tensor {
        self.filled().expect("the object has been filled in")
    }

    /// Quicker than `Bound::new`, whose `object.__new__` makes a dict that few tensors ever use.
    #[inline]
    fn allocate(py: Python, tensor: Tensor) -> PyResult<Bound<PyTensor>> {
        // SAFETY: all zeros is an object of this frozen class with no tensor, no dict and no weak references. Nothing
        // else has seen it when the slot is written.
        unsafe {
            let raw = ffi::PyType_GenericAlloc(PyTensor::type_object_raw(py), 0);
            let object = Bound::from_owned_ptr_or_err(py, raw)?.cast_into_unchecked::<PyTensor>();
            object.get().slot.get().write(Some(tensor));
            Ok(object)
        }
    }
}

#[inline(always)]
pub fn as_tensor<'a>(object: &'a Bound<PyAny>) -> Option<&'a Tensor> {
    object.cast::<PyTensor>().ok().map(unwrap)
}

/// The tensor of `object`, for code that may keep it. `__new__` never sees the object that it makes, so this is where
/// such an object becomes known.
#[inline]
pub fn unwrap<'a>(object: &'a Bound<PyTensor>) -> &'a Tensor {
    let tensor = object.get().tensor();
    tensor.host_handle().store(object.as_ptr().cast(), Relaxed);
    tensor
}

/// An argument that is a tensor.
pub struct Given(pub Tensor);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Given> {
        as_tensor(&object).map(|tensor| Given(tensor.clone())).ok_or_else(|| expected("a Tensor", &object))
    }
}

/// The object for `tensor`: the one that it already has, if that is alive.
#[inline]
pub fn wrap(py: Python, tensor: Tensor) -> PyResult<Bound<PyTensor>> {
    let known = tensor.host_handle().load(Relaxed).cast::<ffi::PyObject>();
    // SAFETY: the handle is a `Tensor` object, which clears it before being freed. One whose count is zero is being
    // destroyed, and a finaliser or weakref callback has got here meanwhile.
    unsafe {
        if !known.is_null() && ffi::Py_REFCNT(known) > 0 {
            return Ok(Bound::from_borrowed_ptr(py, known).cast_into_unchecked());
        }
    }
    PyTensor::allocate(py, tensor).inspect(|object| _ = unwrap(object))
}

pub fn wrap_optional(py: Python, tensor: Option<Tensor>) -> PyResult<Option<Bound<PyTensor>>> {
    tensor.map(|tensor| wrap(py, tensor)).transpose()
}

impl Drop for PyTensor {
    #[inline]
    fn drop(&mut self) {
        let Some(handle) = self.filled().map(Tensor::host_handle) else { return };
        // SAFETY: objects are destroyed on attached threads, and the handle is null or a `Tensor` object.
        let known = unsafe {
            Borrowed::from_ptr_or_opt(Python::assume_attached(), handle.load(Relaxed).cast())
                .map(|known| known.cast_unchecked::<PyTensor>())
        };
        if known.is_some_and(|known| std::ptr::eq(known.get(), self)) {
            handle.store(null_mut(), Relaxed);
            self.slot.get_mut().take().into_iter().for_each(Tensor::recycle);
        }
    }
}

/// A tensor on its way into an object of a subclass, which only `Tensor.__new__` can allocate.
#[pyclass(frozen)]
struct Adopted(Tensor);

#[pymethods]
impl PyTensor {
    #[new]
    #[pyo3(signature = (*args))]
    fn new(args: &Bound<PyTuple>) -> PyResult<PyTensor> {
        match args.iter().next().and_then(|first| first.cast_into::<Adopted>().ok()) {
            Some(adopted) => Ok(adopted.get().0.clone().into()),
            None => construct::legacy(DType::default_float(), None, args).map(PyTensor::from),
        }
    }

    /// An object of `cls` that shares the memory of `data`, with no history.
    #[staticmethod]
    #[pyo3(signature = (cls, data, require_grad = false))]
    fn _make_subclass<'py>(
        cls: &Bound<'py, PyType>,
        data: &PyTensor,
        require_grad: bool,
    ) -> PyResult<Bound<'py, PyTensor>> {
        let tensor = engine(cls.py(), || data.tensor().detach().named_like(data.tensor()))?;
        during(cls.py(), "_make_subclass", || tensor.set_requires_grad(require_grad))?;
        Ok(cls.py().get_type::<PyTensor>().call_method1("__new__", (cls, Adopted(tensor)))?.cast_into()?)
    }

    fn __hash__(this: &Bound<Self>) -> usize {
        this.as_ptr() as usize
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        let Some(tensor) = self.filled() else { return Ok(()) };
        tensor.visit_own_callbacks(|callback| visit.call(autograd::python_object(callback)))
    }

    fn __clear__(&self) {
        self.tensor().clear_own_callbacks();
    }
}
