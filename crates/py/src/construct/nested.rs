//! Reads numbers out of nested sequences, without recursion.

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use rtensor_core::{DType, Dims, MAX_DIMS, Scalar, Shape, Tensor};
use smallvec::SmallVec;

use crate::error::{OutOfMemoryError, engine, expected};
use crate::interop::buffer::Buffer;
use crate::interop::numpy;
use crate::number::{self, Number};
use crate::tensor::as_tensor;

type Object<'py> = Bound<'py, PyAny>;

/// Tensors do not count: as in PyTorch, one inside a list stands for its only value.
#[inline]
pub fn is_sequence(object: &Object) -> bool {
    object.is_exact_instance_of::<PyList>()
        // SAFETY: the object is alive.
        || unsafe { ffi::PySequence_Check(object.as_ptr()) } == 1
            && !object.is_instance_of::<PyString>()
            && as_tensor(object).is_none()
            && object.len().is_ok()
}

#[inline(always)]
fn item<'py>(sequence: &Object<'py>, position: usize) -> PyResult<Object<'py>> {
    match (sequence.cast_exact::<PyList>(), sequence.cast_exact::<PyTuple>()) {
        (Ok(list), _) => list.get_item(position),
        (_, Ok(tuple)) => tuple.get_item(position),
        _ => sequence.get_item(position),
    }
}

/// The shape that the first item at each depth implies.
fn shape(data: &Object) -> PyResult<Dims> {
    let (mut sizes, mut first) = (Dims::new(), data.clone());
    while is_sequence(&first) && sizes.len() <= MAX_DIMS {
        if !first.is_exact_instance_of::<PyList>() && numpy::is_array(&first) {
            sizes.extend_from_slice(&Buffer::open(&first)?.sizes());
            break;
        }
        sizes.push(first.len()?);
        if sizes.ends_with(&[0]) {
            break;
        }
        first = item(&first, 0)?;
    }
    if sizes.len() > MAX_DIMS {
        return Err(PyValueError::new_err(format!("expected at most {MAX_DIMS} dimensions, got more")));
    }
    Ok(sizes)
}

struct Reader {
    wanted: Option<DType>,
    inferred: Option<DType>,
    values: SmallVec<[Scalar; 8]>,
    /// The first int that no integer dtype holds.
    huge: Option<f64>,
}

impl Reader {
    #[inline(always)]
    fn note(&mut self, py: Python, dtype: DType) -> PyResult<()> {
        if self.wanted.is_none() && self.inferred != Some(dtype) {
            self.inferred = Some(self.inferred.map_or(Ok(dtype), |seen| engine(py, || seen.promote(dtype)))?);
        }
        Ok(())
    }

    #[inline(always)]
    fn read_number(&mut self, object: &Object, depth: usize) -> PyResult<()> {
        let Some(value) = number::plain(object) else { return self.read_other_number(object, depth) };
        self.values.push(value);
        self.note(object.py(), value.dtype())
    }

    fn read_other_number(&mut self, object: &Object, depth: usize) -> PyResult<()> {
        let (value, dtype) = match Number::of(object)? {
            Some(Number::Python(value)) => (value, value.dtype()),
            Some(Number::Typed(value, dtype)) => (value, dtype),
            Some(Number::Huge(value)) => {
                self.huge.get_or_insert(value);
                (Scalar::Float(value), DType::I64)
            }
            None => match as_tensor(object) {
                Some(tensor) if tensor.numel() == 1 => (engine(object.py(), || tensor.item())?, tensor.dtype()),
                _ => return Err(not_a_number(object, depth)),
            },
        };
        self.values.push(value);
        self.note(object.py(), dtype)
    }

    fn read_array(&mut self, array: &Object, sizes: &[usize], depth: usize) -> PyResult<()> {
        let (tensor, _) = Buffer::open(array)?.shared_or_copied()?;
        if *tensor.sizes() != *sizes {
            let (wanted, got) = (Shape(sizes), tensor.sizes());
            return Err(PyValueError::new_err(format!("expected shape {wanted} at dim {depth}, got {}", Shape(&got))));
        }
        self.values.extend(engine(array.py(), || tensor.scalars())?);
        self.note(array.py(), tensor.dtype())
    }

    fn read_all(&mut self, data: &Object, sizes: &[usize]) -> PyResult<()> {
        // The sequences that are open, and how many items each has given.
        let mut open = SmallVec::<[(Object, usize); 4]>::new();
        let mut next = data.clone();
        loop {
            let depth = open.len();
            match sizes[depth..] {
                [] => self.read_number(&next, depth)?,
                _ if !next.is_exact_instance_of::<PyList>() && numpy::is_array(&next) => {
                    self.read_array(&next, &sizes[depth..], depth)?
                }
                [size] => {
                    check_length(&next, size, depth)?;
                    (0..size).try_for_each(|position| self.read_number(&item(&next, position)?, depth + 1))?;
                }
                [size, ..] => {
                    check_length(&next, size, depth)?;
                    open.push((next, 0));
                }
            }
            while open.last().is_some_and(|(_, given)| *given == sizes[open.len() - 1]) {
                open.pop();
            }
            let Some((sequence, given)) = open.last_mut() else { return Ok(()) };
            next = item(sequence, *given)?;
            *given += 1;
        }
    }

    fn check_values(&self, py: Python, dtype: DType) -> PyResult<()> {
        if let Some(value) = self.huge.filter(|_| dtype.is_integer()) {
            return Err(PyRuntimeError::new_err(format!(
                "expected a value that fits {dtype} without overflow, got {value:e}"
            )));
        }
        if self.wanted.is_some_and(|dtype| !dtype.is_complex() && dtype != DType::Bool)
            && self.values.iter().any(|value| matches!(value, Scalar::Complex(_)))
        {
            return Err(PyTypeError::new_err(format!("expected real numbers for {dtype}, got a complex one")));
        }
        match dtype.is_integer() {
            true => engine(py, || self.values.iter().try_for_each(|value| value.check_fits(dtype))),
            false => Ok(()),
        }
    }
}

#[inline]
fn check_length(object: &Object, size: usize, depth: usize) -> PyResult<()> {
    if !is_sequence(object) {
        return Err(expected(&format!("a sequence of length {size} at dim {depth}"), object));
    }
    match object.len()? {
        length if length == size => Ok(()),
        length => Err(PyValueError::new_err(format!(
            "expected a sequence of length {size} at dim {depth}, got length {length}"
        ))),
    }
}

#[cold]
fn not_a_number(object: &Object, depth: usize) -> PyErr {
    match as_tensor(object).map(Tensor::sizes) {
        Some(sizes) => {
            PyValueError::new_err(format!("expected a number, got a tensor of shape {}; use stack()", Shape(&sizes)))
        }
        None if depth == 0 => expected("a number, a sequence, an array or a tensor", object),
        None => expected(&format!("a number at depth {depth}"), object),
    }
}

pub fn read(data: &Object, wanted: Option<DType>) -> PyResult<Tensor> {
    let (py, sizes) = (data.py(), shape(data)?);
    let mut reader = Reader { wanted, inferred: None, values: SmallVec::new(), huge: None };
    let count = sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    if reader.values.try_reserve_exact(count).is_err() {
        return Err(OutOfMemoryError::new_err(format!("could not allocate memory to read {count} numbers")));
    }
    reader.read_all(data, &sizes)?;
    let dtype = wanted.or(reader.inferred).unwrap_or_else(DType::default_float);
    reader.check_values(py, dtype)?;
    engine(py, || Tensor::from_scalars(reader.values.iter().copied(), &sizes, dtype))
}
