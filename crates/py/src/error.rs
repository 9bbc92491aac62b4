//! The boundary at which the engine's errors, warnings and panics become Python's.

use std::any::Any;
use std::error::Error as _;
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{
    PyIndexError, PyNotImplementedError, PyRuntimeError, PySystemError, PyTypeError, PyUnicodeError, PyUserWarning,
    PyValueError,
};
use pyo3::prelude::*;
use rtensor_core::{Error, ErrorKind, Result, check_reserve, has_warnings, take_warnings};

pyo3::create_exception!(rtensor.linalg, LinAlgError, PyRuntimeError, "A matrix is singular, or an iteration failed.");
pyo3::create_exception!(rtensor, AcceleratorError, PyRuntimeError, "A GPU's driver or one of its libraries failed.");
pyo3::create_exception!(rtensor, OutOfMemoryError, PyRuntimeError, "Memory for a tensor could not be allocated.");

/// Runs engine code.
#[inline(always)]
pub fn engine<T>(py: Python, body: impl FnOnce() -> Result<T>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(|| check_reserve().and_then(|()| body()))) {
        Ok(Ok(value)) if !has_warnings() => Ok(value),
        outcome => report(py, outcome),
    }
}

#[cold]
fn report<T>(py: Python, outcome: std::thread::Result<Result<T>>) -> PyResult<T> {
    match (outcome, take_warnings()) {
        (Ok(Ok(value)), warnings) => warnings.iter().try_for_each(|message| warn(py, message)).map(|()| value),
        (Ok(Err(error)), _) => Err(exception(py, error)),
        (Err(payload), _) => Err(from_panic(payload)),
    }
}

/// Runs engine code whose errors do not name the operation that the user called.
#[inline(always)]
pub fn during<T>(py: Python, operation: &'static str, body: impl FnOnce() -> Result<T>) -> PyResult<T> {
    rtensor_core::cuda::name_operation(operation);
    engine(py, || body().map_err(|error| error.during(operation)))
}

#[cold]
pub fn warn(py: Python, message: &str) -> PyResult<()> {
    PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(message)?, 1)
}

#[cold]
fn exception(py: Python, error: Error) -> PyErr {
    if let Some(raised) = error.source().and_then(|source| source.downcast_ref::<PyErr>()) {
        return raised.clone_ref(py);
    }
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Index => PyIndexError::new_err(message),
        ErrorKind::Value => PyValueError::new_err(message),
        ErrorKind::NotImplemented => PyNotImplementedError::new_err(message),
        ErrorKind::Type => PyTypeError::new_err(message),
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err(message),
        ErrorKind::Accelerator => AcceleratorError::new_err(message),
        ErrorKind::LinAlg => LinAlgError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

#[cold]
pub fn from_panic(payload: Box<dyn Any + Send>) -> PyErr {
    // A kernel that is refused working memory unwinds with the error.
    if let Some(refusal) = payload.downcast_ref::<Error>() {
        return OutOfMemoryError::new_err(refusal.to_string());
    }
    let text = payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    PySystemError::new_err(format!("a bug in rtensor: {}", text.unwrap_or("the engine panicked")))
}

/// The TypeError for an object of the wrong type.
#[cold]
pub fn expected(what: &str, got: &Bound<PyAny>) -> PyErr {
    match got.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("expected {what}, got {name}")),
        Err(error) => error,
    }
}

/// Puts `context` before the message of an error that the binding made. Python code's own errors have a traceback.
#[cold]
pub fn within(py: Python, context: &str, error: PyErr) -> PyErr {
    if error.traceback(py).is_some() || error.is_instance_of::<PyUnicodeError>(py) {
        return error;
    }
    PyErr::from_type(error.get_type(py), format!("{context}: {}", error.value(py)))
}
