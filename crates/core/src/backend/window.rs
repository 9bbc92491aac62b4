//! A kernel that slides over the trailing dimensions of an image, as convolution and pooling see it.

/// Tap `t` of output position `o` reads input position `o * stride + t * dilation - padding`, if there is one.
#[derive(Clone, Copy)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    /// Before the input. What follows it is implied by `output`.
    pub padding: usize,
    pub dilation: usize,
}

impl Axis {
    pub const UNIT: Axis = Axis { input: 1, output: 1, kernel: 1, stride: 1, padding: 0, dilation: 1 };
}

/// Depth, height and width. Images of fewer dimensions have leading unit axes.
#[derive(Clone, Copy)]
pub struct Window(pub [Axis; 3]);

impl Window {
    /// The product of one size over the axes.
    pub fn count(&self, size: fn(&Axis) -> usize) -> usize {
        self.0.iter().map(size).fold(1, usize::saturating_mul)
    }
}

/// An operand of a convolution. Each is the derivative of `sum(convolve(input, weight) * output)` by itself, so it
/// follows from the other two, and the three passes are each other's gradients.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// `(batch, in, *input)`
    Input,
    /// `(out, in / groups, *kernel)`
    Weight,
    /// `(batch, out, *output)`
    Output,
}

#[derive(Clone, Copy)]
pub struct Convolution {
    pub window: Window,
    pub groups: usize,
}
