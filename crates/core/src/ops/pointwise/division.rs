//! Division in its three roundings, remainders, and rounding to integers.

use super::integer::{
    common_divisors, common_multiples, floored_division, is_long, short_division, truncated_division,
};
use super::math::{divide, floored_quotient, floored_remainder};
use super::{Pointwise, result_type};
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::{self, has_long_quotient};
use crate::record::Out;
use crate::tensor::{Operand, Tensor};

pointwise! {
    DIV div(x, y): Float, 1 [Float in place => x / y, Complex in blocks => divide(x, y)] "x / y"
        [|g, y| g.div_conj(&y), |g, x, y| g.neg()?.mul_conj(&x.div(&y)?.div(&y)?) => [-g * (x / y / y)]];
    RECIPROCAL reciprocal(x): Float, 1 [Float => 1.0 / x, Complex in blocks => divide(T::ONE, x)] "1 / x"
        [|g, out| g.neg()?.mul_conj(&out.square()?) => [-g * (out * out)]];
    FLOOR_DIVIDE(x, y): Exact, 4 [isa:
        Float => vmath::floored_division(x, y).0; if has_long_quotient(isa, x, y) => floored_quotient(x, y),
        Integer => short_division(isa, x, y, true).0; if is_long(x, y) => floored_division(x, y).0
    ] "floored_quotient(x, y)" [];
    TRUNC_DIVIDE(x, y): Exact, 4 [isa:
        Float => (x / y).trunc(),
        Integer => short_division(isa, x, y, false).0; if is_long(x, y) => truncated_division(x, y).0
    ] "truncated_quotient(x, y)" [];
    REMAINDER(x, y): Exact, 4 [isa:
        Float => vmath::floored_division(x, y).1; if has_long_quotient(isa, x, y) => floored_remainder(x, y),
        Integer => short_division(isa, x, y, true).1; if is_long(x, y) => floored_division(x, y).1
    ] "floored_remainder(x, y)" [
        |g| Ok(g.clone()),
        |g, x, y| g.neg()?.mul(&x.floor_divide(&y)?) => [isa:
            -g * vmath::floored_division(x, y).0; if has_long_quotient(isa, x, y) => -g * floored_quotient(x, y)
        ],
    ];
    FMOD(x, y): Exact, 4 [isa:
        Float => vmath::truncated_remainder(x, y); if has_long_quotient(isa, x, y) => x % y,
        Integer => short_division(isa, x, y, false).1; if is_long(x, y) => truncated_division(x, y).1
    ] "truncated_remainder(x, y)"
        [|g| Ok(g.clone()), |g, x, y| g.neg()?.mul(&x.div(&y)?.trunc()?) => [-g * (x / y).trunc()]];

    GCD gcd(x, y): Common, 16 [Integer in lanes => common_divisors(x, y)] "common_divisor(x, y)" [];
    LCM lcm(x, y): Common, 24 [Integer in lanes => common_multiples(x, y)] "common_multiple(x, y)" [];
    FLOOR floor(x): Common, 1 [Float => x.floor(), Integer => x] "round_down(x)" [];
    CEIL ceil(x): Common, 1 [Float => x.ceil(), Integer => x] "round_up(x)" [];
    TRUNC trunc(x): Common, 1 [Float => x.trunc(), Integer => x] "round_to_zero(x)" [];
    /// Rounds halves to even.
    ROUND round(x): Common, 1 [Float => x.round_ties_even(), Integer => x] "round_to_even(x)" [];
    FRAC frac(x): Common, 1 [Float => x - x.trunc()] "x - trunc(x)" [|g| Ok(g.clone())];
    ROUND_FRACTION(x, y): Common, 2 [Float => if (x * y).is_finite() { (x * y).round_ties_even() / y } else { x }]
        "is_finite(x * y) ? rint(x * y) / y : x" [];
    ROUND_TENS(x, y): Common, 2 [Float => if y.is_finite() { (x / y).round_ties_even() * y } else { x * 0.0 }]
        "is_finite(y) ? rint(x / y) * y : x * 0" [];
}

/// Applies a quotient or remainder, which integers do not have for a zero divisor.
pub(crate) fn checked(operator: &'static Pointwise, x: Operand, y: Operand, out: Out) -> Result<Tensor> {
    let dtype = result_type(&[x, y])?;
    let has_zero = match y {
        _ if !dtype.is_integer() || x.tensor().is_some_and(|x| x.numel() == 0) => false,
        Operand::Number(divisor) => !divisor.is_nonzero(),
        Operand::Tensor(divisor) => crate::ops::host::is_violated(&divisor.to_dtype(dtype)?)?,
    };
    ensure!(!has_zero, Runtime, "ZeroDivisionError: expected a non-zero {dtype} divisor, got 0");
    operator.apply(&[x, y], out)
}

pub(crate) fn div(x: Operand, y: Operand, rounding_mode: Option<&str>, out: Out) -> Result<Tensor> {
    match rounding_mode {
        None => DIV.apply(&[x, y], out),
        Some("floor") => checked(&FLOOR_DIVIDE, x, y, out),
        Some("trunc") => checked(&TRUNC_DIVIDE, x, y, out),
        Some(other) => bail!(Runtime, "expected rounding_mode to be None, \"trunc\" or \"floor\", got {other:?}"),
    }
}

pub(crate) fn round(x: &Tensor, decimals: i64, out: Out) -> Result<Tensor> {
    if decimals == 0 {
        return ROUND.apply(&[x.into()], out);
    }
    ensure!(x.dtype().is_float(), Runtime, "expected floating-point values to round to decimals, got {}", x.dtype());
    let scale = 10f64.powf((decimals as f64).abs());
    if decimals > 0 { &ROUND_FRACTION } else { &ROUND_TENS }.apply(&[x.into(), scale.into()], out)
}

impl Tensor {
    pub fn floor_divide<'a>(&self, other: impl Into<Operand<'a>>) -> Result<Tensor> {
        checked(&FLOOR_DIVIDE, self.into(), other.into(), Out::New)
    }

    /// The remainder with the divisor's sign, as Python's `%` gives it.
    pub fn remainder<'a>(&self, other: impl Into<Operand<'a>>) -> Result<Tensor> {
        checked(&REMAINDER, self.into(), other.into(), Out::New)
    }
}
