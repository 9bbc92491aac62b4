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
    /// The root of the sum of squares over at most two dimensions.
    frobenius_norm(input: Tensor, dim: Ints, keepdim: bool = False) [Function, Out, CastSingleOnGpus] => {
        ensure!(dim.len() <= 2, Runtime, "expected at most two dimensions, got {dim:?}");
        input.vector_norm(2.0, dim, keepdim, None)
    };
    /// The sum of the singular values of a matrix.
    nuclear_norm(input: Tensor, keepdim: bool = False) [Function, Out, CastSingle] => {
        input.check_rank("the input", 2)?;
        input.matrix_norm(MatrixOrder::Nuclear, &[0, 1], keepdim, None)
    };
    /// The sum of the singular values of each matrix in the dimensions `dim`.
    nuclear_norm(input: Tensor, dim: IntList, keepdim: bool = False) [Function, Out, CastSingle]
        => input.matrix_norm(MatrixOrder::Nuclear, dim, keepdim, None);
    /// The norm of each slice along `dim`, shaped to broadcast against `v`. A `dim` of -1 gives the norm of the whole.
    norm_except_dim(v: Tensor, pow: i64 = 2, dim: i64 = 0) [Function] => v.slice_norms(pow as f64, dim);
}
