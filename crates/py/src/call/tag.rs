//! All that overload resolution knows about an argument.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyEllipsis, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use rtensor_core::{DType, Scalar};

use super::Args;
use crate::constants::{self, PyDType, PyDevice, PyLayout, PyMemoryFormat};
use crate::generator::PyGenerator;
use crate::number::Number;
use crate::overrides::{any_item, is_plain};
use crate::storage::{PyStorage, PyTypedStorage};
use crate::tensor::as_tensor;

/// `rtensor._overloads` knows these by name. A list or tuple is tagged by its first item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// A tensor that has not been looked into, which would mean taking its lock.
    AnyTensor,
    Tensor,
    /// These three have no dimensions.
    IntTensor,
    RealTensor,
    ComplexTensor,
    None,
    Bool,
    Int,
    Float,
    Complex,
    Str,
    Empty,
    Tensors,
    Bools,
    Ints,
    Floats,
    Names,
    Pairs,
    DType,
    Device,
    Layout,
    MemoryFormat,
    Generator,
    Storage,
    Dict,
    /// A tensor that may have a `__torch_function__`, or a list of tensors that holds anything else than plain ones.
    /// No binding is remembered under it.
    Subclass,
    Other,
}

const BITS: usize = 5;
const _: () = assert!((Tag::Other as usize) < 1 << BITS);

impl Tag {
    /// The tags of a call as one key, if they fit. A leading 1 records their number.
    #[inline]
    pub fn pack(args: &Args, tag: impl Fn(&Bound<PyAny>) -> Tag) -> Option<u128> {
        (args.len() * BITS < u128::BITS as usize)
            .then(|| args.iter().fold(1, |key, arg| key << BITS | tag(arg) as u128))
    }

    #[inline]
    pub fn of(object: &Bound<PyAny>) -> Tag {
        if object.is_exact_instance_of::<PyInt>() {
            Tag::Int
        } else if object.is_exact_instance_of::<PyFloat>() {
            Tag::Float
        } else if as_tensor(object).is_some() {
            Tag::AnyTensor
        } else {
            Tag::of_other(object)
        }
    }

    /// [`Tag::of`], but with [`Tag::Subclass`] for what may take the call over.
    #[inline]
    pub fn screened(object: &Bound<PyAny>) -> Tag {
        if is_plain(object) {
            return Tag::AnyTensor;
        }
        match Tag::of(object) {
            Tag::AnyTensor => Tag::Subclass,
            Tag::Tensors if any_item(object, |item| !is_plain(item)) => Tag::Subclass,
            tag => tag,
        }
    }

    pub fn in_detail(object: &Bound<PyAny>) -> Tag {
        match as_tensor(object).map(|tensor| (tensor.ndim(), tensor.dtype())) {
            None => Tag::of(object),
            Some((0, dtype)) if dtype.is_complex() => Tag::ComplexTensor,
            Some((0, dtype)) if dtype.is_float() || dtype == DType::Bool => Tag::RealTensor,
            Some((0, _)) => Tag::IntTensor,
            Some(_) => Tag::Tensor,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Tag::Bool | Tag::Int | Tag::Float | Tag::Complex)
    }

    fn of_other(object: &Bound<PyAny>) -> Tag {
        if let Ok(tuple) = object.cast::<PyTuple>() {
            return Tag::of_list(tuple.iter().next());
        }
        if let Ok(list) = object.cast::<PyList>() {
            return Tag::of_list(list.iter().next());
        }
        match object {
            _ if object.is_none() => Tag::None,
            _ if object.is_exact_instance_of::<PyBool>() => Tag::Bool,
            _ if object.is_exact_instance_of::<PyDType>() => Tag::DType,
            _ if object.is_instance_of::<PyString>() => Tag::Str,
            _ if object.is_exact_instance_of::<PyDevice>() => Tag::Device,
            _ if object.is_exact_instance_of::<PyLayout>() => Tag::Layout,
            _ if object.is_exact_instance_of::<PyMemoryFormat>() => Tag::MemoryFormat,
            _ if object.is_exact_instance_of::<PyGenerator>() => Tag::Generator,
            _ if object.is_instance_of::<PyStorage>() || object.is_instance_of::<PyTypedStorage>() => Tag::Storage,
            _ if object.is_instance_of::<PyDict>() => Tag::Dict,
            _ if object.is_instance_of::<PyType>() && constants::dtype(object).is_ok() => Tag::DType,
            _ => Tag::of_number(object),
        }
    }

    fn of_number(object: &Bound<PyAny>) -> Tag {
        match Number::of(object) {
            Ok(Some(Number::Python(value) | Number::Typed(value, _))) => match value {
                Scalar::Bool(_) => Tag::Bool,
                Scalar::Int(_) => Tag::Int,
                Scalar::Float(_) => Tag::Float,
                Scalar::Complex(_) => Tag::Complex,
            },
            Ok(Some(Number::Huge(_))) => Tag::Int,
            Ok(None) | Err(_) => Tag::Other,
        }
    }

    fn of_list(first: Option<Bound<PyAny>>) -> Tag {
        let Some(first) = first else { return Tag::Empty };
        match &first {
            _ if first.is_exact_instance_of::<PyInt>() => Tag::Ints,
            _ if as_tensor(&first).is_some() => Tag::Tensors,
            _ if first.is_none() || first.is_instance_of::<PyString>() || first.is_instance_of::<PyEllipsis>() => {
                Tag::Names
            }
            _ if first.is_instance_of::<PyTuple>() || first.is_instance_of::<PyList>() => Tag::Pairs,
            _ => match Tag::of_number(&first) {
                Tag::Bool => Tag::Bools,
                Tag::Int => Tag::Ints,
                Tag::Float => Tag::Floats,
                _ => Tag::Other,
            },
        }
    }
}
