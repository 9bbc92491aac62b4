//! What goes into a call through the table, and what comes out.

use crate::backend::Generator;
use crate::dtype::{DType, Scalar};
use crate::geometry::{Dims, Layout, MemoryFormat};
use crate::storage::{Device, Storage};
use crate::tensor::Tensor;
use crate::tensor::names::Name;

/// An argument. [`Kind`](super::Kind) says which variants a parameter takes; an optional one also takes `None`.
#[derive(Clone)]
pub enum Arg<'a> {
    None,
    Tensor(&'a Tensor),
    Tensors(Vec<Tensor>),
    Number(Scalar),
    Int(i64),
    Ints(Dims<i64>),
    IntLists(Vec<Vec<i64>>),
    Float(f64),
    Floats(Vec<f64>),
    Bool(bool),
    Bools(Vec<bool>),
    Str(&'a str),
    Names(Vec<Name>),
    NamedSizes(Vec<(Name, i64)>),
    DType(DType),
    Device(Device),
    Layout(Layout),
    MemoryFormat(MemoryFormat),
    Generator(&'a Generator),
    /// With the dtype of its elements, if it has one.
    Storage(&'a Storage, Option<DType>),
}

/// A result.
pub enum Value {
    None,
    Tensor(Tensor),
    Number(Scalar),
    DType(DType),
    QScheme(crate::QScheme),
    /// A named tuple if the overload's [`Returns`](super::Returns) has fields.
    Tuple(Vec<Value>),
}

impl Value {
    /// Operators often end by reshaping a temporary, which must not leave the caller with a view.
    #[inline]
    pub(super) fn stand_alone(&self) {
        match self {
            Value::Tensor(tensor) => tensor.standalone(),
            Value::Tuple(values) => values.iter().for_each(Value::stand_alone),
            _ => {}
        }
    }

    pub(super) fn map(self, change: &dyn Fn(Tensor) -> Tensor) -> Value {
        match self {
            Value::Tensor(tensor) => Value::Tensor(change(tensor)),
            Value::Tuple(values) => Value::Tuple(values.into_iter().map(|value| value.map(change)).collect()),
            other => other,
        }
    }

    /// The tensors of the result, in order.
    pub(super) fn tensors(&self) -> Vec<&Tensor> {
        match self {
            Value::Tensor(tensor) => vec![tensor],
            Value::Tuple(values) => values.iter().flat_map(Value::tensors).collect(),
            _ => Vec::new(),
        }
    }
}

macro_rules! value_from {
    ($([$($generics:tt)*] $type:ty => |$x:pat_param| $value:expr;)+) => {$(
        impl<$($generics)*> From<$type> for Value {
            fn from($x: $type) -> Value {
                $value
            }
        }
    )+};
}

value_from! {
    [] Tensor => |tensor| Value::Tensor(tensor);
    [] Scalar => |number| Value::Number(number);
    [] bool => |x| Value::Number(x.into());
    [] i64 => |x| Value::Number(x.into());
    [] usize => |x| Value::Number(x.into());
    [] f64 => |x| Value::Number(x.into());
    [] DType => |dtype| Value::DType(dtype);
    [] crate::QScheme => |scheme| Value::QScheme(scheme);
    [T: Into<Value>] Option<T> => |value| value.map_or(Value::None, T::into);
    [T: Into<Value>] Vec<T> => |values| Value::Tuple(values.into_iter().map(T::into).collect());
    [T: Into<Value>, const N: usize] [T; N] => |values| Value::Tuple(values.map(T::into).into());
}
