//! ATen's operators for testing a binding: its defaults, optional lists, ambiguous overloads and warnings.

use crate::Element;
use crate::record::record;
use crate::registry::table::prelude::*;

const QUOTES: &str = "\"'\\";

/// Adds the leading `addends` to a vector of `dtype`.
fn add_list<T: Element>(values: &Tensor, addends: Option<&[T]>, dtype: DType) -> Result<Tensor> {
    let Some(addends) = addends else { return Ok(values.clone()) };
    let fits = values.ndim() == 1 && values.dtype() == dtype && values.numel() <= addends.len();
    ensure!(fits, Runtime, "expected a {dtype} vector of at most {} elements, got {values:?}", addends.len());
    values.add(&Tensor::from_slice(&addends[..values.numel()], &[values.numel()])?.to(values.options(), None, false)?)
}

/// The number of the overload, if its arguments are its defaults.
fn overload_number(number: i64, has_defaults: bool) -> Result<Tensor> {
    ensure!(has_defaults, Runtime, "expected both arguments to be {number}, got others");
    Tensor::from_slice(&[number], &[])
}

ops! {
    /// `input - other * alpha`.
    _test_serialization_subcmul(input: Tensor, other: Tensor, alpha: Scalar = 1) [Function, Hidden]
        => input.sub(&other.mul(alpha)?);
    /// Adds a list to an int32 vector.
    _test_optional_intlist(values: Tensor, addends: Option<IntList>) [Function, Hidden]
        => add_list(values, addends, DType::I32);
    /// Adds a list to an int32 vector. One int stands for a list of two.
    _test_optional_filled_intlist(values: Tensor, addends: Option<IntList>) [Function, Hidden]
        => add_list(values, addends, DType::I32);
    /// Adds one int to an int32 vector of at most two elements.
    _test_optional_filled_intlist(values: Tensor, addends: i64) [Function, Hidden]
        => add_list(values, Some(&[addends; 2]), DType::I32);
    /// Adds a list to a float32 vector.
    _test_optional_floatlist(values: Tensor, addends: Option<Floats>) [Function, Hidden]
        => add_list(values, addends, DType::F32);
    /// Gives `dummy`, if both strings are their default, which needs escaping.
    _test_string_default(dummy: Tensor, a: Str = "\"'\\", b: Str = "\"'\\") [Function, Hidden] => {
        ensure!(a == QUOTES && b == QUOTES, Runtime, "expected {QUOTES:?} twice, got {a:?} and {b:?}");
        Ok(dummy.clone())
    };
    /// Gives 1, if the arguments are the defaults.
    _test_ambiguous_defaults(_dummy: Tensor, a: i64 = 1, b: i64 = 1) [Function, Hidden]
        => overload_number(1, (a, b) == (1, 1));
    /// Gives 2, if the arguments are the defaults.
    _test_ambiguous_defaults(_dummy: Tensor, a: i64 = 2, b: Str = "2") [Function, Hidden]
        => overload_number(2, (a, b) == (2, "2"));
    /// A copy whose backward step warns.
    _test_warn_in_autograd(input: Tensor) [Function, Hidden]
        => record("warn_in_autograd", &[input.into()], &[], input.detach().copied()?, |context, _| {
            crate::error::warn("a warning from the backward pass");
            Ok(context.grad().clone())
        });
}
