//! Matrix norms and condition numbers.

use crate::ops::MatrixOrder;
use crate::registry::table::prelude::*;

fn order(ord: Scalar) -> Result<MatrixOrder> {
    ensure!(!ord.dtype().is_complex(), Runtime, "expected a real order, got {ord}");
    Ok(MatrixOrder::Number(ord.real()))
}

ops! {
    /// A vector norm over one dimension, or a matrix norm over two. By default, the length of all the elements.
    linalg_norm(
        input: Tensor, ord: Option<Scalar> = None, dim: Option<Ints> = None, keepdim: bool = False;
        dtype: Option<DType> = None
    ) [Function, Out, CastSingle] => input.norm(ord.map(order).transpose()?, dim, keepdim, dtype);
    /// The "fro" or "nuc" norm of matrices.
    linalg_norm(input: Tensor, ord: Str, dim: Option<Ints> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Out, CastSingle] => input.norm(Some(ord.parse()?), dim, keepdim, dtype);
    /// The norm of order 1, 2 or inf of each matrix. Their negatives take the least where those take the greatest.
    linalg_matrix_norm(
        input: Tensor, ord: Scalar, dim: Ints = [-2, -1], keepdim: bool = False; dtype: Option<DType> = None
    ) [Function, Out, CastSingle] => input.matrix_norm(order(ord)?, dim, keepdim, dtype);
    /// The "fro" or "nuc" norm of each matrix.
    linalg_matrix_norm(
        input: Tensor, ord: Str = "fro", dim: Ints = [-2, -1], keepdim: bool = False; dtype: Option<DType> = None
    ) [Function, Out, CastSingle] => input.matrix_norm(ord.parse()?, dim, keepdim, dtype);
    /// The condition number of each matrix in the norm of order `p`, by default 2.
    linalg_cond(input: Tensor, p: Option<Scalar> = None) [Function, Out, CastSingle]
        => input.cond(order(p.unwrap_or(2.into()))?);
    /// The condition number of each matrix in the "fro" or "nuc" norm.
    linalg_cond(input: Tensor, p: Str) [Function, Out, CastSingle] => input.cond(p.parse()?);
}
