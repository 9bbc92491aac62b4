//! Python objects to the table's arguments, and its results back.

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyString, PyTuple};
use rtensor_core::registry::{Arg, Kind, UNCHANGED, Value};
use rtensor_core::{Dims, Tensor};

use super::{Args, Tag};
use crate::constants::{self, PyDType, PyLayout, PyMemoryFormat};
use crate::error::{engine, expected};
use crate::generator::PyGenerator;
use crate::number;
use crate::storage::{PyStorage, PyTypedStorage};
use crate::tensor::{as_tensor, wrap};

/// Replaces an `Arg::None`. An `Arg` is large, and moving one just after it was written stalls the processor, so the
/// commonest are built where they will stay.
#[inline(always)]
pub fn put<'a>(slot: &mut Arg<'a>, arg: Arg<'a>) {
    std::mem::forget(std::mem::replace(slot, arg));
}

#[inline(always)]
pub fn put_argument<'a>(slot: &mut Arg<'a>, kind: Kind, object: &'a Bound<PyAny>) -> PyResult<()> {
    if let Kind::Tensor | Kind::Operand = kind
        && let Some(tensor) = as_tensor(object)
    {
        put(slot, Arg::Tensor(tensor));
    } else if let Kind::Int | Kind::Dim = kind
        && let Some(value) = number::plain_int(object)
    {
        put(slot, Arg::Int(value));
    } else if let Kind::Operand | Kind::Number = kind
        && let Some(value) = number::plain(object)
    {
        put(slot, Arg::Number(value));
    } else if matches!(kind, Kind::Ints | Kind::Dims) && object.is_exact_instance_of::<PyInt>() {
        put_spread(slot, Kind::Ints, &[object.as_borrowed()])?;
    } else {
        put(slot, argument(kind, object)?);
    }
    Ok(())
}

/// A list whose items were given as separate arguments.
#[inline(always)]
pub fn put_spread(slot: &mut Arg, kind: Kind, items: &Args) -> PyResult<()> {
    if kind != Kind::Ints {
        put(slot, list(kind, items.iter().map(|item| Borrowed::to_owned(*item)))?);
        return Ok(());
    }
    put(slot, Arg::Ints(Dims::new()));
    let Arg::Ints(ints) = slot else { unreachable!() };
    for item in items {
        ints.push(number::int(item)?);
    }
    Ok(())
}

/// The overload was chosen by tags alone, so this still checks all that it reads.
#[inline(never)]
pub fn argument<'a>(kind: Kind, object: &'a Bound<PyAny>) -> PyResult<Arg<'a>> {
    Ok(match kind {
        _ if object.is_none() => Arg::None,
        Kind::Tensor => Arg::Tensor(tensor(object)?),
        Kind::Operand if as_tensor(object).is_some() => Arg::Tensor(tensor(object)?),
        Kind::Operand | Kind::Number => Arg::Number(number::scalar(object)?),
        Kind::Dim if object.is_instance_of::<PyString>() => Arg::Str(text(object)?),
        Kind::Int | Kind::Dim => Arg::Int(number::int(object)?),
        Kind::Float => Arg::Float(number::float(object)?),
        Kind::Bool => Arg::Bool(number::boolean(object)?),
        Kind::Str => Arg::Str(text(object)?),
        Kind::DType => Arg::DType(constants::dtype(object)?),
        Kind::Device => Arg::Device(constants::device(object)?),
        Kind::Layout => Arg::Layout(object.cast::<PyLayout>()?.get().0),
        Kind::MemoryFormat => Arg::MemoryFormat(object.cast::<PyMemoryFormat>()?.get().0),
        Kind::Generator => Arg::Generator(&object.cast::<PyGenerator>()?.get().0),
        Kind::Storage => match object.cast::<PyTypedStorage>() {
            Ok(typed) => Arg::Storage(&typed.get().0, Some(typed.get().1)),
            Err(_) => {
                let untyped = object.cast::<PyStorage>()?.get();
                Arg::Storage(crate::error::engine(object.py(), || untyped.storage())?, None)
            }
        },
        Kind::Tensors
        | Kind::Ints
        | Kind::IntList
        | Kind::Sizes
        | Kind::IntLists
        | Kind::NamedSizes
        | Kind::Dims
        | Kind::Floats
        | Kind::Bools
        | Kind::Names => {
            if let Ok(items) = object.cast::<PyTuple>() {
                check_room_for(object.py(), kind, items.len())?;
                list(kind, items.iter())?
            } else if let Ok(items) = object.cast::<PyList>() {
                check_room_for(object.py(), kind, items.len())?;
                list(kind, items.iter())?
            } else {
                list(kind, std::iter::once(object.clone()))?
            }
        }
    })
}

/// Operators keep several lists as long as one that they are given, and may make a view and a node for each tensor.
#[inline]
pub fn check_room_for(py: Python, kind: Kind, count: usize) -> PyResult<()> {
    let bytes_each = if kind == Kind::Tensors { 1536 } else { 128 };
    engine(py, || rtensor_core::check_room(count, bytes_each))
}

fn list<'py>(kind: Kind, items: impl Iterator<Item = Bound<'py, PyAny>>) -> PyResult<Arg<'static>> {
    let mut items = items.peekable();
    let is_named = |first: &Bound<PyAny>| matches!(Tag::of(first), Tag::Str | Tag::None);
    Ok(match kind {
        Kind::Tensors => Arg::Tensors(items.map(|item| tensor(&item).cloned()).collect::<PyResult<_>>()?),
        Kind::Floats => Arg::Floats(items.map(|item| number::float(&item)).collect::<PyResult<_>>()?),
        Kind::Bools => Arg::Bools(items.map(|item| number::boolean(&item)).collect::<PyResult<_>>()?),
        Kind::Sizes => {
            let size = |item: Bound<PyAny>| if item.is_none() { Ok(UNCHANGED) } else { number::int(&item) };
            Arg::Ints(items.map(size).collect::<PyResult<_>>()?)
        }
        Kind::IntLists => {
            let ints = |list: Bound<PyAny>| list.try_iter()?.map(|item| number::int(&item?)).collect();
            Arg::IntLists(items.map(ints).collect::<PyResult<_>>()?)
        }
        Kind::NamedSizes => Arg::NamedSizes(items.map(|item| named_size(&item)).collect::<PyResult<_>>()?),
        _ if kind == Kind::Names || kind == Kind::Dims && items.peek().is_some_and(is_named) => {
            Arg::Names(items.map(|item| name(&item)).collect::<PyResult<_>>()?)
        }
        _ => {
            let mut ints = Dims::new();
            for item in items {
                ints.push(number::int(&item)?);
            }
            Arg::Ints(ints)
        }
    })
}

fn tensor<'a>(object: &'a Bound<PyAny>) -> PyResult<&'a Tensor> {
    as_tensor(object).ok_or_else(|| expected("a Tensor", object))
}

fn text<'a>(object: &'a Bound<PyAny>) -> PyResult<&'a str> {
    object.cast::<PyString>().map_err(|_| expected("a str", object))?.to_str()
}

fn name(object: &Bound<PyAny>) -> PyResult<Option<String>> {
    if object.is_none() { Ok(None) } else { Ok(Some(text(object)?.to_owned())) }
}

fn named_size(pair: &Bound<PyAny>) -> PyResult<(Option<String>, i64)> {
    let [label, size]: [Bound<PyAny>; 2] = pair.extract().map_err(|_| expected("a name and a size", pair))?;
    Ok((name(&label)?, number::int(&size)?))
}

#[inline]
pub fn result(py: Python, value: Value) -> PyResult<Bound<PyAny>> {
    match value {
        Value::Tensor(tensor) => wrap(py, tensor).map(Bound::into_any),
        Value::None => Ok(py.None().into_bound(py)),
        Value::Number(value) => Ok(number::to_python(py, value)),
        Value::DType(dtype) => PyDType::object(py, dtype).map(Bound::into_any),
        Value::QScheme(scheme) => constants::PyQScheme::object(py, scheme).map(Bound::into_any),
        Value::Tuple(values) => results(py, values).map(Bound::into_any),
    }
}

pub fn results(py: Python, values: Vec<Value>) -> PyResult<Bound<PyTuple>> {
    PyTuple::new(py, values.into_iter().map(|value| result(py, value)).collect::<PyResult<Vec<_>>>()?)
}
