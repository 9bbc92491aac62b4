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
#[derive(Clone, Copy)]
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
    let array = construct::operand(array, own.requires_grad())?;
    let widened = |operand: &Tensor, other: &Tensor| {
        let floats = [DType::F16, DType::F32, DType::F64];
        let holding = floats.into_iter().find(|float| float.size() > operand.dtype().size()).unwrap_or(DType::F64);
        if operand.dtype().is_integer() && other.dtype().is_inexact() { holding } else { operand.dtype() }
    };
    let common = match widened(&own, &array).promote(widened(&array, &own)).ok() {
        _ if side == Side::InPlace => None,
        Some(exact) if callable.name == "div" && !exact.is_inexact() => Some(DType::F64),
        common => common,
    };
    let convert = |operand: Tensor| match common {
        Some(dtype) => wrap(py, engine(py, || operand.to_dtype(dtype))?),
        None => wrap(py, operand),
    };
    // A sparse tensor cannot be converted by a dense operator.
    let (own, array) = (if own.is_special() { wrap(py, own)? } else { convert(own)? }, convert(array)?);
    apply(callable, side, own.as_any(), Other::TensorOrNumber(array.as_any().as_borrowed()))
}

#[inline]
fn apply_in_place<'py>(callable: &Callable, this: &Object<'py>, other: Other<'_, 'py>) -> PyResult<()> {
    apply(callable, Side::InPlace, this, other).map(drop).or_else(|error| match unlock_temporary(this)? {
        true => apply(callable, Side::InPlace, this, other).map(drop),
        false => Err(error),
    })
}

/// In `x[::-1] += y` the read-only slice has no name, and Python assigns it back, so no write is lost by making it
/// writable. From 3.14 a local variable may be on the stack without being counted, and so looks the same.
#[cold]
fn unlock_temporary(this: &Object) -> PyResult<bool> {
    let (py, tensor) = (this.py(), as_tensor(this).expect("operators are methods of Tensor"));
    // SAFETY: the object is alive.
    let is_temporary = unsafe { pyo3::ffi::Py_REFCNT(this.as_ptr()) } == 1 && py.version_info() < (3, 14);
    if !(is_temporary && tensor.is_read_only_copy()) {
        return Ok(false);
    }
    engine(py, || tensor.set_data(&tensor.detach().copied()?)).map(|()| true)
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
                    apply_in_place(named!(Namespace::Method, concat!($name, "_")), this, other)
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
                apply_in_place(named!(Namespace::Method, "pow_"), this, other)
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
