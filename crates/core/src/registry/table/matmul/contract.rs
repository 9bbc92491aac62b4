//! Products of tensors that are a matrix product in another shape.

use crate::registry::table::prelude::*;

ops! {
    /// Sums the products over the last `dims` dimensions of `a` and the first of `b`.
    tensordot(a: Tensor, b: Tensor, dims: i64 = 2) [Function, Out, CastHalf] => {
        let most = a.ndim().min(b.ndim()) as i64;
        ensure!((0..=most).contains(&dims), Runtime, "expected dims from 0 to {most}, got {dims}");
        a.tensordot(b, &(-dims..0).collect::<Vec<_>>(), &(0..dims).collect::<Vec<_>>())
    };
    /// Sums the products over the dimensions of two lists, one for each tensor.
    tensordot(a: Tensor, b: Tensor, dims: IntLists) [Function, Out, CastHalf] => match dims {
        [own, theirs] => a.tensordot(b, own, theirs),
        _ => bail!(Runtime, "expected two lists of dimensions, got {}", dims.len()),
    };
    /// The Kronecker product.
    kron(input: Tensor, other: Tensor) [Function, Method, Out] => input.kron(other);
    /// `input1 @ weight[i] @ input2 + bias[i]` for each `i`.
    bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Option<Tensor> = None)
        [Function, Functional, CastHalfOnGpus]
        => input1.bilinear(input2, weight, bias);
}
