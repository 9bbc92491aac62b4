//! Products and arrangements that need no factorisation.

use crate::ops::{block_diag, multi_dot};
use crate::registry::table::prelude::*;

ops! {
    /// The product of a chain of matrices, in the cheapest order. The first and the last may be vectors.
    linalg_multi_dot(tensors: Tensors) [Function, Out, CastHalf] => multi_dot(tensors);
    /// Sums products over the last dimension of both, for every pair of positions in the others.
    inner(input: Tensor, other: Tensor) [Function, Method, Out, CastWidest] => input.inner(other);
    /// The inner products along `dim`, with `x` conjugated.
    linalg_vecdot(x: Tensor, y: Tensor; dim: i64 = -1) [Function, Out, CastHalf] => x.vecdot(y, dim);
    /// The cross products along `dim`.
    linalg_cross(input: Tensor, other: Tensor; dim: i64 = -1) [Function, Out, CastWidest]
        => input.cross(other, Some(dim));
    /// The cross products along `dim`, or along the first dimension of size 3.
    cross(input: Tensor, other: Tensor, dim: Option<i64> = None) [Function, Method, Out, CastWidest]
        => input.cross(other, dim);
    /// A matrix with the given ones along its diagonal.
    block_diag(tensors: Spread<Tensors> = []) [Function, CastWidest] => block_diag(tensors);
    /// `linalg.multi_dot` of one or more matrices.
    chain_matmul(matrices: Spread<Tensors>) [Function, Out, CastHalf] => {
        matrices.iter().try_for_each(|matrix| matrix.check_rank("each factor", 2))?;
        if let [only] = matrices { only.copied() } else { multi_dot(matrices) }
    };
}
