//! Vector norms.

use crate::registry::table::prelude::*;
use crate::registry::table::reduce::basic::listed;

fn norm(input: &Tensor, p: Option<Scalar>, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
    input.vector_norm(p.map_or(2.0, Scalar::real), dims, keepdim, dtype)
}

ops! {
    /// The vector norm of order `p` over `dim`.
    norm(input: Tensor, p: Option<Scalar> = None, dim: Option<Dims> = None, keepdim: bool = False;
        dtype: Option<DType> = None)
        [Function, Method, Out, CastSingleOnGpus, NamesReduce] => norm(input, p, listed(dim), keepdim, dtype);
    /// With `p` "fro" the norm of order 2, and with "nuc" the sum of the singular values.
    norm(input: Tensor, p: Str, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, CastSingleOnGpus, NamesReduce] => {
        match p.parse()? {
            crate::ops::MatrixOrder::Frobenius => norm(input, None, listed(dim), keepdim, dtype),
            order => input.norm(Some(order), dim, keepdim, dtype),
        }
    };
    /// The vector norm of all elements.
    norm(input: Tensor, p: Option<Scalar>) [Method, Hidden, CastSingleOnGpus, NamesReduce]
        => norm(input, p, &[], false, None);
    /// The vector norm of all elements, in `dtype`.
    norm(input: Tensor, p: Option<Scalar>; dtype: DType) [Method, Hidden, CastSingleOnGpus, NamesReduce]
        => norm(input, p, &[], false, Some(dtype));
    /// The vector norm over `dim`.
    norm(input: Tensor, p: Option<Scalar>, dim: Dims, keepdim: bool) [Method, Hidden, CastSingleOnGpus, NamesReduce]
        => norm(input, p, dim, keepdim, None);
    /// The vector norm of order `ord` over `dim`.
    linalg_vector_norm(input: Tensor, ord: Scalar = 2, dim: Option<Ints> = None, keepdim: bool = False;
        dtype: Option<DType> = None)
        [Function, Out, NamesReduce] => norm(input, Some(ord), listed(dim), keepdim, dtype);
    /// The `p`-norm of the difference.
    dist(input: Tensor, other: Tensor, p: f64 = 2) [Function, Method, CastSingleOnGpus]
        => input.sub(other)?.vector_norm(p, &[], false, None);
}
