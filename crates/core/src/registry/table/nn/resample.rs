//! Resizing images.

use crate::ops::Resampling;
use crate::registry::table::prelude::*;

ops! {
    /// Resizes the dimensions after the channels: "nearest", "nearest-exact", "linear", "bilinear", "bicubic",
    /// "trilinear" or "area".
    interpolate(
        input: Tensor, size: Option<Ints> = None, scale_factor: Option<Floats> = None, mode: Str = "nearest",
        align_corners: Option<bool> = None, recompute_scale_factor: Option<bool> = None, antialias: bool = False
    ) [Functional] => {
        let recompute_scale = recompute_scale_factor == Some(true);
        let images = Resampling { mode, align_corners, antialias, recompute_scale }.apply(input, size, scale_factor)?;
        if mode == "area" && input.ndim() == 5 { images.contiguous() } else { images.in_image_format_of(input) }
    };
}
