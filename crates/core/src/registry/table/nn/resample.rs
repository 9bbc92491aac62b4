//! Resizing images.

use crate::ops::Resampling;
use crate::registry::table::prelude::*;

fn plain(mode: &str, align_corners: Option<bool>) -> Resampling<'_> {
    Resampling { mode, align_corners, antialias: false, recompute_scale: false }
}

fn resized(input: &Tensor, size: Option<&[i64]>, scales: Option<&[f64]>, resampling: Resampling) -> Result<Tensor> {
    let is_packed = resampling.mode == "area" && input.ndim() == 5;
    let images = resampling.apply(input, size, scales)?;
    if is_packed { images.contiguous() } else { images.in_image_format_of(input) }
}

ops! {
    /// Resizes the dimensions after the channels: "nearest", "nearest-exact", "linear", "bilinear", "bicubic",
    /// "lanczos", "trilinear" or "area".
    interpolate(
        input: Tensor, size: Option<Ints> = None, scale_factor: Option<Floats> = None, mode: Str = "nearest",
        align_corners: Option<bool> = None, recompute_scale_factor: Option<bool> = None, antialias: bool = False
    ) [Functional] => {
        let recompute_scale = recompute_scale_factor == Some(true);
        resized(input, size, scale_factor, Resampling { mode, align_corners, antialias, recompute_scale })
    };
    /// The older name of `interpolate`.
    upsample(
        input: Tensor, size: Option<Ints> = None, scale_factor: Option<Floats> = None, mode: Str = "nearest",
        align_corners: Option<bool> = None
    ) [Functional] => resized(input, size, scale_factor, plain(mode, align_corners));
    /// `interpolate` in the mode "nearest".
    upsample_nearest(input: Tensor, size: Option<Ints> = None, scale_factor: Option<Floats> = None) [Functional]
        => resized(input, size, scale_factor, plain("nearest", None));
    /// `interpolate` in the mode "bilinear", with the corners aligned.
    upsample_bilinear(input: Tensor, size: Option<Ints> = None, scale_factor: Option<Floats> = None) [Functional]
        => resized(input, size, scale_factor, plain("bilinear", Some(true)));
}
