//! Square brackets.

use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PyList, PySlice, PyString, PyTuple};
use rtensor_core::ops::Index;
use rtensor_core::{DType, MAX_DIMS, Operand, Scalar, Tensor};
use smallvec::SmallVec;

use super::operators::Other;
use super::{PyTensor, as_tensor, unwrap, wrap};
use crate::call::Args;
use crate::construct;
use crate::error::{during, engine, expected, warn, within};
use crate::interop::numpy;
use crate::number::{self, Number};
use crate::overrides::{self, Handlers, any_item, any_mode, is_plain, may_override};

/// Each takes a dimension or adds one, but for the ellipsis.
const MOST_INDICES: usize = 2 * MAX_DIMS + 1;

type Indices = SmallVec<[Index; 4]>;
/// Whether autograd will save the indices. It is asked only about arrays.
type IsRecorded<'a> = &'a dyn Fn() -> bool;

#[inline]
fn parse(key: &Bound<PyAny>, indices: &mut Indices, is_recorded: IsRecorded) -> PyResult<()> {
    if key.is_exact_instance_of::<PyInt>() {
        return push(key, indices, is_recorded);
    }
    if let Ok(items) = key.cast::<PyTuple>() {
        if items.len() > MOST_INDICES {
            return Err(PyIndexError::new_err(format!(
                "index: expected at most {MOST_INDICES} indices, got {}",
                items.len()
            )));
        }
        return items.iter_borrowed().try_for_each(|item| push(&item, indices, is_recorded));
    }
    if let Ok(items) = key.cast::<PyList>()
        && stands_for_tuple(items)
    {
        warn(key.py(), "indexing with a list of indices for several dimensions is deprecated; use a tuple")?;
        return parse(&items.to_tuple(), indices, is_recorded);
    }
    push(key, indices, is_recorded)
}

/// PyTorch keeps an old rule of NumPy's for a short list that holds anything but numbers.
fn stands_for_tuple(items: &Bound<PyList>) -> bool {
    items.len() < 32
        && items.iter().any(|item| !item.is_instance_of::<PyString>() && matches!(Number::of(&item), Ok(None)))
}

#[inline(always)]
fn push(item: &Bound<PyAny>, indices: &mut Indices, is_recorded: IsRecorded) -> PyResult<()> {
    if !push_basic(item, indices)? {
        *indices.last_mut().expect("a placeholder was pushed") = other_index(item, is_recorded)?;
    }
    Ok(())
}

/// Pushes an int, a slice, `None` or an ellipsis, or else a placeholder. Tells which it was.
#[inline(always)]
fn push_basic(item: &Bound<PyAny>, indices: &mut Indices) -> PyResult<bool> {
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
    } else if item.is_instance_of::<PyEllipsis>() {
        *slot = Index::Ellipsis;
    } else if !item.is_none() {
        return Ok(false);
    }
    Ok(true)
}

fn other_index(item: &Bound<PyAny>, is_recorded: IsRecorded) -> PyResult<Index> {
    if let Some(tensor) = as_tensor(item) {
        return Ok(Index::Tensor(tensor.clone()));
    }
    match Number::of(item)? {
        Some(Number::Python(Scalar::Bool(flag)) | Number::Typed(Scalar::Bool(flag), _)) => Ok(Index::Bool(flag)),
        Some(Number::Python(Scalar::Int(_)) | Number::Typed(Scalar::Int(_), _) | Number::Huge(_)) => {
            number::int(item).map(Index::Int).map_err(|_| too_large(item))
        }
        None if construct::is_sequence(item) => {
            let tensor = construct::operand(item, is_recorded()).map_err(|error| within(item.py(), "index", error))?;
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

#[inline(always)]
fn may_be_overridden(this: &Bound<PyAny>, key: &Bound<PyAny>) -> bool {
    let is_special = |item: &Bound<PyAny>| !item.is_exact_instance_of::<PySlice>() && may_override(item);
    let is_unusual = || may_override(key) || any_item(key, is_special);
    any_mode()
        || !is_plain(this)
        || !key.is_exact_instance_of::<PyInt>() && !key.is_exact_instance_of::<PySlice>() && is_unusual()
}

#[cold]
fn offer<'py>(name: &str, args: &Args<'_, 'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let operands = overrides::with_items(args, |_| true);
    match Handlers::among(&operands)? {
        Some(handlers) => handlers.call_with(&overrides::member(args[0].py(), name)?, args, None).map(Some),
        None => overrides::check_no_dispatch("index", &operands).map(|()| None),
    }
}

#[inline(always)]
fn get<'py>(this: &Bound<'py, PyTensor>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let tensor = unwrap(this);
    // One integer is the commonest index, and needs no list.
    if let Some(position) = number::plain_int(key).filter(|_| !tensor.is_special() && !tensor.has_names()) {
        return wrap(this.py(), during(this.py(), "index", || tensor.row(position))?).map(Bound::into_any);
    }
    let mut indices = Indices::new();
    parse(key, &mut indices, &|| tensor.requires_grad())?;
    indexed(this, &indices)
}

#[inline(always)]
fn indexed<'py>(this: &Bound<'py, PyTensor>, indices: &[Index]) -> PyResult<Bound<'py, PyAny>> {
    let tensor = unwrap(this);
    let index = || if tensor.is_special() { tensor.index_special(indices) } else { tensor.index(indices) };
    wrap(this.py(), during(this.py(), "index", index)?).map(Bound::into_any)
}

/// Parses a tuple of basic indices, which cannot override anything, in one pass. Tells whether it was one.
#[inline(always)]
fn parse_basic(key: &Bound<PyAny>, indices: &mut Indices) -> PyResult<bool> {
    let Ok(items) = key.cast_exact::<PyTuple>() else { return Ok(false) };
    for item in items.iter_borrowed() {
        if indices.len() == MOST_INDICES || !push_basic(&item, indices)? {
            return Ok(false);
        }
    }
    Ok(true)
}

#[inline(always)]
fn set<'py>(this: &Bound<'py, PyTensor>, key: &Bound<'py, PyAny>, value: &Bound<'py, PyAny>) -> PyResult<()> {
    let (py, mut indices) = (this.py(), Indices::new());
    parse(key, &mut indices, &|| unwrap(this).requires_grad() || as_tensor(value).is_some_and(Tensor::requires_grad))?;
    let array;
    let value = match (as_tensor(value), value.extract()) {
        (Some(tensor), _) => Operand::Tensor(tensor),
        (None, Ok(Other::TensorOrNumber(_))) => Operand::Number(number::scalar(value)?),
        (None, Ok(Other::Array(_))) => {
            array = construct::operand(value, false)?;
            Operand::Tensor(&array)
        }
        (None, Err(_)) => return Err(within(py, "assignment", expected("a Tensor, a number or an array", value))),
    };
    during(py, "assignment", || unwrap(this).assign(&indices, value))
}

#[cold]
#[inline(never)]
fn offer_get<'py>(this: &Bound<'py, PyTensor>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let args = [this.as_any().as_borrowed(), key.as_borrowed()];
    if let Some(result) = offer("__getitem__", &args)? {
        return Ok(result);
    }
    let _span = crate::profiler::operator("index", &args);
    get(this, key)
}

#[cold]
#[inline(never)]
fn offer_set<'py>(this: &Bound<'py, PyTensor>, key: &Bound<'py, PyAny>, value: &Bound<'py, PyAny>) -> PyResult<()> {
    let args = [this.as_any().as_borrowed(), key.as_borrowed(), value.as_borrowed()];
    if offer("__setitem__", &args)?.is_some() {
        return Ok(());
    }
    let _span = crate::profiler::operator("index_put_", &args);
    set(this, key, value)
}

#[pymethods]
impl PyTensor {
    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let mut indices = Indices::new();
        if !any_mode() && is_plain(this) && parse_basic(key, &mut indices)? {
            return indexed(this, &indices);
        }
        if may_be_overridden(this, key) { offer_get(this, key) } else { get(this, key) }
    }

    fn __setitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if may_be_overridden(this, key) || may_override(value) {
            offer_set(this, key, value)
        } else {
            set(this, key, value)
        }
    }

    fn __delitem__(&self, _key: &Bound<PyAny>) -> PyResult<()> {
        Err(PyTypeError::new_err("a tensor's elements cannot be deleted"))
    }
}
