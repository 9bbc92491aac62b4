//! The functions of `rtensor.th` and `rtensor.thc`, made from the core's table, and the handles that C code takes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::ffi::{Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use rtensor_core::th::{self, Arg, Function, Kind, Value, handles};
use rtensor_core::{DType, Scalar};
use smallvec::SmallVec;

use crate::call::{Args, builtin, raised};
use crate::constants::PyDType;
use crate::error::{during, engine, expected, from_panic, within};
use crate::number;
use crate::storage::PyTypedStorage;
use crate::tensor::{as_tensor, wrap};

/// One function for one dtype. It is the `__self__` of the builtins that call it.
#[pyclass(frozen, module = "rtensor._C", name = "_LegacyFunction")]
struct Legacy {
    function: &'static Function,
    dtype: DType,
    /// Whether an ignored state comes before the function's own parameters.
    adds_state: bool,
    /// For a function that reads or writes one element, the number of indices.
    rank: Option<usize>,
}

/// Keeps the memory behind a pointer alive.
#[pyclass(frozen, module = "rtensor._C", name = "_Data")]
struct Data {
    _memory: th::Data,
}

fn object_argument(object: &Bound<PyAny>) -> PyResult<Arg> {
    if let Some(tensor) = as_tensor(object) {
        return Ok(Arg::Tensor(tensor.clone()));
    }
    match object.cast::<PyTypedStorage>() {
        Ok(storage) => Ok(Arg::Storage(storage.get().0.clone(), storage.get().1)),
        Err(_) if object.is_none() => Ok(Arg::Null),
        Err(_) => Err(expected("a tensor, a typed storage or None", object)),
    }
}

/// The first `count` items of a list, or all of them.
fn items<T>(list: &Bound<PyAny>, count: Option<usize>, convert: fn(&Bound<PyAny>) -> PyResult<T>) -> PyResult<Vec<T>> {
    let (len, py) = (list.len()?, list.py());
    let count = engine(py, || Function::checked_count(count.unwrap_or(len) as i64))?;
    if len < count {
        return Err(PyRuntimeError::new_err(format!("expected a list of at least {count} items, got {len}")));
    }
    (0..count).map(|position| convert(&list.get_item(position)?)).collect()
}

#[inline]
fn integer(object: &Bound<PyAny>) -> PyResult<i64> {
    number::plain_int(object).map_or_else(|| other_integer(object), Ok)
}

/// TH reports an integer that is too large as it does any other bad value.
#[cold]
fn other_integer(object: &Bound<PyAny>) -> PyResult<i64> {
    number::int(object).map_err(|error| match error.is_instance_of::<PyTypeError>(object.py()) {
        true => error,
        false => PyRuntimeError::new_err(error.value(object.py()).to_string()),
    })
}

impl Legacy {
    #[inline]
    fn argument(&self, kind: Kind, object: &Bound<PyAny>, all: &Args) -> PyResult<Arg> {
        let is_list = || object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
        let count = || {
            let count = self.function.count_position().map_or(Ok(0), |position| integer(&all[position]))?;
            engine(object.py(), || Function::checked_count(count)).map(Some)
        };
        Ok(match kind {
            Kind::State => Arg::Null,
            Kind::Char | Kind::Int | Kind::Count | Kind::Long => Arg::Int(integer(object)?),
            Kind::Real => Arg::Real(number::scalar(object)?),
            Kind::Sizes if is_list() => Arg::Longs(items(object, None, integer)?),
            Kind::Longs if is_list() => Arg::Longs(items(object, count()?, integer)?),
            Kind::Tensors if is_list() => Arg::Tensors(items(object, count()?, |item| match object_argument(item)? {
                Arg::Tensor(tensor) => Ok(tensor),
                Arg::Null => Err(PyRuntimeError::new_err("expected a list of tensors, got None in it")),
                _ => Err(expected("a list of tensors", item)),
            })?),
            Kind::Longs | Kind::Tensors if !object.is_none() => return Err(expected("a list", object)),
            _ => object_argument(object)?,
        })
    }

    /// The ordinary call of a function that reads or writes one element, without its table's generality.
    #[inline]
    fn access_element<'py>(&self, py: Python<'py>, given: &Args<'_, 'py>) -> Option<Bound<'py, PyAny>> {
        let (rank, given) = (self.rank?, given.get(usize::from(self.adds_state)..)?);
        let (tensor, mut indices) =
            (as_tensor(given.first().filter(|_| given.len() == self.function.params.len())?)?, [0; 4]);
        for (index, object) in indices.iter_mut().zip(&given[1..=rank]) {
            *index = number::plain_int(object)?;
        }
        let Some(value) = given.get(rank + 1) else {
            return th::access_element(tensor, self.dtype, &indices[..rank], None)
                .map(|found| number::to_python(py, found));
        };
        let is_exact =
            |value: &Scalar| (self.dtype.is_float() || matches!(value, Scalar::Int(_))) && value.fits(self.dtype);
        let value = number::plain(value).filter(is_exact)?;
        th::access_element(tensor, self.dtype, &indices[..rank], Some(value)).map(|_| py.None().into_bound(py))
    }

    #[inline(never)]
    fn call<'py>(&self, py: Python<'py>, given: &Args<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
        let (Function { name, params, .. }, skipped) = (self.function, usize::from(self.adds_state));
        if given.len() != params.len() + skipped {
            let (wanted, count) = (params.len() + skipped, given.len());
            return Err(PyTypeError::new_err(format!("{name}: expected {wanted} arguments, got {count}")));
        }
        let (given, mut args) = (&given[skipped..], SmallVec::<[Arg; 6]>::new());
        for (&(_, kind), object) in params.iter().zip(given) {
            args.push(self.argument(kind, object, given).map_err(|error| within(py, name, error))?);
        }
        match engine(py, || self.function.call(self.dtype, &args))? {
            Value::None => Ok(py.None().into_bound(py)),
            Value::Number(number) => Ok(number::to_python(py, number)),
            Value::Tensor(tensor) => wrap(py, tensor).map(Bound::into_any),
            Value::Storage(storage, dtype) => Bound::new(py, PyTypedStorage(storage, dtype)).map(Bound::into_any),
            Value::Text(text) => Ok(PyString::new(py, &text).into_any()),
            Value::Data(data) => {
                let (address, dtype) =
                    (number::to_python(py, Scalar::from(data.address)), PyDType::object(py, self.dtype)?);
                py.import("rtensor.th._binding")?.call_method1("pointer", (address, dtype, Data { _memory: data }))
            }
        }
    }
}

unsafe extern "C" fn entry(
    this: *mut PyObject,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this by the fastcall convention, with the `Legacy` that it was bound to. `Borrowed` is a
    // transparent pointer.
    let (py, this, given) = unsafe {
        let py = Python::assume_attached();
        let given: &Args =
            if positional == 0 { &[] } else { std::slice::from_raw_parts(args.cast(), positional as usize) };
        (py, Borrowed::from_ptr(py, this).cast_unchecked::<Legacy>(), given)
    };
    let call = || match keywords.is_null() {
        true => this.get().access_element(py, given).map_or_else(|| this.get().call(py, given), Ok),
        false => Err(PyTypeError::new_err(format!("{}: expected no keywords, got some", this.get().function.name))),
    };
    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| Err(from_panic(payload)));
    outcome.map_or_else(|error| raised(py, error), Bound::into_ptr)
}

#[pymethods]
impl Legacy {
    #[getter]
    fn name(&self) -> &'static str {
        self.function.name
    }

    /// The kind of the result, and then of each parameter.
    #[getter]
    fn kinds(&self) -> Vec<String> {
        let params = self.function.params.iter().map(|param| param.1);
        [self.function.returns].into_iter().chain(params).map(|kind| format!("{kind:?}")).collect()
    }

    #[getter]
    fn entry_point(&self) -> Option<usize> {
        (self.function.entry_point)(self.dtype)
    }

    fn builtin<'py>(&self, py: Python<'py>, module: &str, name: &str, adds_state: bool) -> PyResult<Bound<'py, PyAny>> {
        let params = adds_state.then_some("state").into_iter().chain(self.function.params.iter().map(|param| param.0));
        let params: Vec<_> = params.collect();
        let end = if params.is_empty() { "" } else { ", /" };
        let doc = format!("{name}({}{end})\n--\n\n{}", params.join(", "), self.function.doc.trim());
        builtin(Bound::new(py, Legacy { adds_state, ..*self })?.as_any(), module, name, &doc, entry)
    }
}

#[pyfunction]
fn _legacy_functions(dtype: &PyDType, math: bool) -> Vec<Legacy> {
    let table = if math { th::MATH } else { th::TENSOR };
    let rank = |function: &Function| {
        let count = |kind| function.params.iter().filter(|param| param.1 == kind).count();
        let is_access = !math && (function.returns == Kind::Real || count(Kind::Real) > 0);
        is_access.then(|| count(Kind::Long))
    };
    table.iter().map(|&function| Legacy { function, dtype: dtype.0, adds_state: false, rank: rank(function) }).collect()
}

/// A Python object that C code may let go of on any thread.
struct Kept(Option<Py<PyAny>>);

impl Drop for Kept {
    fn drop(&mut self) {
        Python::try_attach(|_| self.0 = None);
    }
}

/// A handle to a tensor or a typed storage, for the `p_` functions. It keeps the object alive until it is freed.
#[pyfunction]
#[pyo3(signature = (obj, /))]
fn _legacy_handle(obj: &Bound<PyAny>) -> PyResult<handles::Handle> {
    let object = object_argument(obj).map_err(|error| within(obj.py(), "handle", error))?;
    during(obj.py(), "handle", || handles::own(object, Some(Box::new(Kept(Some(obj.clone().unbind()))))))
}

/// The tensor or storage behind a handle, or None for 0.
#[pyfunction]
fn _legacy_object(py: Python, handle: handles::Handle) -> PyResult<Option<Bound<PyAny>>> {
    Ok(match engine(py, || handles::object(handle))? {
        Arg::Tensor(tensor) => Some(wrap(py, tensor)?.into_any()),
        Arg::Storage(storage, dtype) => Some(Bound::new(py, PyTypedStorage(storage, dtype))?.into_any()),
        _ => None,
    })
}

#[pyfunction]
fn _legacy_error() -> Option<String> {
    th::take_last_error()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _legacy_functions, _legacy_handle, _legacy_object, _legacy_error);
    Ok(())
}
