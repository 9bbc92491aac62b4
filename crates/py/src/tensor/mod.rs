//! The `Tensor` class. The table's methods are added by `call`.

mod attributes;
mod identity;
mod index;
mod operators;
mod values;

use std::cell::UnsafeCell;

use identity::Link;
pub use identity::{known, relink, wrap, wrap_as, wrap_optional};
pub use operators::install_in_place;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use rtensor_core::{DType, Tensor};

use crate::construct;
use crate::error::{during, engine, expected, within};

/// A strided view of a storage, with a dtype, a device and perhaps a place in the autograd graph.
///
/// `Tensor(data)` and `Tensor(*sizes)` make one of the default dtype; `rtensor.tensor` is the usual way.
#[pyclass(frozen, subclass, dict, weakref, sequence, module = "rtensor", name = "Tensor")]
pub struct PyTensor {
    /// `None`, as zeroed memory reads, until the object is filled in.
    slot: UnsafeCell<Option<Tensor>>,
    base: Link,
    /// Empty until Python has seen the gradient.
    grad: Link,
}

// SAFETY: the slot is written once, before any other code has the object, and the links are used only under the
// interpreter lock.
unsafe impl Sync for PyTensor {}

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
}

#[inline(always)]
pub fn as_tensor<'a>(object: &'a Bound<PyAny>) -> Option<&'a Tensor> {
    object.cast::<PyTensor>().ok().map(unwrap)
}

#[inline]
pub fn unwrap<'a>(object: &'a Bound<PyTensor>) -> &'a Tensor {
    object.get().tensor()
}

/// An argument that is a tensor.
pub struct Given(pub Tensor);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Given> {
        as_tensor(&object).map(|tensor| Given(tensor.clone())).ok_or_else(|| expected("a Tensor", &object))
    }
}

#[pymethods]
impl PyTensor {
    #[new]
    #[classmethod]
    #[pyo3(signature = (*args), text_signature = "(*args)")]
    fn new<'py>(cls: &Bound<'py, PyType>, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyTensor>> {
        match args.extract::<(Bound<PyTensor>,)>() {
            Ok((data,)) if !cls.is(cls.py().get_type::<PyTensor>()) => data.get().as_subclass(cls),
            _ => wrap_as(cls, construct::legacy(DType::default_float(), None, args)?),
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
        wrap_as(cls, tensor).map_err(|error| within(cls.py(), "_make_subclass", error))
    }

    /// An object of `cls` that is a view of this whole tensor, so that gradients flow back to it.
    fn as_subclass<'py>(&self, cls: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyTensor>> {
        let alias = during(cls.py(), "as_subclass", || self.tensor().whole_view()?.named_like(self.tensor()))?;
        wrap_as(cls, alias).map_err(|error| within(cls.py(), "as_subclass", error))
    }

    fn __hash__(this: &Bound<Self>) -> usize {
        this.as_ptr() as usize
    }
}
