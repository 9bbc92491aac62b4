//! One function of the table: its signature, and the checks that every caller's arguments pass.

use super::Data;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::storage::Storage;
use crate::tensor::Tensor;

/// The most sizes, strides or tensors in one array.
const MAX_COUNT: usize = 1 << 20;

/// The type of a parameter or a result. "Own" dtype is the one that the function is called for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    /// Ignored.
    State,
    Tensor,
    /// A tensor, or null for the first one.
    Source,
    /// An `int64` tensor.
    Indices,
    /// A tensor whose handle loses a reference.
    Consumed,
    /// A tensor or storage whose handle gains a reference.
    Retained,
    /// A tensor or storage whose handle loses a reference, or null.
    Released,
    /// Null stands for a fresh one. As a result, it is borrowed from its tensor.
    Storage,
    /// An `int64` storage of sizes or strides, or null.
    Sizes,
    /// A C array of `int64`, or null.
    Longs,
    /// A C array of tensors.
    Tensors,
    /// An `int` that is the length of the function's arrays.
    Count,
    Char,
    Int,
    Long,
    /// An element.
    Real,
    Data,
    Text,
}

/// An argument. An array has exactly the items that its count says.
pub enum Arg {
    Null,
    Tensor(Tensor),
    Storage(Storage, DType),
    Longs(Vec<i64>),
    Tensors(Vec<Tensor>),
    Int(i64),
    Real(Scalar),
}

pub enum Value {
    None,
    Tensor(Tensor),
    Storage(Storage, DType),
    Number(Scalar),
    Data(Data),
    Text(String),
}

pub struct Function {
    pub name: &'static str,
    pub doc: &'static str,
    pub params: &'static [(&'static str, Kind)],
    pub returns: Kind,
    pub(super) run: fn(DType, &[Arg]) -> Result<Value>,
    /// The address of the C entry point, for a dtype that TH has.
    pub entry_point: fn(DType) -> Option<usize>,
}

impl Function {
    /// Takes one argument for each parameter.
    #[inline]
    pub fn call(&self, dtype: DType, args: &[Arg]) -> Result<Value> {
        (self.run)(dtype, args).map_err(|error| error.during(self.name))
    }

    /// The position of the parameter that counts the items of the arrays.
    pub fn count_position(&self) -> Option<usize> {
        self.params.iter().position(|param| param.1 == Kind::Count)
    }

    pub fn checked_count(count: i64) -> Result<usize> {
        ensure!(
            (0..=MAX_COUNT as i64).contains(&count),
            Runtime,
            "expected a count from 0 to {MAX_COUNT}, got {count}"
        );
        Ok(count as usize)
    }
}

#[cold]
fn mismatch(name: &str, wanted: &str, arg: &Arg) -> crate::Error {
    match arg {
        Arg::Null => error!(Runtime, "expected {wanted} as {name}, got NULL"),
        Arg::Tensor(tensor) => error!(Type, "expected {wanted} as {name}, got a {} tensor", tensor.dtype()),
        Arg::Storage(_, dtype) => error!(Type, "expected {wanted} as {name}, got a {dtype} storage"),
        _ => error!(Type, "expected {wanted} as {name}, got a number or a list"),
    }
}

/// What a row's body sees of each kind of argument.
impl Arg {
    #[inline]
    pub(super) fn tensor(&self, name: &str, dtype: DType) -> Result<&Tensor> {
        match self {
            Arg::Tensor(tensor) if tensor.dtype() == dtype => tensor.check_dense().map(|()| tensor),
            other => Err(mismatch(name, &format!("a tensor of {dtype}"), other)),
        }
    }

    pub(super) fn source(&self, name: &str, dtype: DType) -> Result<Option<&Tensor>> {
        if let Arg::Null = self { Ok(None) } else { self.tensor(name, dtype).map(Some) }
    }

    pub(super) fn counted(&self, name: &str, dtype: DType) -> Result<()> {
        if let Arg::Storage(..) = self { Ok(()) } else { self.tensor(name, dtype).map(drop) }
    }

    pub(super) fn storage(&self, name: &str, dtype: DType) -> Result<Option<&Storage>> {
        match self {
            Arg::Null => Ok(None),
            Arg::Storage(storage, own) if *own == dtype => Ok(Some(storage)),
            other => Err(mismatch(name, &format!("a storage of {dtype}"), other)),
        }
    }

    pub(super) fn longs(&self, name: &str) -> Result<Option<Vec<i64>>> {
        if let Arg::Longs(values) = self {
            return Ok(Some(values.clone()));
        }
        let read = |storage: &Storage| {
            let count = Function::checked_count((storage.nbytes() / size_of::<i64>()) as i64)?;
            Tensor::from_storage(storage.clone(), DType::I64, crate::Geometry::contiguous(&[count])?)?.to_vec()
        };
        self.storage(name, DType::I64)?.map(read).transpose()
    }

    pub(super) fn tensors(&self, name: &str, dtype: DType) -> Result<&[Tensor]> {
        let Arg::Tensors(tensors) = self else { return Err(mismatch(name, "an array of tensors", self)) };
        tensors.iter().try_for_each(|tensor| Arg::Tensor(tensor.clone()).tensor(name, dtype).map(drop))?;
        Ok(tensors)
    }

    #[inline]
    pub(super) fn int(&self, name: &str) -> Result<i64> {
        if let Arg::Int(value) = self { Ok(*value) } else { Err(mismatch(name, "an integer", self)) }
    }

    #[inline]
    pub(super) fn real(&self, name: &str, dtype: DType) -> Result<Scalar> {
        let &Arg::Real(value) = self else { return Err(mismatch(name, "a number", self)) };
        let is_whole = !dtype.is_integer() || matches!(value, Scalar::Int(_) | Scalar::Bool(_));
        ensure!(is_whole, Type, "expected an integer as {name}, got {value}");
        value.check_fits(dtype).map(|()| value)
    }
}

macro_rules! value_from {
    ($($type:ty => |$x:pat_param| $value:expr;)+) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from($x: $type) -> Value {
                $value
            }
        }
    )+};
}

value_from! {
    () => |()| Value::None;
    Tensor => |tensor| Value::Tensor(tensor);
    (Storage, DType) => |(storage, dtype)| Value::Storage(storage, dtype);
    Scalar => |number| Value::Number(number);
    usize => |number| Value::Number(number.into());
    bool => |truth| Value::Number(i64::from(truth).into());
    Data => |data| Value::Data(data);
    String => |text| Value::Text(text);
}

/// Declares a table, for the listed element types. In a row's body, the name in brackets is the dtype.
///
/// ```text
/// /// What it does.
/// name(parameter: Kind, ...) -> Kind => expression;
/// ```
macro_rules! functions {
    ($(#[$meta:meta])* $TABLE:ident[$dtype:ident] for $types:tt; $(
        $(#[doc = $doc:literal])+ $name:ident $params:tt -> $returns:ident => $body:expr;
    )+) => {
        $(#[$meta])*
        pub static $TABLE: &[&Function] =
            &[$(functions!(@row $dtype $types [$($doc)+] $name $params $returns $body)),+];
    };
    (@row $dtype:ident [$($T:ty),+] [$($doc:literal)+]
        $name:ident ($($param:ident: $kind:ident),*) $returns:ident $body:expr) => {{
        unsafe extern "C" fn entry<T: Element>($($param: functions!(@c $kind T)),*) -> functions!(@c $returns T) {
            // SAFETY: the C caller promises that each array holds as many items as its count says.
            Returned::from_scalar(unsafe { pointers::call(&FUNCTION, T::DTYPE, &[$($param.to_scalar()),*]) })
        }
        static FUNCTION: Function = Function {
            name: stringify!($name),
            doc: concat!($($doc),+),
            params: &[$((stringify!($param), Kind::$kind)),*],
            returns: Kind::$returns,
            #[allow(unused_variables, clippy::let_unit_value)]
            run: |$dtype, args| {
                let [$($param),*] = args else { bail!(Type, "expected other arguments, got {}", args.len()) };
                $(let $param = functions!(@unpack $kind $param stringify!($param), $dtype);)*
                let result: Result<_> = $body;
                result.map(Value::from)
            },
            entry_point: |dtype| match dtype {
                $(<$T>::DTYPE => Some(entry::<$T> as *const () as usize),)+
                _ => None,
            },
        };
        &FUNCTION
    }};
    (@c Void $T:ty) => { () };
    (@c Char $T:ty) => { i8 };
    (@c Int $T:ty) => { i32 };
    (@c Count $T:ty) => { i32 };
    (@c Long $T:ty) => { i64 };
    (@c Real $T:ty) => { $T };
    (@c $pointer:ident $T:ty) => { u64 };
    (@unpack State $arg:ident $name:expr, $dtype:ident) => { () };
    (@unpack Tensor $arg:ident $name:expr, $dtype:ident) => { $arg.tensor($name, $dtype)? };
    (@unpack Consumed $arg:ident $name:expr, $dtype:ident) => { $arg.tensor($name, $dtype)? };
    (@unpack Indices $arg:ident $name:expr, $dtype:ident) => { $arg.tensor($name, DType::I64)? };
    (@unpack Source $arg:ident $name:expr, $dtype:ident) => { $arg.source($name, $dtype)? };
    (@unpack Retained $arg:ident $name:expr, $dtype:ident) => { $arg.counted($name, $dtype)? };
    (@unpack Released $arg:ident $name:expr, $dtype:ident) => {
        if !matches!($arg, Arg::Null) { $arg.counted($name, $dtype)? }
    };
    (@unpack Storage $arg:ident $name:expr, $dtype:ident) => { $arg.storage($name, $dtype)? };
    (@unpack Sizes $arg:ident $name:expr, $dtype:ident) => { $arg.longs($name)? };
    (@unpack Longs $arg:ident $name:expr, $dtype:ident) => { $arg.longs($name)? };
    (@unpack Tensors $arg:ident $name:expr, $dtype:ident) => { $arg.tensors($name, $dtype)? };
    (@unpack Real $arg:ident $name:expr, $dtype:ident) => { $arg.real($name, $dtype)? };
    (@unpack $integer:ident $arg:ident $name:expr, $dtype:ident) => { $arg.int($name)? };
}
