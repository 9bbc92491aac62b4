//! Matrix products.

use crate::registry::table::prelude::*;

/// For `bool`, which has no matrix product, a sum is "or" and a product "and".
fn add_outer(input: &Tensor, column: &Tensor, row: &Tensor, beta: Scalar, alpha: Scalar) -> Result<Tensor> {
    let (operands, dtype) = ([input, column, row], input.dtype());
    let is_complex = matches!(dtype, DType::C64 | DType::C128) && operands.iter().all(|own| own.dtype() == dtype);
    if is_complex && [beta, alpha].iter().all(|factor| factor.is_nonzero() && factor.fits(dtype)) {
        column.check_factors(row, [2, 2])?;
        let (addend, column) = (input.broadcast_to(&[column.size(0)?, row.size(1)?])?, column.scaled(alpha)?);
        return if beta.equals(1.0) {
            addend.add_product(&column, row)
        } else {
            addend.scaled_add_product(&column, row, beta)
        };
    }
    if operands.iter().any(|operand| operand.dtype() != DType::Bool) {
        // The result lies as a transposed input does, so that both are walked along their rows.
        let sum = match input.geometry().strides() {
            &[1, pitch] if pitch > 1 && *input.sizes() == [column.size(0)?, row.size(1)?] => {
                column.check_factors(row, [2, 2])?;
                input.t()?.add_matmul(&row.t()?, &column.t()?, [2, 2], beta, alpha)?.t()?
            }
            _ => input.add_matmul(column, row, [2, 2], beta, alpha)?,
        };
        // Unlike a matrix product's, this product is formed even for a factor of 0, and passes on its NaN.
        return if alpha.is_nonzero() { Ok(sum) } else { sum.add(&column.mul(false)?.mul(row)?) };
    }
    column.check_factors(row, [2, 2])?;
    let outer = column.mul(row)?.mul(alpha.is_nonzero())?;
    input.broadcast_to(&outer.sizes())?.mul(beta.is_nonzero())?.add(&outer)
}

ops! {
    /// The matrix product. A vector counts as a row on the left and as a column on the right; batches broadcast.
    matmul(input: Tensor, other: Tensor) [Function, Method, Out, OutExact, CastHalf, NamesContract]
        => input.matmul(other);
    /// The product of two matrices.
    mm(input: Tensor, mat2: Tensor) [Function, Method, Out, OutExact, CastHalf, NamesContract]
        => input.matmul_of_ranks(mat2, [2, 2]);
    /// The product of a matrix and a vector.
    mv(input: Tensor, vec: Tensor) [Function, Method, Out, OutExact, CastHalfOnGpus, NamesContract]
        => input.matmul_of_ranks(vec, [2, 1]);
    /// The products of two batches of matrices.
    bmm(input: Tensor, mat2: Tensor) [Function, Method, Out, OutExact, CastHalf, NamesContract]
        => input.matmul_of_ranks(mat2, [3, 3]);
    /// The sum of the products of two vectors' elements.
    dot(input: Tensor, tensor: Tensor) [Function, Method, Out, OutExact, CastWidest, NamesContract]
        => input.matmul_of_ranks(tensor, [1, 1]);
    /// Like `dot`, with the first vector conjugated.
    vdot(input: Tensor, other: Tensor) [Function, Method, Out, OutExact, CastWidest, NamesContract]
        => input.conj()?.matmul_of_ranks(other, [1, 1]);
    /// The product of each element of one vector with each of another.
    outer | ger(input: Tensor, vec2: Tensor) [Function, Method, Out] => input.outer(vec2);
    /// `beta * input + alpha * mat1 @ mat2`.
    addmm(input: Tensor, mat1: Tensor, mat2: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Method, Out, OutExact, InPlace, CastHalf, NamesContract]
        => input.add_matmul(mat1, mat2, [2, 2], beta, alpha);
    /// `beta * input + alpha * mat @ vec`.
    addmv(input: Tensor, mat: Tensor, vec: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Method, Out, OutExact, InPlace, CastHalfOnGpus, NamesContract]
        => input.add_matmul(mat, vec, [2, 1], beta, alpha);
    /// `beta * input + alpha * batch1 @ batch2`.
    baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Method, Out, OutExact, InPlace, CastHalf, NamesContract]
        => input.add_matmul(batch1, batch2, [3, 3], beta, alpha);
    /// `beta * input + alpha * outer(vec1, vec2)`.
    addr(input: Tensor, vec1: Tensor, vec2: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Method, Out, OutExact, InPlace, CastWidest]
        => add_outer(input, &vec1.unsqueeze(-1)?, &vec2.unsqueeze(0)?, beta, alpha);
    /// `beta * input + alpha * bmm(batch1, batch2).sum(0)`.
    addbmm(input: Tensor, batch1: Tensor, batch2: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Method, Out, OutExact, InPlace, CastHalf] => {
        batch1.check_factors(batch2, [3, 3])?;
        input.add_matmul(&batch1.transpose(0, 1)?.flatten(1, 2)?, &batch2.flatten(0, 1)?, [2, 2], beta, alpha)
    };
    /// The matrix product.
    linalg_matmul(input: Tensor, other: Tensor) [Function, Out, CastHalf] => input.matmul(other);
    /// `input @ weight.T + bias`.
    linear(input: Tensor, weight: Tensor, bias: Option<Tensor> = None) [Functional, Out, CastHalf, NamesLinear]
        => input.linear(weight, bias);
    /// The older order of the arguments.
    addmm(input: Tensor, beta: Scalar, alpha: Scalar, mat1: Tensor, mat2: Tensor)
        [Method, InPlace, CastHalf, NamesContract] => input.add_matmul(mat1, mat2, [2, 2], beta, alpha);
}
