//! Python's operators, each of which calls a name in the table.

// The code that PyO3 generates for slots takes on this crate's lints when it comes from a macro of ours.
#![allow(unsafe_op_in_unsafe_fn)]

use std::sync::LazyLock;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use rtensor_core::registry::Namespace;
use rtensor_core::{DType, Tensor};

use super::{PyTensor, as_tensor, wrap};
use crate::call::{Callable, Tag, find};
use crate::construct;
use crate::error::engine;
use crate::interop::numpy;

type Object<'py> = Bound<'py, PyAny>;

/// The other operand. Failing to extract one makes an operator return `NotImplemented`.
pub enum Other<'a, 'py> {
    TensorOrNumber(Borrowed<'a, 'py, PyAny>),
    Array(Borrowed<'a, 'py, PyAny>),
}

impl<'a, 'py> FromPyObject<'a, 'py> for Other<'a, 'py> {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        match Tag::of(&object) {
            tag if tag == Tag::AnyTensor || tag.is_number() => Ok(Other::TensorOrNumber(object)),
            _ if numpy::is_array(&object) => Ok(Other::Array(object)),
            _ => Err(PyTypeError::new_err("expected a Tensor, a number or an array")),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
    InPlace,
}

#[inline]
fn apply<'py>(callable: &Callable, side: Side, this: &Object<'py>, other: Other<'_, 'py>) -> PyResult<Object<'py>> {
    match (other, side) {
        (Other::TensorOrNumber(other), Side::Right) => callable.call(this.py(), &[other, this.as_borrowed()], None),
        (Other::TensorOrNumber(other), _) => callable.call(this.py(), &[this.as_borrowed(), other], None),
        (Other::Array(array), _) => apply_to_array(callable, side, this, &array),
    }
}

/// PyTorch leaves these operations to NumPy, so the dtype of the result is NumPy's: an integer operand counts as the
/// narrowest float that holds it.
#[cold]
fn apply_to_array<'py>(
    callable: &Callable,
    side: Side,
    this: &Object<'py>,
    array: &Object<'py>,
) -> PyResult<Object<'py>> {
    let py = this.py();
    let own = as_tensor(this).expect("operators are methods of Tensor").clone();
    let array = construct::shared_if_possible(array)?;
    let widen = |operand: &Tensor, other: &Tensor| {
        let floats = [DType::F16, DType::F32, DType::F64];
        let holding = floats.into_iter().find(|float| float.size() > operand.dtype().size()).unwrap_or(DType::F64);
        match side != Side::InPlace && operand.dtype().is_integer() && other.dtype().is_inexact() {
            true => wrap(py, engine(py, || operand.to_dtype(holding))?),
            false => wrap(py, operand.clone()),
        }
    };
    let (own, array) = (widen(&own, &array)?, widen(&array, &own)?);
    apply(callable, side, own.as_any(), Other::TensorOrNumber(array.as_any().as_borrowed()))
}

macro_rules! named {
    ($namespace:expr, $name:expr) => {{
        static FOUND: LazyLock<&Callable> = LazyLock::new(|| find($namespace, $name));
        *FOUND
    }};
}

const FUNCTIONS: Namespace = Namespace::Module("");

macro_rules! operators {
    (binary: $($name:literal $left:ident $right:ident $($in_place:ident)?),+;
        unary: $($unary_name:literal $unary:ident),+) => {
        #[pymethods]
        impl PyTensor {
            $(
                fn $left<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> PyResult<Object<'py>> {
                    apply(named!(Namespace::Method, $name), Side::Left, this, other)
                }

                fn $right<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> PyResult<Object<'py>> {
                    apply(named!(FUNCTIONS, $name), Side::Right, this, other)
                }

                $(fn $in_place<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> PyResult<()> {
                    apply(named!(Namespace::Method, concat!($name, "_")), Side::InPlace, this, other).map(drop)
                })?
            )+

            $(fn $unary<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                named!(Namespace::Method, $unary_name).call(this.py(), &[this.as_any().as_borrowed()], None)
            })+

            fn __pow__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, _modulus: NoModulus)
                -> PyResult<Object<'py>> {
                apply(named!(Namespace::Method, "pow"), Side::Left, this, other)
            }

            fn __rpow__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, _modulus: NoModulus)
                -> PyResult<Object<'py>> {
                apply(named!(FUNCTIONS, "pow"), Side::Right, this, other)
            }

            fn __ipow__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, _modulus: NoModulus) -> PyResult<()> {
                apply(named!(Namespace::Method, "pow_"), Side::InPlace, this, other).map(drop)
            }

            fn __richcmp__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, relation: CompareOp)
                -> PyResult<Object<'py>> {
                let callable = match relation {
                    CompareOp::Eq => named!(Namespace::Method, "eq"),
                    CompareOp::Ne => named!(Namespace::Method, "ne"),
                    CompareOp::Lt => named!(Namespace::Method, "lt"),
                    CompareOp::Le => named!(Namespace::Method, "le"),
                    CompareOp::Gt => named!(Namespace::Method, "gt"),
                    CompareOp::Ge => named!(Namespace::Method, "ge"),
                };
                apply(callable, Side::Left, this, other)
            }
        }
    };
}

/// The third argument of `pow`, which must be absent.
type NoModulus<'py> = Bound<'py, pyo3::types::PyNone>;

operators! {
    binary:
        "add" __add__ __radd__ __iadd__,
        "sub" __sub__ __rsub__ __isub__,
        "mul" __mul__ __rmul__ __imul__,
        "div" __truediv__ __rtruediv__ __itruediv__,
        "floor_divide" __floordiv__ __rfloordiv__ __ifloordiv__,
        "remainder" __mod__ __rmod__ __imod__,
        "matmul" __matmul__ __rmatmul__,
        "bitwise_and" __and__ __rand__ __iand__,
        "bitwise_or" __or__ __ror__ __ior__,
        "bitwise_xor" __xor__ __rxor__ __ixor__,
        "bitwise_left_shift" __lshift__ __rlshift__ __ilshift__,
        "bitwise_right_shift" __rshift__ __rrshift__ __irshift__;
    unary: "neg" __neg__, "positive" __pos__, "abs" __abs__
}

#[pymethods]
impl PyTensor {
    /// Unlike `bitwise_not`, the operator refuses floats with a TypeError, as it does for Python's own.
    fn __invert__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let dtype = this.get().tensor().dtype();
        if dtype.is_inexact() {
            return Err(PyTypeError::new_err(format!("~: expected an integer or bool tensor, got a {dtype} one")));
        }
        named!(Namespace::Method, "bitwise_not").call(this.py(), &[this.as_any().as_borrowed()], None)
    }
}
