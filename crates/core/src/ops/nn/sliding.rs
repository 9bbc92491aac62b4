//! The arguments that convolution and pooling share.

use crate::backend::{Axis, Window};
use crate::error::Result;
use crate::geometry::{Dims, MemoryFormat};
use crate::tensor::Tensor;

/// Keeps products of a size and a step far from overflow.
const GREATEST_STEP: i64 = i32::MAX as i64;

/// A value of at least `least` for each of `rank` spatial dimensions. A single one serves them all.
pub(crate) fn per_dim(name: &str, values: &[i64], rank: usize, least: i64) -> Result<Dims> {
    ensure!(
        values.len() == 1 || values.len() == rank,
        Runtime,
        "expected one {name}, or one for each of {rank} spatial dimensions, got {values:?}"
    );
    let fits = values.iter().all(|value| (least..=GREATEST_STEP).contains(value));
    ensure!(fits, Runtime, "expected {name} from {least} to {GREATEST_STEP}, got {values:?}");
    Ok((0..rank).map(|dim| values[dim % values.len()] as usize).collect())
}

/// The distance from the first tap to the last, both included.
pub(crate) fn span(kernel: usize, dilation: usize) -> i128 {
    (kernel as i128 - 1) * dilation as i128 + 1
}

/// A size of the result, which `input` gives along one dimension.
pub(crate) fn result_size(size: i128, input: usize, span: i128) -> Result<usize> {
    ensure!(
        (1..=isize::MAX as i128).contains(&size),
        Runtime,
        "expected a positive output size, got {size} from an input of size {input} and a kernel that spans {span}"
    );
    Ok(size as usize)
}

impl Window {
    pub(crate) fn new(rank: usize, axis: impl Fn(usize) -> Result<Axis>) -> Result<Window> {
        let mut axes = [Axis::UNIT; 3];
        for dim in 0..rank {
            axes[3 - rank + dim] = axis(dim)?;
        }
        Ok(Window(axes))
    }

    /// `leading`, then one size of each of the last `rank` axes.
    pub(crate) fn shape(&self, leading: &[usize], rank: usize, size: fn(&Axis) -> usize) -> Dims {
        leading.iter().copied().chain(self.0[3 - rank..].iter().map(size)).collect()
    }
}

impl Tensor {
    /// Whether these images, with `rank` spatial dimensions, are a batch rather than one.
    pub(crate) fn is_batch_of_images(&self, rank: usize) -> Result<bool> {
        ensure!(
            self.ndim() == rank + 1 || self.ndim() == rank + 2,
            Runtime,
            "expected an input with {} dimensions, or a batch with {}, got shape {:?}",
            rank + 1,
            rank + 2,
            self.sizes()
        );
        Ok(self.ndim() == rank + 2)
    }

    /// The channels-last format, if the strides of this batch suggest it.
    pub(crate) fn channels_last_format(&self) -> Option<MemoryFormat> {
        let geometry = self.geometry();
        let format = match geometry.ndim() {
            4 => MemoryFormat::ChannelsLast,
            5 => MemoryFormat::ChannelsLast3d,
            _ => return None,
        };
        let inwards_out = [1].into_iter().chain((2..geometry.ndim()).rev()).chain([0]);
        let strides = inwards_out.filter(|&dim| geometry.sizes[dim] > 1).map(|dim| geometry.strides[dim]);
        let has_channels = geometry.sizes[1] > 1 && geometry.strides[1] > 0;
        (has_channels && !geometry.is_contiguous() && strides.is_sorted()).then_some(format)
    }

    /// This result, or a copy: channels-last if `input` is, and otherwise contiguous.
    pub(crate) fn in_image_format_of(&self, input: &Tensor) -> Result<Tensor> {
        let format = input.channels_last_format().filter(|_| self.ndim() == input.ndim());
        self.to(Default::default(), Some(format.unwrap_or(MemoryFormat::Contiguous)), false)
    }
}
