//! Arithmetic, rounding, and the parts of a number.

use super::prelude::*;
use crate::ops::pointwise::arithmetic::*;
use crate::ops::pointwise::division::*;
use crate::ops::pointwise::parts::*;
use crate::ops::result_type;

ops! {
    /// `input + alpha * other`.
    add(input: Operand, other: Operand; alpha: Scalar = 1) [Function, Method, Out, InPlace]
        into out => add(input, other, alpha, out);
    /// `input - alpha * other`.
    sub | subtract(input: Operand, other: Operand; alpha: Scalar = 1) [Function, Method, Out, InPlace]
        into out => sub(input, other, alpha, out);
    /// The product.
    mul | multiply(input: Operand, other: Operand) [Function, Method, Out, InPlace]
        into out => MUL.apply(&[input, other], out);
    /// The quotient, rounded down or towards zero if `rounding_mode` is "floor" or "trunc".
    div | divide(input: Operand, other: Operand; rounding_mode: Option<Str> = None) [Function, Method, Out, InPlace]
        into out => div(input, other, rounding_mode, out);
    /// The quotient, which is floating-point even for integers.
    true_divide(input: Operand, other: Operand) [Function, Method, Out, InPlace]
        into out => DIV.apply(&[input, other], out);
    /// The quotient, rounded down.
    floor_divide(input: Operand, other: Operand) [Function, Method, Out, InPlace]
        into out => checked(&FLOOR_DIVIDE, input, other, out);
    /// The remainder with the sign of `other`, as Python's `%` gives it.
    remainder(input: Operand, other: Operand) [Function, Method, Out, InPlace]
        into out => checked(&REMAINDER, input, other, out);
    /// The remainder with the sign of `input`.
    fmod(input: Operand, other: Operand) [Function, Method, Out, InPlace] into out => checked(&FMOD, input, other, out);
    /// `input` to the power of `exponent`.
    pow(input: Operand, exponent: Operand) [Function, Method, Out, InPlace, CastSingleOnGpus]
        into out => pow(input, exponent, out);
    /// `input + value * tensor1 * tensor2`.
    addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor; value: Scalar = 1) [Function, Method, Out, InPlace]
        into out => add_scaled(&ADDCMUL, [input, tensor1, tensor2], value, out);
    /// `input + value * tensor1 / tensor2`.
    addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor; value: Scalar = 1) [Function, Method, Out, InPlace]
        into out => add_scaled(&ADDCDIV, [input, tensor1, tensor2], value, out);
    /// `input + weight * (end - input)`.
    lerp(input: Tensor, end: Tensor, weight: Operand) [Function, Method, Out, InPlace, CastWidest]
        into out => LERP.apply(&[input.into(), end.into(), weight], out);
    /// The tensor itself.
    positive(input: Tensor) [Function, Method] => {
        ensure!(input.dtype() != DType::Bool, Runtime, "expected numbers, got bool");
        Ok(input.clone())
    };
    /// The negation.
    neg | negative(input: Tensor) [Function, Method, Out, InPlace] into out => NEG.apply(&[input.into()], out);
    /// The square.
    square(input: Tensor) [Function, Method, Out, InPlace] into out => SQUARE.apply(&[input.into()], out);
    /// `1 / input`.
    reciprocal(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus]
        into out => RECIPROCAL.apply(&[input.into()], out);
    /// Rounds down.
    floor(input: Tensor) [Function, Method, Out, InPlace] into out => FLOOR.apply(&[input.into()], out);
    /// Rounds up.
    ceil(input: Tensor) [Function, Method, Out, InPlace] into out => CEIL.apply(&[input.into()], out);
    /// Rounds towards zero.
    trunc | fix(input: Tensor) [Function, Method, Out, InPlace] into out => TRUNC.apply(&[input.into()], out);
    /// What rounding towards zero takes away.
    frac(input: Tensor) [Function, Method, Out, InPlace] into out => FRAC.apply(&[input.into()], out);
    /// The magnitude.
    abs | absolute(input: Tensor) [Function, Method, Out, InPlace] into out => ABS.apply(&[input.into()], out);
    /// -1, 0 or 1.
    sign(input: Tensor) [Function, Method, Out, InPlace] into out => SIGN.apply(&[input.into()], out);
    /// The angle in the complex plane.
    angle(input: Tensor) [Function, Method, Out] into out => ANGLE.apply(&[input.into()], out);
    /// Whether the sign bit is set.
    signbit(input: Tensor) [Function, Method, Out] into out => SIGNBIT.apply(&[input.into()], out);
    /// The magnitude of `input` with the sign of `other`.
    copysign(input: Operand, other: Operand) [Function, Method, Out, InPlace]
        into out => COPYSIGN.apply(&[input, other], out);
    /// Rounds to `decimals` places, and halves to even.
    round | special_round(input: Tensor; decimals: i64 = 0) [Function, Method, Out, InPlace] into out
        => round(input, decimals, out);
    /// The sign of a real number, or the direction of a complex one.
    sgn(input: Tensor) [Function, Method, Out, InPlace] => input.sgn();
    /// 0 below zero, 1 above it, and `values` at zero.
    heaviside(input: Tensor, values: Tensor) [Function, Method, Out, OutExact, InPlace]
        into out => input.check_same_dtype(values).and_then(|()| HEAVISIDE.apply(&[input.into(), values.into()], out));
    /// The mantissa, in `[0.5, 1)`, and the power of two.
    frexp(input: Tensor) -> (mantissa, exponent) [Function, Method, Out] => input.frexp();
    /// Complex numbers from their parts.
    complex(real: Tensor, imag: Tensor) [Function, Out] => {
        real.check_same_dtype(imag)?;
        real.dtype().paired().and_then(|dtype| real.complex(imag)?.to_dtype(dtype))
    };
    /// Complex numbers from their magnitudes and angles.
    polar(abs: Tensor, angle: Tensor) [Function, Out, CastSingle] => {
        let (dtype, angles) = (abs.check_same_dtype(angle).and(abs.dtype().paired())?, angle.upcast()?);
        abs.upcast()?.mul(&angles.cos()?)?.complex(&abs.upcast()?.mul(&angles.sin()?)?)?.to_dtype(dtype)
    };
    /// The conjugate, in memory of its own.
    conj_physical(input: Tensor) [Function, Method, Out, InPlace] => input.conj()?.copied();
    /// The greatest common divisor.
    gcd(input: Tensor, other: Tensor) [Function, Method, Out, InPlace]
        into out => GCD.apply(&[input.into(), other.into()], out);
    /// The least common multiple.
    lcm(input: Tensor, other: Tensor) [Function, Method, Out, InPlace] => {
        let divisor = input.gcd(other)?;
        input.floor_divide(&divisor.add(&divisor.eq(0)?)?)?.mul(other)?.abs()
    };
    /// `input * 2**other`.
    ldexp(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, Contiguous] => {
        // Two factors, since the power alone may be out of range when the product is not.
        let dtype = result_type(&[input.into(), other.into()])?.or_float();
        let powers = other.to_dtype(other.dtype().or_float().widest())?;
        let half = powers.detach().real()?.div(2)?.trunc()?.clamp(-1000, 1000)?;
        input.to_dtype(dtype.widest())?.mul(&half.exp2()?)?.mul(&powers.sub(&half)?.exp2()?)?.to_dtype(dtype)
    };
    /// `pow` in double precision.
    float_power(input: Operand, exponent: Operand) [Function, Method, Out] => {
        let dtype = result_type(&[input, exponent])?.or_float().widest();
        let [base, power] = [input, exponent].map(|operand| operand.tensor().map(|tensor| tensor.to_dtype(dtype)));
        let (base, power) = (base.transpose()?, power.transpose()?);
        pow(base.as_ref().map_or(input, Into::into), power.as_ref().map_or(exponent, Into::into), crate::Out::New)
    };
    /// The next float32 or float64 after `input`, in the direction of `other`.
    nextafter(input: Tensor, other: Tensor) [Function, Method, Out, InPlace] into out => {
        let dtype = result_type(&[input.into(), other.into()])?;
        ensure!(dtype == dtype.computed(), Runtime, "expected float32 or float64, got {dtype}");
        NEXTAFTER.apply(&[input.into(), other.into()], out)
    };
}
