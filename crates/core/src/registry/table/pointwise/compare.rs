//! Comparisons, and the operators that choose between values.

use crate::ops::pointwise::compare::*;
use crate::registry::table::index::gather::coordinates;
use crate::registry::table::prelude::*;

#[inline(always)]
fn compared<'a>(input: crate::Operand<'a>, other: crate::Operand<'a>) -> Result<[crate::Operand<'a>; 2]> {
    ensure!(input.tensor().or(other.tensor()).is_some(), Type, "expected at least one tensor, got two numbers");
    Ok([input, other])
}

ops! {
    /// The coordinates where `condition` holds, as one vector for each dimension.
    r#where(condition: Tensor) -> [_] [Function, NamesOwn] => coordinates(condition);
    /// Whether `input` equals `other`.
    eq(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => EQ.apply(&compared(input, other)?, out);
    /// Whether `input` differs from `other`.
    ne | not_equal(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => NE.apply(&compared(input, other)?, out);
    /// Whether `input` is less than `other`.
    lt | less(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => LT.apply(&compared(input, other)?, out);
    /// Whether `input` is at most `other`.
    le | less_equal(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => LE.apply(&compared(input, other)?, out);
    /// Whether `input` is greater than `other`.
    gt | greater(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => GT.apply(&compared(input, other)?, out);
    /// Whether `input` is at least `other`.
    ge | greater_equal(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => GE.apply(&compared(input, other)?, out);
    /// Whether each element is NaN.
    isnan(input: Tensor) [Function, Method, NamesUnify] => input.isnan();
    /// Whether each element is infinite.
    isinf(input: Tensor) [Function, Method, NamesUnify] => input.isinf();
    /// Whether each element is neither infinite nor NaN.
    isfinite(input: Tensor) [Function, Method, NamesUnify] => input.isfinite();
    /// Whether `abs(input - other)` is at most `atol + rtol * abs(other)`.
    isclose(input: Tensor, other: Tensor, rtol: f64 = 1e-05, atol: f64 = 1e-08, equal_nan: bool = False)
        [Function, Method, NamesUnify] => input.isclose(other, rtol, atol, equal_nan);
    /// Whether `isclose` holds for every element.
    allclose(input: Tensor, other: Tensor, rtol: f64 = 1e-05, atol: f64 = 1e-08, equal_nan: bool = False)
        -> bool [Function, Method, NamesUnify] => input.isclose(other, rtol, atol, equal_nan)?.all_true();
    /// Whether both have the same shape, names and values.
    equal(input: Tensor, other: Tensor) -> bool [Function, Method]
        => Ok(input.names() == other.names() && input.equal(other)?);
    /// The greater of each pair, or NaN.
    maximum(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify]
        into out => MAXIMUM.apply(&[input.into(), other.into()], out);
    /// The lesser of each pair, or NaN.
    minimum(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify]
        into out => MINIMUM.apply(&[input.into(), other.into()], out);
    /// Raises elements to `min`, then lowers them to `max`.
    clamp | clip(input: Tensor, min: Option<Operand> = None, max: Option<Operand> = None)
        [Function, Method, Out, InPlace, NamesUnify] into out => clamp(input, min, max, out);
    /// Raises elements to `min`.
    clamp_min(input: Tensor, min: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => clamp(input, Some(min), None, out);
    /// Lowers elements to `max`.
    clamp_max(input: Tensor, max: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => clamp(input, None, Some(max), out);
    /// `input` where `condition` holds, and `other` elsewhere.
    r#where(condition: Tensor, input: Operand, other: Operand) [Function, Out, NamesUnify]
        => condition.where_(input, other);
    /// This tensor where `condition` holds, and `other` elsewhere.
    r#where(input: Tensor, condition: Tensor, other: Operand) [Method, NamesUnify] => condition.where_(input, other);
    /// Replaces the elements where `mask` is true.
    masked_fill(input: Tensor, mask: Tensor, value: Operand) [Function, Method, InPlace, Contiguous, NamesUnify]
        into out => input.masked_fill_into(mask, value, out);
    /// Replaces NaN with 0, and infinities with the dtype's extremes, unless given other values.
    nan_to_num(input: Tensor, nan: Option<f64> = None, posinf: Option<f64> = None, neginf: Option<f64> = None)
        [Function, Method, Out, InPlace, NamesUnify] => input.nan_to_num(nan, posinf, neginf);
    /// The greater of each pair, or the one that is not NaN.
    fmax(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify] into out
        => FMAX.apply(&[input.into(), other.into()], out);
    /// The lesser of each pair, or the one that is not NaN.
    fmin(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify] into out
        => FMIN.apply(&[input.into(), other.into()], out);
    /// Whether each element is positive infinity.
    isposinf(input: Tensor) [Function, Method, Out, NamesUnify] => input.is_infinity(f64::INFINITY);
    /// Whether each element is negative infinity.
    isneginf(input: Tensor) [Function, Method, Out, NamesUnify] => input.is_infinity(f64::NEG_INFINITY);
    /// Whether each element's imaginary part is zero.
    isreal(input: Tensor) [Function, Method, NamesUnify]
        => if input.dtype().is_complex() { input.imag()?.eq(0) } else { input.flags(true) };
}
