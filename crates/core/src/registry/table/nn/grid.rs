//! Sampling images at given points.

use crate::registry::table::prelude::*;

fn grid_sampler(input: &Tensor, grid: &Tensor, [mode, padding]: [i64; 2], align_corners: bool) -> Result<Tensor> {
    let is_known = (0..3).contains(&mode) && (0..3).contains(&padding);
    ensure!(is_known, Runtime, "expected modes from 0 to 2, got {mode} and {padding}");
    let (modes, paddings) = (["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"]);
    input.grid_sample(grid, modes[mode as usize], paddings[padding as usize], align_corners)
}

ops! {
    /// Samples images at the points of `grid`, whose coordinates run from -1 to 1, the last dimension's first.
    grid_sample(
        input: Tensor, grid: Tensor, mode: Str = "bilinear", padding_mode: Str = "zeros",
        align_corners: Option<bool> = None
    ) [Functional, CastSingle] => input.grid_sample(grid, mode, padding_mode, align_corners == Some(true));
    /// The grid for `grid_sample` that a batch of affine maps makes of images of shape `size`.
    affine_grid(theta: Tensor, size: IntList, align_corners: Option<bool> = None) [Functional]
        => theta.affine_grid(size, align_corners == Some(true));
    /// `nn.functional.grid_sample` with numbered modes: bilinear, nearest, bicubic; and zeros, border, reflection.
    grid_sampler(input: Tensor, grid: Tensor, interpolation_mode: i64, padding_mode: i64, align_corners: bool)
        [Function, CastSingle] => grid_sampler(input, grid, [interpolation_mode, padding_mode], align_corners);
    /// `grid_sampler` over two spatial dimensions.
    grid_sampler_2d(input: Tensor, grid: Tensor, interpolation_mode: i64, padding_mode: i64, align_corners: bool)
        [Function, CastSingle] => {
        input.check_rank("the input", 4)?;
        grid_sampler(input, grid, [interpolation_mode, padding_mode], align_corners)
    };
    /// `grid_sampler` over three spatial dimensions.
    grid_sampler_3d(input: Tensor, grid: Tensor, interpolation_mode: i64, padding_mode: i64, align_corners: bool)
        [Function, CastSingle] => {
        input.check_rank("the input", 5)?;
        grid_sampler(input, grid, [interpolation_mode, padding_mode], align_corners)
    };
    /// `nn.functional.affine_grid`.
    affine_grid_generator(theta: Tensor, size: IntList, align_corners: bool) [Function]
        => theta.affine_grid(size, align_corners);
}
