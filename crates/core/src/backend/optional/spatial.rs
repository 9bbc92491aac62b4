//! Resizing, sampling, pooling and normalising images.

use std::cell::Cell;

use crate::backend::{Axis, Window};

/// Each comment starts with its `writes <- reads`.
///
/// Images are `(batch, channels, pixels)`, not empty, with any strides. Vectors are contiguous, in the dtype of kernels.
pub enum Spatial {
    /// `out <- images, [indices]`: the map or its transpose, which are each other's gradients.
    Linear { map: LinearMap, is_transposed: bool },
    /// `images <- values, indices`: zeros, with each value at its index in its plane. A bad index is an error.
    Unpool,
    /// `values, [indices] <- images, [samples]`: as for `MaxPool`. The samples are images too, with a number from 0 to 1
    /// for each [`Filter::Fractional`].
    Maxima([Resampled; 3]),
    /// `out <- images, grid`. The grid has a channel for each coordinate, the last dimension's first.
    Sample(Sampling),
    /// The gradient of the `images <- grad, grid`.
    SampleBackward(Sampling),
    /// The gradient of the `grid <- images, grid, grad`, in the dtype of kernels.
    SampleGridBackward(Sampling),
    /// `statistics, [out] <- images, [weight], [bias], [mean, variance]`. The statistics are three `float64` rows: each
    /// group's mean, inverse deviation and variance. They are the images' own, unless the last two vectors are given.
    ///
    /// The kernel sets `is_extreme` if a variance is so far from 1 that its results cannot be trusted.
    Normalise { grouping: Grouping, eps: f64, is_extreme: Cell<bool> },
    /// The gradients of the `weight, bias, [images] <- images, grad, statistics, [weight], [of_mean], [of_invstd]`. The
    /// first two have a value for each channel of each image that has statistics of its own, or are both empty.
    NormaliseBackward { grouping: Grouping, is_training: bool },
    /// `out <- images, [grad]`: local response normalisation, or with `grad` the gradient of its images.
    Response(Response),
}

#[derive(Clone, Copy)]
pub enum LinearMap {
    /// Along depth, height and width. `uint8` is blended in fixed point, and rounded after each axis, the last first.
    Resize([Resampled; 3]),
    /// To images with a channel for each tap of each channel, and a pixel for each place of the window.
    Patches(Window),
    /// To the pixels at the `int64` indices, or 0 for an index outside the plane.
    Pick,
}

/// An axis, along which each of `output` new pixels comes from a run of the `input` old ones.
#[derive(Clone, Copy)]
pub struct Resampled {
    pub input: usize,
    pub output: usize,
    pub filter: Filter,
}

impl Resampled {
    pub const UNIT: Resampled = Resampled { input: 1, output: 1, filter: Filter::Same };

    pub fn window(axis: Axis, divisor: Divisor) -> Resampled {
        let is_same = axis.kernel == 1 && axis.stride == 1 && !matches!(divisor, Divisor::Fixed(_));
        let filter = if is_same { Filter::Same } else { Filter::Window(axis, divisor) };
        Resampled { input: axis.input, output: axis.output, filter }
    }
}

#[derive(Clone, Copy)]
pub enum Filter {
    Same,
    /// The pixel at `(position + shift) * step`. That is first rounded to single precision, if it holds every position.
    Nearest {
        step: f64,
        shift: f64,
    },
    Blend(Blend),
    /// Only maxima take a dilation.
    Window(Axis, Divisor),
    /// Windows that are as even as can be, and cover the axis.
    Adaptive,
    /// Windows of `kernel` pixels, which one of a plane's samples places. Only for maxima.
    Fractional {
        kernel: usize,
        sample: usize,
    },
}

/// What the sum of a window is divided by.
#[derive(Clone, Copy)]
pub enum Divisor {
    Pixels,
    PixelsAndPadding,
    Fixed(f64),
}

#[derive(Clone, Copy)]
pub struct Blend {
    /// 1 for the triangle, 2 for Keys' cubic and 3 for Lanczos' filter.
    pub radius: usize,
    /// The distance between two new pixels, in old ones.
    pub step: f64,
    /// Whether the centres of the first pixels coincide, rather than their edges.
    pub is_aligned: bool,
    /// Whether the filter widens with the step, and leaves out what lies beyond an edge.
    pub antialias: bool,
}

#[derive(Clone, Copy)]
pub struct Sampling {
    /// Two or three of these sizes are the images'.
    pub sizes: [usize; 3],
    pub rank: usize,
    pub interpolation: Interpolation,
    pub padding: Padding,
    pub align_corners: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

impl Interpolation {
    /// The weight of each tap, as a polynomial in a point's distance past a pixel, from the constant term up.
    pub fn weights(self) -> &'static [[f64; 4]] {
        match self {
            Interpolation::Nearest => &[[1.0, 0.0, 0.0, 0.0]],
            Interpolation::Linear => &[[1.0, -1.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]],
            // Keys' kernel with the parameter -0.75.
            Interpolation::Cubic => {
                &[[0.0, -0.75, 1.5, -0.75], [1.0, 0.0, -2.25, 1.25], [0.0, 0.75, 1.5, -1.25], [0.0, 0.0, -0.75, 0.75]]
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    Zeros,
    Border,
    Reflection,
}

/// The elements that share statistics.
#[derive(Clone, Copy)]
pub enum Grouping {
    /// A channel of all the images.
    Batch,
    /// This many neighbouring channels of one image.
    Channels(usize),
    /// As for `Batch`, but the mean counts as 0 and the variance as the sum of the squares.
    Lengths,
}

/// Each value is divided by `(offset + alpha * mean)^beta`, for the mean square of `size` channels around it.
#[derive(Clone, Copy)]
pub struct Response {
    pub size: usize,
    pub alpha: f64,
    pub beta: f64,
    pub offset: f64,
}
