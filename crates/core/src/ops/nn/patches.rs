//! Images as columns of their patches, and back.

use crate::backend::{Axis, LinearMap, Window};
use crate::error::Result;
use crate::geometry::{Dims, MemoryFormat};
use crate::ops::nn::planes::{Images, Linear};
use crate::ops::nn::sliding::{per_dim, result_size, span};
use crate::tensor::Tensor;

pub(crate) struct Patches {
    kernel: Dims,
    dilation: Dims,
    padding: Dims,
    stride: Dims,
}

impl Patches {
    pub fn new(kernel: &[i64], dilation: &[i64], padding: &[i64], stride: &[i64]) -> Result<Patches> {
        Ok(Patches {
            kernel: per_dim("kernel_size", kernel, 2, 1)?,
            dilation: per_dim("dilation", dilation, 2, 1)?,
            padding: per_dim("padding", padding, 2, 0)?,
            stride: per_dim("stride", stride, 2, 1)?,
        })
    }

    fn margins(&self, sign: i64) -> [i64; 4] {
        [1, 1, 0, 0].map(|dim| sign * self.padding[dim] as i64)
    }

    /// A view of padded images as (.., rows of a patch, its columns, rows of patches, their columns).
    fn windows(&self, padded: &Tensor) -> Result<Tensor> {
        let first = padded.ndim() as i64 - 2;
        let windows = (0..2).try_fold(padded.clone(), |view, at| {
            let (dim, span) = (first + at as i64, span(self.kernel[at], self.dilation[at]));
            result_size(view.size(dim)? as i128 - span + 1, view.size(dim)?, span)?;
            view.unfold(dim, span as i64, self.stride[at] as i64)?.slice(-1, None, None, self.dilation[at] as i64)
        });
        windows?.movedim(&[-2, -1], &[-4, -3])
    }

    fn window(&self, plane: &[usize]) -> Result<Window> {
        Window::new(2, |dim| {
            let (input, kernel, stride) = (plane[dim], self.kernel[dim], self.stride[dim]);
            let (padding, dilation) = (self.padding[dim], self.dilation[dim]);
            let (padded, span) = (input + 2 * padding, span(kernel, dilation));
            let output = result_size(padded as i128 - span + 1, padded, span)?.div_ceil(stride);
            Ok(Axis { input, output, kernel, stride, padding, dilation })
        })
    }

    pub fn unfold(&self, images: &Tensor) -> Result<Tensor> {
        let (batch, from) = (usize::from(images.is_batch_of_images(2)?), Images::like(images, 2));
        let window = self.window(from.plane())?;
        let matrix =
            [from.sizes[batch].saturating_mul(window.count(|axis| axis.kernel)), window.count(|axis| axis.output)];
        let sizes = from.sizes[..batch].iter().copied().chain(matrix).collect();
        let to = Images { sizes, rank: 1, format: MemoryFormat::Contiguous };
        let linear = Linear { name: "im2col", map: LinearMap::Patches(window), is_transposed: false, from, to };
        if let Some(columns) = linear.try_apply(images, None)? {
            return Ok(columns);
        }
        let padded = images.pad(&self.margins(1), "constant", 0.into())?;
        self.windows(&padded)?.packed_copy()?.flatten(-2, -1)?.flatten(-4, -2)
    }

    /// Adds the patches up where they overlap.
    pub fn fold(&self, columns: &Tensor, sizes: &[i64]) -> Result<Tensor> {
        let (batch, given) = (usize::from(columns.is_batch_of_images(1)?), columns.sizes());
        let sizes = per_dim("output_size", sizes, 2, 1)?;
        let window = self.window(&sizes)?;
        let (taps, count) = (window.count(|axis| axis.kernel), window.count(|axis| axis.output));
        let fits = given[batch] % taps == 0 && given[batch + 1] == count;
        ensure!(fits, Runtime, "expected {count} columns of a multiple of {taps} values, got shape {given:?}");
        let leading = [&given[..batch], &[given[batch] / taps]].concat();
        let to = Images {
            sizes: leading.iter().chain(&sizes).copied().collect(),
            rank: 2,
            format: MemoryFormat::Contiguous,
        };
        let from = Images::like(columns, 1);
        let linear = Linear { name: "fold", map: LinearMap::Patches(window), is_transposed: true, from, to };
        if let Some(images) = linear.try_apply(columns, None)? {
            return Ok(images);
        }
        let padded = [0, 1].map(|dim| sizes[dim] + 2 * self.padding[dim]);
        let places =
            self.windows(&Tensor::positions(padded[0].saturating_mul(padded[1]), columns)?.reshaped(&padded)?)?;
        let values = columns.upcast()?.reshaped(&[&leading[..], &[places.numel()]].concat())?;
        let planes = values.new_zeros(&[&leading[..], &[padded[0] * padded[1]]].concat())?;
        let images = planes.index_add_in_place(-1, &places.flat()?, &values, 1.into())?;
        images
            .reshaped(&[&leading[..], &padded].concat())?
            .pad(&self.margins(-1), "constant", 0.into())?
            .to_dtype(columns.dtype())
    }
}
