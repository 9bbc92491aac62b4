//! Images as columns of their patches, and back.

use crate::ops::Patches;
use crate::registry::table::prelude::*;

ops! {
    /// The patches of images, one to a column.
    im2col | unfold(input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1)
        [Functional] => Patches::new(kernel_size, dilation, padding, stride)?.unfold(input);
    /// Adds columns of patches up into images.
    fold(input: Tensor, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1)
        [Functional] => Patches::new(kernel_size, dilation, padding, stride)?.fold(input, output_size);
}
