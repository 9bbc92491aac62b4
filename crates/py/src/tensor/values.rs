//! A tensor's values as Python objects.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyInt, PyList};
use rtensor_core::{C128, Element, Scalar, Shape};

use super::PyTensor;
use crate::error::during;
use crate::number::{to_python, try_to_python};

impl PyTensor {
    fn only_value(&self, py: Python, operation: &'static str) -> PyResult<Scalar> {
        match self.tensor().numel() {
            1 => during(py, operation, || self.tensor().item()),
            count => Err(PyValueError::new_err(format!(
                "{operation}: expected a tensor with one element, got {count} elements"
            ))),
        }
    }

    fn only_real_value(&self, py: Python, operation: &'static str) -> PyResult<Scalar> {
        match self.only_value(py, operation)? {
            Scalar::Complex(z) if z.im == 0.0 => Ok(Scalar::Float(z.re)),
            value @ Scalar::Complex(_) => {
                during(py, operation, || rtensor_core::bail!(Runtime, "expected a real value, got {value}"))
            }
            value => Ok(value),
        }
    }
}

/// The depth is at most `MAX_DIMS`.
fn nest<'py>(
    py: Python<'py>,
    sizes: &[usize],
    values: &mut impl Iterator<Item = Scalar>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some((&size, inner)) = sizes.split_first() else {
        let value = values.next().ok_or_else(|| PyValueError::new_err("tolist: the tensor was resized meanwhile"))?;
        return try_to_python(py, value);
    };
    // SAFETY: the result is a new reference or null. A list may be freed before it is full.
    let list = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyList_New(size as isize)) }?.cast_into::<PyList>()?;
    for position in 0..size {
        list.set_item(position, nest(py, inner, values)?)?;
    }
    Ok(list.into_any())
}

#[pymethods]
impl PyTensor {
    /// The values as nested lists of Python numbers, or one number for a 0-dim tensor.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        nest(py, &self.tensor().sizes(), &mut during(py, "tolist", || self.tensor().scalars())?)
    }

    /// Counts a write that another library has made, so that autograd refuses values that it saved before.
    fn _bump_version(&self) {
        self.tensor().bump_version();
    }

    fn __len__(&self) -> PyResult<usize> {
        let first = self.tensor().sizes().first().copied();
        first.ok_or_else(|| PyTypeError::new_err("len: expected a tensor with a dimension, got a 0-dim one"))
    }

    fn __bool__(&self, py: Python) -> PyResult<bool> {
        during(py, "bool", || self.tensor().item()).map(Scalar::is_nonzero)
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyInt>().call1((to_python(py, self.only_real_value(py, "int")?),))
    }

    fn __float__(&self, py: Python) -> PyResult<f64> {
        self.only_real_value(py, "float").map(Scalar::real)
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyComplex>> {
        let value = C128::from_scalar(self.only_value(py, "complex")?);
        Ok(PyComplex::from_doubles(py, value.re, value.im))
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (dtype, sizes) = (self.tensor().dtype(), self.tensor().sizes());
        // NumPy asks this of an index first, and would take a mask of one element for a position.
        if !dtype.is_integer() || self.tensor().numel() != 1 {
            let got = format!("a {dtype} one of shape {}", Shape(&sizes));
            return Err(PyTypeError::new_err(format!("index: expected an integer tensor with one element, got {got}")));
        }
        self.__int__(py)
    }
}
