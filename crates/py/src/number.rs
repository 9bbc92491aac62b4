//! Python's numbers, and the objects that stand for them: NumPy scalars, 0-dim tensors and anything with `__index__`.

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};
use rtensor_core::{C128, DType, Scalar, Shape};

use crate::error::{engine, expected};
use crate::interop::numpy;
use crate::tensor::as_tensor;

/// A number as it was given.
#[derive(Clone, Copy)]
pub enum Number {
    Python(Scalar),
    /// A NumPy scalar, which has a dtype of its own.
    Typed(Scalar, DType),
    /// An int that no integer dtype holds, rounded.
    Huge(f64),
}

#[inline(always)]
fn narrow(int: &Bound<PyInt>) -> Option<i64> {
    let mut overflow = 0;
    // SAFETY: the object is an int, so nothing can be raised.
    let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(int.as_ptr(), &mut overflow) };
    (overflow == 0).then_some(value)
}

/// The common case of an int. Hot paths try it first, since its result stays in registers.
#[inline(always)]
pub fn plain_int(object: &Bound<PyAny>) -> Option<i64> {
    narrow(object.cast_exact().ok()?)
}

/// The common case of a number.
#[inline(always)]
pub fn plain(object: &Bound<PyAny>) -> Option<Scalar> {
    match object.cast_exact::<PyFloat>() {
        Ok(float) => Some(Scalar::Float(float.value())),
        Err(_) => plain_int(object).map(Scalar::from),
    }
}

impl Number {
    /// `None` for an object that is no number. Tensors do not count.
    pub fn of(object: &Bound<PyAny>) -> PyResult<Option<Number>> {
        match plain(object) {
            Some(value) => Ok(Some(Number::Python(value))),
            None => Number::of_other(object),
        }
    }

    fn of_int(int: &Bound<PyInt>) -> PyResult<Number> {
        if let Some(value) = narrow(int) {
            return Ok(Number::Python(value.into()));
        }
        match int.extract::<u64>() {
            Ok(value) => Ok(Number::Python(Scalar::Int(value.into()))),
            Err(_) => int.extract().map(Number::Huge),
        }
    }

    fn of_other(object: &Bound<PyAny>) -> PyResult<Option<Number>> {
        let py = object.py();
        if let Ok(flag) = object.cast::<PyBool>() {
            return Ok(Some(Number::Python(flag.is_true().into())));
        }
        if numpy::is_array(object) || numpy::is_scalar(object) {
            return Ok(numpy::scalar(object)?.map(|(value, dtype)| Number::Typed(value, dtype)));
        }
        if let Ok(float) = object.cast::<PyFloat>() {
            return Ok(Some(Number::Python(float.value().into())));
        }
        if let Ok(complex) = object.cast::<PyComplex>() {
            return Ok(Some(Number::Python(C128::new(complex.real(), complex.imag()).into())));
        }
        // SAFETY: the object is alive.
        if unsafe { ffi::PyIndex_Check(object.as_ptr()) } == 0 || as_tensor(object).is_some() {
            return Ok(None);
        }
        // SAFETY: the object is alive, and the result is a new reference or null.
        let int = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyNumber_Index(object.as_ptr())) }?;
        Number::of_int(int.cast()?).map(Some)
    }
}

fn number_or_item(object: &Bound<PyAny>, what: &str) -> PyResult<Number> {
    if let Some(number) = Number::of(object)? {
        return Ok(number);
    }
    let tensor = as_tensor(object).ok_or_else(|| expected(what, object))?;
    if tensor.numel() != 1 {
        return Err(PyTypeError::new_err(format!("expected {what}, got a tensor of shape {}", Shape(&tensor.sizes()))));
    }
    engine(object.py(), || tensor.item()).map(Number::Python)
}

#[inline(always)]
pub fn scalar(object: &Bound<PyAny>) -> PyResult<Scalar> {
    plain(object).map_or_else(|| other_scalar(object), Ok)
}

fn other_scalar(object: &Bound<PyAny>) -> PyResult<Scalar> {
    match number_or_item(object, "a number")? {
        Number::Python(value) | Number::Typed(value, _) => Ok(value),
        Number::Huge(value) => Err(PyOverflowError::new_err(format!("expected an int of 64 bits, got {value:e}"))),
    }
}

#[inline(always)]
pub fn int(object: &Bound<PyAny>) -> PyResult<i64> {
    plain_int(object).map_or_else(|| other_int(object), Ok)
}

fn other_int(object: &Bound<PyAny>) -> PyResult<i64> {
    let overflow = || PyValueError::new_err(format!("expected an int that fits int64, got {object}"));
    match number_or_item(object, "an int")? {
        Number::Python(Scalar::Int(value)) | Number::Typed(Scalar::Int(value), _) => {
            value.try_into().map_err(|_| overflow())
        }
        Number::Python(Scalar::Bool(value)) => Ok(value.into()),
        Number::Huge(_) => Err(overflow()),
        _ => Err(expected("an int", object)),
    }
}

pub fn float(object: &Bound<PyAny>) -> PyResult<f64> {
    match number_or_item(object, "a float")? {
        Number::Python(Scalar::Complex(_)) | Number::Typed(Scalar::Complex(_), _) => Err(expected("a float", object)),
        Number::Python(value) | Number::Typed(value, _) => Ok(value.real()),
        Number::Huge(value) => Ok(value),
    }
}

pub fn boolean(object: &Bound<PyAny>) -> PyResult<bool> {
    if let Ok(flag) = object.cast_exact::<PyBool>() {
        return Ok(flag.is_true());
    }
    match Number::of(object)? {
        Some(Number::Python(Scalar::Bool(value)) | Number::Typed(Scalar::Bool(value), _)) => Ok(value),
        _ => Err(expected("a bool", object)),
    }
}

/// PyO3's constructors panic if memory is refused.
#[inline]
pub fn try_to_python(py: Python, value: Scalar) -> PyResult<Bound<PyAny>> {
    // SAFETY: each gives a new reference, or null with an exception set.
    unsafe {
        let raw = match value {
            Scalar::Bool(value) => ffi::PyBool_FromLong(value.into()),
            Scalar::Int(value) => match (i64::try_from(value), u64::try_from(value)) {
                (Ok(value), _) => ffi::PyLong_FromLongLong(value),
                (_, Ok(value)) => ffi::PyLong_FromUnsignedLongLong(value),
                _ => PyInt::new(py, value).into_ptr(),
            },
            Scalar::Float(value) => ffi::PyFloat_FromDouble(value),
            Scalar::Complex(value) => ffi::PyComplex_FromDoubles(value.re, value.im),
        };
        Bound::from_owned_ptr_or_err(py, raw)
    }
}

#[inline]
pub fn to_python(py: Python, value: Scalar) -> Bound<PyAny> {
    try_to_python(py, value).expect("there is memory for one number")
}
