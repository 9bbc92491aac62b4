//! Square brackets.

use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PyList, PySlice, PyString, PyTuple};
use rtensor_core::ops::Index;
use rtensor_core::{DType, Operand, Scalar};
use smallvec::SmallVec;

use super::operators::Other;
use super::{PyTensor, as_tensor, unwrap, wrap};
use crate::construct;
use crate::error::{during, engine, expected, warn, within};
use crate::interop::numpy;
use crate::number::{self, Number};

type Indices = SmallVec<[Index; 4]>;

#[inline]
fn parse(key: &Bound<PyAny>, indices: &mut Indices) -> PyResult<()> {
    if key.is_exact_instance_of::<PyInt>() {
        return push(key, indices);
    }
    if let Ok(items) = key.cast::<PyTuple>() {
        return items.iter_borrowed().try_for_each(|item| push(&item, indices));
    }
    if let Ok(items) = key.cast::<PyList>()
        && stands_for_tuple(items)
    {
        warn(key.py(), "indexing with a list of indices for several dimensions is deprecated; use a tuple")?;
        return parse(&items.to_tuple(), indices);
    }
    push(key, indices)
}

/// PyTorch keeps an old rule of NumPy's for a short list that holds anything but numbers.
fn stands_for_tuple(items: &Bound<PyList>) -> bool {
    items.len() < 32
        && items.iter().any(|item| !item.is_instance_of::<PyString>() && matches!(Number::of(&item), Ok(None)))
}

#[inline(always)]
fn push(item: &Bound<PyAny>, indices: &mut Indices) -> PyResult<()> {
    // Overwriting a placeholder builds the index where it will stay.
    indices.push(Index::NewAxis);
    let slot = indices.last_mut().expect("it was just pushed");
    if let Some(position) = number::plain_int(item) {
        *slot = Index::Int(position);
    } else if item.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: the object is a slice. Omitted and enormous bounds come back as the extremes of their type.
        if unsafe { ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
            return Err(PyErr::fetch(item.py()));
        }
        let stop = (stop != isize::MAX || step < 0).then_some(stop as i64);
        *slot = Index::Slice { start: Some(start as i64), stop, step: step as i64 };
    } else if !item.is_none() {
        *slot = other_index(item)?;
    }
    Ok(())
}

fn other_index(item: &Bound<PyAny>) -> PyResult<Index> {
    if item.is_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    if let Some(tensor) = as_tensor(item) {
        return Ok(Index::Tensor(tensor.clone()));
    }
    match Number::of(item)? {
        Some(Number::Python(Scalar::Bool(flag)) | Number::Typed(Scalar::Bool(flag), _)) => Ok(Index::Bool(flag)),
        Some(Number::Python(Scalar::Int(_)) | Number::Typed(Scalar::Int(_), _) | Number::Huge(_)) => {
            number::int(item).map(Index::Int).map_err(|_| too_large(item))
        }
        None if construct::is_sequence(item) => {
            let tensor = construct::shared_if_possible(item).map_err(|error| within(item.py(), "index", error))?;
            // An empty list has no dtype of its own, and counts as positions.
            let is_empty_list = tensor.numel() == 0 && !numpy::is_array(item);
            engine(item.py(), || if is_empty_list { tensor.to_dtype(DType::I64) } else { Ok(tensor) })
                .map(Index::Tensor)
        }
        _ => Err(PyIndexError::new_err(format!(
            "index: expected an int, a slice, an ellipsis, None, a bool, a tensor or a sequence, got {}",
            item.get_type().name()?
        ))),
    }
}

#[cold]
fn too_large(item: &Bound<PyAny>) -> PyErr {
    PyIndexError::new_err(format!("index: expected an int that fits int64, got {item}"))
}

#[pymethods]
impl PyTensor {
    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<PyAny>) -> PyResult<Bound<'py, PyTensor>> {
        let mut indices = Indices::new();
        parse(key, &mut indices)?;
        let tensor = unwrap(this);
        let index = || if tensor.is_special() { tensor.index_special(&indices) } else { tensor.index(&indices) };
        wrap(this.py(), during(this.py(), "index", index)?)
    }

    fn __setitem__(this: &Bound<Self>, key: &Bound<PyAny>, value: &Bound<PyAny>) -> PyResult<()> {
        let (py, mut indices) = (this.py(), Indices::new());
        parse(key, &mut indices)?;
        let array;
        let value = match (as_tensor(value), value.extract()) {
            (Some(tensor), _) => Operand::Tensor(tensor),
            (None, Ok(Other::TensorOrNumber(_))) => Operand::Number(number::scalar(value)?),
            (None, Ok(Other::Array(_))) => {
                array = construct::shared_if_possible(value)?;
                Operand::Tensor(&array)
            }
            (None, Err(_)) => return Err(within(py, "assignment", expected("a Tensor, a number or an array", value))),
        };
        during(py, "assignment", || unwrap(this).assign(&indices, value))
    }

    fn __delitem__(&self, _key: &Bound<PyAny>) -> PyResult<()> {
        Err(PyTypeError::new_err("a tensor's elements cannot be deleted"))
    }
}
