//! A tensor's values as Python objects.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyInt, PyList};
use rtensor_core::{C128, Element, Scalar, Shape};

use super::{PyTensor, unwrap};
use crate::error::during;
use crate::number::{to_python, try_to_python};
use crate::overrides::offer_method;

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

    fn only_int<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyInt>().call1((to_python(py, self.only_real_value(py, "int")?),))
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

    fn __len__(this: &Bound<Self>) -> PyResult<usize> {
        if let Some(result) = offer_method("__len__", this)? {
            return result.extract();
        }
        let first = unwrap(this).sizes().first().copied();
        first.ok_or_else(|| PyTypeError::new_err("len: expected a tensor with a dimension, got a 0-dim one"))
    }

    fn __bool__(this: &Bound<Self>) -> PyResult<bool> {
        match offer_method("__bool__", this)? {
            Some(result) => result.extract(),
            None => during(this.py(), "bool", || match unwrap(this) {
                sparse if sparse.is_sparse() && sparse.numel() == 1 => sparse.to_dense()?.item(),
                other => other.item(),
            })
            .map(Scalar::is_nonzero),
        }
    }

    fn __int__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        offer_method("__int__", this)?.map_or_else(|| this.get().only_int(this.py()), Ok)
    }

    fn __float__(this: &Bound<Self>) -> PyResult<f64> {
        match offer_method("__float__", this)? {
            Some(result) => result.extract(),
            None => this.get().only_real_value(this.py(), "float").map(Scalar::real),
        }
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyComplex>> {
        let value = C128::from_scalar(self.only_value(py, "complex")?);
        Ok(PyComplex::from_doubles(py, value.re, value.im))
    }

    fn __index__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        if let Some(result) = offer_method("__index__", this)? {
            return Ok(result);
        }
        let (dtype, sizes) = (unwrap(this).dtype(), unwrap(this).sizes());
        // NumPy asks this of an index first, and would take a mask of one element for a position.
        if !dtype.is_integer() || unwrap(this).numel() != 1 {
            let got = format!("a {dtype} one of shape {}", Shape(&sizes));
            return Err(PyTypeError::new_err(format!("index: expected an integer tensor with one element, got {got}")));
        }
        this.get().only_int(this.py())
    }
}
