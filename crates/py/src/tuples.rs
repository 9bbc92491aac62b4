//! Instances of the tuple subclasses that Python code defines, made without running that code.

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};

/// `tuple.__new__(class, items)`. The class must derive from `tuple`.
pub fn instance<'py>(class: &Bound<'py, PyType>, items: Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let py = class.py();
    assert!(class.is_subclass_of::<PyTuple>()?);
    let args = PyTuple::new(py, [items])?;
    // SAFETY: the slot of that name holds a `newfunc`, which takes any subclass and returns a new reference.
    unsafe {
        let new: ffi::newfunc = std::mem::transmute(ffi::PyType_GetSlot(&raw mut ffi::PyTuple_Type, ffi::Py_tp_new));
        Bound::from_owned_ptr_or_err(py, new(class.as_type_ptr(), args.as_ptr(), null_mut()))
    }
}

pub fn size<'py>(py: Python<'py>, sizes: &[usize]) -> PyResult<Bound<'py, PyAny>> {
    static SIZE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    instance(SIZE.import(py, "rtensor._size", "Size")?, PyTuple::new(py, sizes)?)
}
