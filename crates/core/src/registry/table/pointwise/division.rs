//! Division, remainders and rounding.

use crate::ops::pointwise::division::*;
use crate::registry::table::prelude::*;

ops! {
    /// The quotient, rounded down or towards zero if `rounding_mode` is "floor" or "trunc".
    div | divide(input: Operand, other: Operand; rounding_mode: Option<Str> = None)
        [Function, Method, Out, InPlace, NamesUnify]
        into out => div(input, other, rounding_mode, out);
    /// The quotient, which is floating-point even for integers.
    true_divide(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => DIV.apply(&[input, other], out);
    /// The quotient, rounded down.
    floor_divide(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => checked(&FLOOR_DIVIDE, input, other, out);
    /// The remainder with the sign of `other`, as Python's `%` gives it.
    remainder(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => checked(&REMAINDER, input, other, out);
    /// The remainder with the sign of `input`.
    fmod(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => checked(&FMOD, input, other, out);
    /// `1 / input`.
    reciprocal(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => RECIPROCAL.apply(&[input.into()], out);
    /// Rounds down.
    floor(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => FLOOR.apply(&[input.into()], out);
    /// Rounds up.
    ceil(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => CEIL.apply(&[input.into()], out);
    /// Rounds towards zero.
    trunc | fix(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => TRUNC.apply(&[input.into()], out);
    /// What rounding towards zero takes away.
    frac(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => FRAC.apply(&[input.into()], out);
    /// Rounds to `decimals` places, and halves to even.
    round | special_round(input: Tensor; decimals: i64 = 0) [Function, Method, Out, InPlace, NamesUnify] into out
        => round(input, decimals, out);
    /// The greatest common divisor.
    gcd(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => GCD.apply(&[input.into(), other.into()], out);
    /// The least common multiple.
    lcm(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => LCM.apply(&[input.into(), other.into()], out);
}
