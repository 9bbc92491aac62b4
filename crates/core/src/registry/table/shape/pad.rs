//! Padding.

use crate::registry::table::prelude::*;

ops! {
    /// Adds a pair of margins to each dimension, from the last: "constant", "reflect", "replicate" or "circular".
    pad(input: Tensor, pad: IntList, mode: Str = "constant", value: Option<Scalar> = None) [Functional] => {
        let padded = input.pad(pad, mode, value.unwrap_or(0.into()))?;
        if mode == "circular" { padded.contiguous() } else { padded.in_image_format_of(input) }
    };
    /// `nn.functional.pad` with a constant.
    constant_pad_nd(input: Tensor, pad: IntList, value: Scalar = 0) [Function, ImageFormat]
        => input.pad(pad, "constant", value);
}
