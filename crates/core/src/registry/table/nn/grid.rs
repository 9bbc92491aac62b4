//! Sampling images at given points.

use crate::registry::table::prelude::*;

ops! {
    /// Samples images at the points of `grid`, whose coordinates run from -1 to 1, the last dimension's first.
    grid_sample(
        input: Tensor, grid: Tensor, mode: Str = "bilinear", padding_mode: Str = "zeros",
        align_corners: Option<bool> = None
    ) [Functional, CastSingle] => input.grid_sample(grid, mode, padding_mode, align_corners == Some(true));
    /// The grid for `grid_sample` that a batch of affine maps makes of images of shape `size`.
    affine_grid(theta: Tensor, size: IntList, align_corners: Option<bool> = None) [Functional]
        => theta.affine_grid(size, align_corners == Some(true));
}
