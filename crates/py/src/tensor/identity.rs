//! One object for each tensor, for as long as Python can come back to it.
//!
//! A tensor points to its object without owning it. Python reaches a tensor that the engine holds as a view's `_base`,
//! as a `grad` or from `ctx.saved_tensors`, and in each case the holder's object owns the other's. So objects live and
//! die by Python's own rules, and its collector sees every reference.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{PyTraverseError, PyTypeInfo, PyVisit, ffi};
use rtensor_core::{Tensor, drop_link};

use super::PyTensor;
use crate::autograd;

/// A reference from one tensor's object to another's. Zeroed memory reads as none.
pub struct Link(UnsafeCell<Option<Py<PyTensor>>>);

impl Link {
    /// Letting go of the former object may run any code.
    #[inline]
    pub fn set(&self, py: Python, object: Option<Bound<PyTensor>>) {
        // SAFETY: the interpreter lock is held, and no borrow of a link lasts while Python code runs.
        if let Some(former) = unsafe { self.0.get().replace(object.map(Bound::unbind)) } {
            former.drop_ref(py);
        }
    }

    /// # Safety
    /// The interpreter lock must be held, and no Python code may run while the result is in use.
    unsafe fn get(&self) -> Option<&Py<PyTensor>> {
        // SAFETY: the caller's promise.
        unsafe { &*self.0.get() }.as_ref()
    }
}

fn references(object: &Py<PyTensor>) -> isize {
    // SAFETY: the object is alive.
    unsafe { ffi::Py_REFCNT(object.as_ptr()) }
}

/// # Safety
/// `handle` must have been read from a tensor's host handle, with no Python code run since.
#[inline]
unsafe fn object_at(py: Python, handle: *mut ()) -> Option<Bound<PyTensor>> {
    let object = handle.cast::<ffi::PyObject>();
    // SAFETY: the handle is null or a `Tensor` object, which clears it before being freed. One whose count is zero is
    // being destroyed, and a finaliser or weakref callback has got here meanwhile.
    unsafe {
        (!object.is_null() && ffi::Py_REFCNT(object) > 0)
            .then(|| Bound::from_borrowed_ptr(py, object).cast_into_unchecked())
    }
}

/// The object that `tensor` has, if any.
#[inline]
pub fn known<'py>(py: Python<'py>, tensor: &Tensor) -> Option<Bound<'py, PyTensor>> {
    // SAFETY: the handle has just been read.
    unsafe { object_at(py, tensor.host_handle().load(Relaxed)) }
}

/// Quicker than `Bound::new`, whose `object.__new__` makes a dict that few tensors ever use.
///
/// # Safety
/// `class` must be `Tensor` or a subclass.
#[inline]
unsafe fn allocate(py: Python, class: *mut ffi::PyTypeObject, mut tensor: Tensor) -> PyResult<Bound<PyTensor>> {
    // SAFETY: the handle has just been read.
    let base = match tensor.host_handle_of_base().map(|handle| unsafe { object_at(py, handle) }) {
        Some(None) => wrap_base(py, &tensor)?,
        base => base.flatten(),
    };
    // SAFETY: all zeros is an object of this frozen class with no tensor, links, dict or weak references. Nothing else
    // has seen it when the slot is written.
    unsafe {
        let raw = ffi::PyType_GenericAlloc(class, 0);
        let object = Bound::from_owned_ptr_or_err(py, raw)?.cast_into_unchecked::<PyTensor>();
        tensor.host_handle().store(raw.cast(), Relaxed);
        object.get().slot.get().write(Some(tensor));
        object.get().base.set(py, base);
        Ok(object)
    }
}

#[cold]
fn wrap_base<'py>(py: Python<'py>, view: &Tensor) -> PyResult<Option<Bound<'py, PyTensor>>> {
    wrap_optional(py, view.base())
}

/// The object for `tensor`: the one that it already has, if that is alive.
#[inline]
pub fn wrap(py: Python, tensor: Tensor) -> PyResult<Bound<PyTensor>> {
    match known(py, &tensor) {
        Some(object) => Ok(object),
        // SAFETY: the class is `Tensor`.
        None => unsafe { allocate(py, PyTensor::type_object_raw(py), tensor) },
    }
}

pub fn wrap_optional(py: Python, tensor: Option<Tensor>) -> PyResult<Option<Bound<PyTensor>>> {
    tensor.map(|tensor| wrap(py, tensor)).transpose()
}

/// An object of `class` for a tensor that has none yet.
pub fn wrap_as<'py>(class: &Bound<'py, PyType>, tensor: Tensor) -> PyResult<Bound<'py, PyTensor>> {
    // SAFETY: both types are alive. Unlike `issubclass`, this cannot be overridden.
    if unsafe { ffi::PyType_IsSubtype(class.as_type_ptr(), PyTensor::type_object_raw(class.py())) } == 0 {
        return Err(PyTypeError::new_err(format!("expected a subclass of Tensor, got {}", class.name()?)));
    }
    // SAFETY: as just checked.
    unsafe { allocate(class.py(), class.as_type_ptr(), tensor) }
}

/// Makes the links of the object of `tensor` follow what the engine holds.
pub fn relink(tensor: &Tensor) {
    Python::attach(|py| {
        let Some(object) = known(py, tensor) else { return };
        object.get().grad.set(py, tensor.grad().and_then(|grad| known(py, &grad)));
        // SAFETY: the result is not kept.
        if unsafe { object.get().base.get() }.is_some() && tensor.base().is_none() {
            object.get().base.set(py, None);
        }
    })
}

impl Drop for PyTensor {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: objects are destroyed on attached threads.
        let py = unsafe { Python::assume_attached() };
        if let Some(tensor) = self.slot.get_mut().take() {
            // SAFETY: the handle is null or a `Tensor` object.
            let known = unsafe {
                Borrowed::from_ptr_or_opt(py, tensor.host_handle().load(Relaxed).cast())
                    .map(|known| known.cast_unchecked::<PyTensor>())
            };
            if known.is_some_and(|known| std::ptr::eq(known.get(), self)) {
                tensor.host_handle().store(null_mut(), Relaxed);
                tensor.recycle();
            }
        }
        self.base.set(py, None);
        // A gradient may have a gradient, and so on.
        if let Some(grad) = self.grad.0.get_mut().take() {
            drop_link(grad);
        }
    }
}

impl PyTensor {
    fn owns_base_object(&self) -> bool {
        // SAFETY: only the collector asks, and it holds the interpreter lock.
        unsafe { self.base.get() }.is_some_and(|base| references(base) == 1)
    }
}

#[pymethods]
impl PyTensor {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        let Some(tensor) = self.filled() else { return Ok(()) };
        // SAFETY: the collector holds the interpreter lock, and its visits run no Python code.
        [&self.base, &self.grad].into_iter().try_for_each(|link| visit.call(unsafe { link.get() }))?;
        let mut visits = BTreeMap::new();
        tensor.visit_own_callbacks(self.owns_base_object(), |callback, frontier| {
            autograd::traverse(callback, &visit, |saved| {
                let count = visits.entry(saved.as_ptr()).or_insert(0);
                *count += 1;
                if *count == references(saved) {
                    frontier.note_owned(saved.get().tensor(), saved.get().owns_base_object());
                }
            })
        })
    }

    fn __clear__(&self, py: Python) {
        self.tensor().clear_own_callbacks();
        self.base.set(py, None);
        self.grad.set(py, None);
    }
}
