//! Sums, products and powers.

use crate::ops::pointwise::arithmetic::*;
use crate::ops::result_type;
use crate::registry::table::prelude::*;

fn float_power(input: crate::tensor::Operand, exponent: crate::tensor::Operand) -> Result<Tensor> {
    let dtype = result_type(&[input, exponent])?.or_float().widest();
    let [base, power] = [input, exponent].map(|operand| operand.tensor().map(|tensor| tensor.to_dtype(dtype)));
    let (base, power) = (base.transpose()?, power.transpose()?);
    pow(base.as_ref().map_or(input, Into::into), power.as_ref().map_or(exponent, Into::into), crate::Out::New)
}

ops! {
    /// `input + alpha * other`.
    add(input: Operand, other: Operand; alpha: Scalar = 1) [Function, Method, Out, InPlace, NamesUnify]
        into out => add(input, other, alpha, out);
    /// `input - alpha * other`.
    sub | subtract(input: Operand, other: Operand; alpha: Scalar = 1) [Function, Method, Out, InPlace, NamesUnify]
        into out => sub(input, other, alpha, out);
    /// `other - alpha * input`.
    rsub(input: Tensor, other: Operand, alpha: Scalar = 1) [Function, NamesUnify]
        => sub(other, input.into(), alpha, crate::Out::New);
    /// The product.
    mul | multiply(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => MUL.apply(&[input, other], out);
    /// `input` to the power of `exponent`.
    pow(input: Operand, exponent: Operand) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => pow(input, exponent, out);
    /// `input + value * tensor1 * tensor2`.
    addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor; value: Scalar = 1)
        [Function, Method, Out, InPlace, NamesUnify]
        into out => add_scaled(&ADDCMUL, [input, tensor1, tensor2], value, out);
    /// `input + value * tensor1 / tensor2`.
    addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor; value: Scalar = 1)
        [Function, Method, Out, InPlace, NamesUnify]
        into out => add_scaled(&ADDCDIV, [input, tensor1, tensor2], value, out);
    /// `input + weight * (end - input)`.
    lerp(input: Tensor, end: Tensor, weight: Operand) [Function, Method, Out, InPlace, CastWidest, NamesUnify]
        into out => LERP.apply(&[input.into(), end.into(), weight], out);
    /// The tensor itself.
    positive(input: Tensor) [Function, Method, NamesUnify] => {
        ensure!(input.dtype() != DType::Bool, Runtime, "expected numbers, got bool");
        Ok(input.clone())
    };
    /// The negation.
    neg | negative(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => NEG.apply(&[input.into()], out);
    /// The square.
    square(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => SQUARE.apply(&[input.into()], out);
    /// `pow` in double precision.
    float_power(input: Operand, exponent: Operand) [Function, Method, Out, NamesUnify]
        => float_power(input, exponent);
    /// `pow` of a tensor that is in double precision already.
    float_power(input: Tensor, exponent: Operand) [Method, InPlaceOnly, NamesUnify] => {
        let (own, result) = (input.dtype(), float_power(input.into(), exponent)?);
        ensure!(own == result.dtype(), Runtime, "expected a base of {}, got one of {own}", result.dtype());
        Ok(result)
    };
    /// The older order of the arguments.
    add(input: Tensor, alpha: Scalar, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => add(input.into(), other.into(), alpha, out);
    /// The older order of the arguments.
    sub(input: Tensor, alpha: Scalar, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => sub(input.into(), other.into(), alpha, out);
    /// The older order of the arguments.
    addcmul(input: Tensor, value: Scalar, tensor1: Tensor, tensor2: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => add_scaled(&ADDCMUL, [input, tensor1, tensor2], value, out);
    /// The older order of the arguments.
    addcdiv(input: Tensor, value: Scalar, tensor1: Tensor, tensor2: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => add_scaled(&ADDCDIV, [input, tensor1, tensor2], value, out);
}
