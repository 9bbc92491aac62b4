//! Distances and similarities.

use crate::ops::ComputeMode;
use crate::registry::table::prelude::*;

ops! {
    /// The `p`-norm of `x1 - x2 + eps` along the last dimension.
    pairwise_distance(x1: Tensor, x2: Tensor, p: f64 = 2.0, eps: f64 = 1e-6, keepdim: bool = False)
        [Function, Functional] => x1.pairwise_distance(x2, p, eps, keepdim);
    /// The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`.
    cosine_similarity(x1: Tensor, x2: Tensor, dim: i64 = 1, eps: f64 = 1e-8) [Function, Functional, CastSingleOnGpus]
        => x1.cosine_similarity(x2, dim, eps);
    /// The `p`-norm distance from each row of `x1` to each row of `x2`. Batches broadcast.
    cdist(x1: Tensor, x2: Tensor, p: f64 = 2.0, compute_mode: Str = "use_mm_for_euclid_dist_if_necessary")
        [Function, CastSingle]
        => x1.cdist(x2, p, compute_mode.parse()?);
    /// `cdist`, where mode 1 prefers a matrix product and 2 avoids it.
    cdist | _cdist_forward(x1: Tensor, x2: Tensor, p: f64, compute_mode: Option<i64>) [Function, Hidden, CastSingle]
        => x1.cdist(x2, p, ComputeMode::from_code(compute_mode)?);
    /// `cdist` for `p` 2, from a matrix product.
    _euclidean_dist(x1: Tensor, x2: Tensor) [Function] => x1.cdist(x2, 2.0, ComputeMode::Product);
    /// The gradient of `x1` in `cdist`.
    _cdist_backward(grad: Tensor, x1: Tensor, x2: Tensor, p: f64, cdist: Tensor) [Function, Hidden]
        => grad.cdist_backward(x1, x2, p, cdist);
    /// The `p`-norm distance from each row to each later one.
    pdist(input: Tensor, p: f64 = 2.0) [Function, Functional, CastSingleOnGpus] => input.pdist(p);
    /// `pdist`.
    _pdist_forward(input: Tensor, p: f64 = 2.0) [Function, Hidden] => input.pdist(p);
    /// The gradient of the input of `pdist`.
    _pdist_backward(grad: Tensor, input: Tensor, p: f64, pdist: Tensor) [Function, Hidden]
        => grad.pdist_backward(input, p, pdist);
}
