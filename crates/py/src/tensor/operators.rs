//! Python's operators, each of which calls a name in the table.

// The code that PyO3 generates for slots takes on this crate's lints when it comes from a macro of ours.
#![allow(unsafe_op_in_unsafe_fn)]

use std::sync::LazyLock;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use rtensor_core::registry::Namespace;
use rtensor_core::{DType, Tensor};

use super::{PyTensor, as_tensor, wrap};
use crate::call::{Callable, Tag, boundary, find, forever};
use crate::construct;
use crate::error::engine;
use crate::interop::numpy;
use crate::overrides::{self, Handlers, any_mode, is_plain, may_override, offer_method};

type Object<'py> = Bound<'py, PyAny>;

/// The other operand. Failing to extract one makes an operator return `NotImplemented`.
#[derive(Clone, Copy)]
pub enum Other<'a, 'py> {
    /// Or an object that takes the call over.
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
            _ if overrides::overrides(&object) => Ok(Other::TensorOrNumber(object)),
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

/// An operator on one side.
struct Operator {
    callable: &'static Callable,
    side: Side,
    /// The special method.
    method: &'static str,
    /// The method that `__torch_function__` is shown, which libraries know from PyTorch.
    shown: &'static str,
}

impl Operator {
    #[inline(always)]
    fn run<'py>(self, this: &Object<'py>, other: Other<'_, 'py>) -> PyResult<Object<'py>> {
        let (Other::TensorOrNumber(operand) | Other::Array(operand)) = other;
        let is_unusual = !operand.is_exact_instance_of::<pyo3::types::PyFloat>() && may_override(&operand);
        if (any_mode() || !is_plain(this) || is_unusual)
            && let Some(result) = self.offer(this, other)?
        {
            return Ok(result);
        }
        match self.side {
            Side::InPlace => apply_in_place(self.callable, this, other).map(|()| this.clone()),
            side => apply(self.callable, side, this, other),
        }
    }

    #[cold]
    fn offer<'py>(&self, this: &Object<'py>, other: Other<'_, 'py>) -> PyResult<Option<Object<'py>>> {
        let py = this.py();
        let (name, operand) = match other {
            Other::TensorOrNumber(operand) => (self.shown, operand),
            // Only the special methods take arrays.
            Other::Array(array) => (self.method, array),
        };
        let Some(handlers) = Handlers::among(&[this.clone(), operand.to_owned()])? else { return Ok(None) };
        match handlers.call_with(&overrides::member(py, name)?, &[this.as_borrowed(), operand], None) {
            // An object that is no tensor may still have the reflected operator.
            Err(error) if error.is_instance_of::<PyTypeError>(py) && Tag::of(&operand) == Tag::Other => {
                Ok(Some(py.NotImplemented().into_bound(py)))
            }
            result => result.map(Some),
        }
    }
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
    let is_temporary = unsafe { ffi::Py_REFCNT(this.as_ptr()) } == 1 && py.version_info() < (3, 14);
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

/// Runs the special method `$method` as the table's `$name`.
macro_rules! run {
    ($side:ident, $namespace:expr, $name:expr, $method:ident, $shown:expr, $this:expr, $other:expr) => {
        Operator { callable: named!($namespace, $name), side: Side::$side, method: stringify!($method), shown: $shown }
            .run($this, $other)
    };
}

macro_rules! operators {
    (binary: $($name:literal $left:ident $left_shown:literal $right:ident $right_shown:literal),+;
        unary: $($unary_name:literal $unary:ident),+;
        comparisons: $($relation:ident $compare_name:literal $compare:ident $compare_shown:literal),+) => {
        #[pymethods]
        impl PyTensor {
            $(
                fn $left<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> PyResult<Object<'py>> {
                    run!(Left, Namespace::Method, $name, $left, $left_shown, this, other)
                }

                fn $right<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> PyResult<Object<'py>> {
                    run!(Right, FUNCTIONS, $name, $right, $right_shown, this, other)
                }
            )+

            $(fn $unary<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                named!(Namespace::Method, $unary_name).call(this.py(), &[this.as_any().as_borrowed()], None)
            })+

            fn __pow__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, _modulus: NoModulus)
                -> PyResult<Object<'py>> {
                run!(Left, Namespace::Method, "pow", __pow__, "pow", this, other)
            }

            fn __rpow__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, _modulus: NoModulus)
                -> PyResult<Object<'py>> {
                run!(Right, FUNCTIONS, "pow", __rpow__, "__rpow__", this, other)
            }

            fn __richcmp__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>, relation: CompareOp)
                -> PyResult<Object<'py>> {
                match relation {
                    $(CompareOp::$relation => {
                        run!(Left, Namespace::Method, $compare_name, $compare, $compare_shown, this, other)
                    })+
                }
            }
        }
    };
}

/// The third argument of `pow`, which must be absent.
type NoModulus<'py> = Bound<'py, pyo3::types::PyNone>;

operators! {
    binary:
        "add" __add__ "add" __radd__ "add",
        "sub" __sub__ "sub" __rsub__ "__rsub__",
        "mul" __mul__ "mul" __rmul__ "mul",
        "div" __truediv__ "div" __rtruediv__ "__rtruediv__",
        "floor_divide" __floordiv__ "__floordiv__" __rfloordiv__ "__rfloordiv__",
        "remainder" __mod__ "remainder" __rmod__ "__rmod__",
        "matmul" __matmul__ "matmul" __rmatmul__ "__rmatmul__",
        "bitwise_and" __and__ "__and__" __rand__ "bitwise_and",
        "bitwise_or" __or__ "__or__" __ror__ "bitwise_or",
        "bitwise_xor" __xor__ "__xor__" __rxor__ "bitwise_xor",
        "bitwise_left_shift" __lshift__ "__lshift__" __rlshift__ "__rlshift__",
        "bitwise_right_shift" __rshift__ "__rshift__" __rrshift__ "__rrshift__";
    unary: "neg" __neg__, "positive" __pos__, "abs" __abs__;
    comparisons:
        Eq "eq" __eq__ "__eq__", Ne "ne" __ne__ "ne", Lt "lt" __lt__ "lt",
        Le "le" __le__ "le", Gt "gt" __gt__ "gt", Ge "ge" __ge__ "ge"
}

/// The special method `$method`, by name and entry point.
macro_rules! in_place {
    ($name:literal, $method:ident, $shown:literal) => {{
        unsafe extern "C" fn entry(this: *mut ffi::PyObject, other: *mut ffi::PyObject) -> *mut ffi::PyObject {
            // SAFETY: Python calls this as a method of `Tensor` with one argument.
            let (py, [this, other]) = unsafe {
                let py = Python::assume_attached();
                (py, [this, other].map(|object| Borrowed::from_ptr(py, object)))
            };
            boundary(py, || match other.extract() {
                Ok(other) => run!(InPlace, Namespace::Method, $name, $method, $shown, &this, other),
                Err(_) => Ok(py.NotImplemented().into_bound(py)),
            })
        }
        (stringify!($method), entry as ffi::PyCFunction)
    }};
}

/// PyO3's in-place operators always return their receiver, but a `__torch_function__` may return anything.
pub fn install_in_place(py: Python) -> PyResult<()> {
    let class = py.get_type::<PyTensor>();
    for (name, entry) in [
        in_place!("add_", __iadd__, "add_"),
        in_place!("sub_", __isub__, "sub_"),
        in_place!("mul_", __imul__, "mul_"),
        in_place!("div_", __itruediv__, "div_"),
        in_place!("floor_divide_", __ifloordiv__, "floor_divide_"),
        in_place!("remainder_", __imod__, "remainder_"),
        in_place!("pow_", __ipow__, "pow_"),
        in_place!("bitwise_and_", __iand__, "__iand__"),
        in_place!("bitwise_or_", __ior__, "__ior__"),
        in_place!("bitwise_xor_", __ixor__, "__ixor__"),
        in_place!("bitwise_left_shift_", __ilshift__, "__ilshift__"),
        in_place!("bitwise_right_shift_", __irshift__, "__irshift__"),
    ] {
        let definition = Box::into_raw(Box::new(ffi::PyMethodDef {
            ml_name: forever(name)?,
            ml_meth: ffi::PyMethodDefPointer { PyCFunction: entry },
            ml_flags: ffi::METH_O,
            ml_doc: forever(&format!("{name}($self, other, /)\n--\n\n"))?,
        }));
        // SAFETY: the definition lives for ever, and the result is a new reference or null.
        let method =
            unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewMethod(class.as_type_ptr(), definition)) };
        class.setattr(name, method?)?;
    }
    Ok(())
}

#[pymethods]
impl PyTensor {
    /// Unlike `bitwise_not`, the operator refuses floats with a TypeError, as it does for Python's own.
    fn __invert__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        if let Some(result) = offer_method("__invert__", this)? {
            return Ok(result);
        }
        let dtype = this.get().tensor().dtype();
        if dtype.is_inexact() {
            return Err(PyTypeError::new_err(format!("~: expected an integer or bool tensor, got a {dtype} one")));
        }
        named!(Namespace::Method, "bitwise_not").call(this.py(), &[this.as_any().as_borrowed()], None)
    }
}
