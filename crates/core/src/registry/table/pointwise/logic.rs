//! Logical and bitwise operators.

use crate::ops::pointwise::logic::*;
use crate::registry::table::prelude::*;

ops! {
    /// Whether each element is zero.
    logical_not(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => LOGICAL_NOT.apply(&[input.into()], out);
    /// Whether both are non-zero.
    logical_and(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => LOGICAL_AND.apply(&[input.into(), other.into()], out);
    /// Whether either is non-zero.
    logical_or(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => LOGICAL_OR.apply(&[input.into(), other.into()], out);
    /// Whether exactly one is non-zero.
    logical_xor(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => LOGICAL_XOR.apply(&[input.into(), other.into()], out);
    /// Inverts every bit.
    bitwise_not(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => BITWISE_NOT.apply(&[input.into()], out);
    /// The bits that both have set.
    bitwise_and(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => BITWISE_AND.apply(&[input, other], out);
    /// The bits that either has set.
    bitwise_or(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => BITWISE_OR.apply(&[input, other], out);
    /// The bits that exactly one has set.
    bitwise_xor(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => BITWISE_XOR.apply(&[input, other], out);
    /// Shifts left by `other` bits.
    bitwise_left_shift(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => LEFT_SHIFT.apply(&[input, other], out);
    /// Shifts right by `other` bits, keeping the sign.
    bitwise_right_shift(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => RIGHT_SHIFT.apply(&[input, other], out);
    /// The `&` operator.
    __and__(input: Operand, other: Operand) [Method, InPlace, Hidden, NamesUnify]
        into out => BITWISE_AND.apply(&[input, other], out);
    /// The `|` operator.
    __or__(input: Operand, other: Operand) [Method, InPlace, Hidden, NamesUnify]
        into out => BITWISE_OR.apply(&[input, other], out);
}
