//! Padding.

use crate::registry::table::prelude::*;

ops! {
    /// Adds a pair of margins to each dimension, from the last: "constant", "reflect", "replicate" or "circular".
    pad(input: Tensor, pad: IntList, mode: Str = "constant", value: Option<Scalar> = None) [Functional] => {
        input.pad_as(pad, mode, value.unwrap_or(0.into()), input.channels_last_format().filter(|_| mode != "circular"))
    };
    /// `nn.functional.pad` with a constant.
    constant_pad_nd(input: Tensor, pad: IntList, value: Scalar = 0) [Function, ImageFormat]
        => input.pad_as(pad, "constant", value, input.channels_last_format());
}
