//! What every C entry point does. None unwinds: an error gives 0, and leaves a message for this thread.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::elements::TEXT_BYTES;
use super::{Arg, Function, Kind, Value, handles};
use crate::dtype::{DType, Element, Scalar};
use crate::error::{Result, take_warnings};

thread_local! {
    static LAST_ERROR: RefCell<Option<String>> = const { RefCell::new(None) };
    static TEXT: Cell<[u8; TEXT_BYTES]> = const { Cell::new([0; TEXT_BYTES]) };
}

/// The message of this thread's latest failed call through a pointer, which is then forgotten.
pub fn take_last_error() -> Option<String> {
    LAST_ERROR.take()
}

/// A C result.
pub trait Returned {
    fn from_scalar(value: Scalar) -> Self;
}

impl Returned for () {
    fn from_scalar(_: Scalar) {}
}

impl<T: Element> Returned for T {
    fn from_scalar(value: Scalar) -> T {
        Element::from_scalar(value)
    }
}

/// Pointers travel as integers.
///
/// # Safety
/// Each array is null, or holds as many items as the count says.
pub unsafe fn call(function: &Function, dtype: DType, words: &[Scalar]) -> Scalar {
    // The caller may be a thread that no interpreter knows.
    let _no_hook = crate::parallel::keep_host_lock();
    // SAFETY: the caller's promise.
    let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { run(function, dtype, words) }));
    take_warnings();
    let message = match outcome {
        Ok(Ok(result)) => return result,
        Ok(Err(error)) => error.during(function.name).to_string(),
        Err(payload) => match payload.downcast::<crate::error::Error>() {
            Ok(error) => error.during(function.name).to_string(),
            Err(_) => format!("{}: a bug in rtensor", function.name),
        },
    };
    LAST_ERROR.set(Some(message));
    0.into()
}

/// # Safety
/// As for [`call`].
unsafe fn run(function: &Function, dtype: DType, words: &[Scalar]) -> Result<Scalar> {
    let integer = |position: usize| <i64 as Element>::from_scalar(words[position]);
    let count = Function::checked_count(function.count_position().map_or(0, integer))?;
    // SAFETY: the caller's promise.
    let items = |array: i64| (0..count).map(move |i| unsafe { (array as *const i64).add(i).read_unaligned() });
    let tensor = |handle: i64| match handles::object(handle as u64)? {
        Arg::Tensor(tensor) => Ok(tensor),
        _ => bail!(Runtime, "expected an array of tensors' handles, got NULL or a storage's in it"),
    };
    let argument = |(position, &(_, kind)): (usize, &(&str, Kind))| match (kind, integer(position)) {
        (Kind::Real, _) => Ok(Arg::Real(words[position])),
        (Kind::Char | Kind::Int | Kind::Count | Kind::Long, value) => Ok(Arg::Int(value)),
        (Kind::State, _) | (_, 0) => Ok(Arg::Null),
        (Kind::Longs, array) => Ok(Arg::Longs(items(array).collect())),
        (Kind::Tensors, array) => items(array).map(tensor).collect::<Result<_>>().map(Arg::Tensors),
        (_, handle) => handles::object(handle as u64),
    };
    let args = function.params.iter().enumerate().map(argument).collect::<Result<Vec<_>>>()?;
    let value = function.call(dtype, &args)?;
    match function.params.first() {
        Some((_, Kind::Retained)) => handles::retain(integer(0) as u64)?,
        Some((_, Kind::Released | Kind::Consumed)) => handles::release(integer(0) as u64)?,
        _ => {}
    }
    let address = match value {
        Value::Number(number) => return Ok(number),
        Value::None => 0,
        Value::Tensor(tensor) => handles::own(Arg::Tensor(tensor), None)?,
        Value::Storage(storage, dtype) if function.returns == Kind::Storage => handles::lend(storage, dtype)?,
        Value::Storage(storage, dtype) => handles::own(Arg::Storage(storage, dtype), None)?,
        Value::Data(data) => data.address as u64,
        Value::Text(text) => TEXT.with(|buffer| {
            buffer.set(std::array::from_fn(|i| text.as_bytes().get(i).copied().unwrap_or(0)));
            buffer.as_ptr() as u64
        }),
    };
    Ok(Scalar::Int(address.into()))
}
