//! Max pooling over windows that are placed at random, so that an image can shrink by any ratio.

use super::planes::{Images, last_axes};
use super::pool::Pooling;
use super::sliding::per_dim;
use crate::backend::{Filter, Generator, Resampled};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Dims;
use crate::tensor::Tensor;

/// Where each of `count` windows starts, from 0 to `last`, for a column of `samples`. Rounding decides that, so the
/// arithmetic is in their dtype.
fn starts(samples: &Tensor, count: usize, last: usize) -> Result<Tensor> {
    let positions = Tensor::positions(count, samples)?;
    let number = |value: usize| samples.new_full(&[], value.into());
    let step = number(last)?.div(&number(count.max(2) - 1)?)?;
    let place = |offsets: &Tensor| offsets.mul(&step)?.to_dtype(DType::I64);
    let starts = place(&positions.to_dtype(samples.dtype())?.add(samples)?)?.sub(&place(samples)?)?;
    starts.clamp(0, last)?.masked_fill(&positions.eq(count as i64 - 1)?, last)
}

impl Tensor {
    /// The maxima over the last `rank` dimensions, and where each is among them once they are flattened. `samples` has
    /// `rank` numbers from 0 to 1 for each plane, and is drawn if it is not given.
    pub fn fractional_max_pool(
        &self,
        rank: usize,
        kernel_size: &[i64],
        output_size: &[i64],
        samples: Option<&Tensor>,
    ) -> Result<[Tensor; 2]> {
        self.dtype().check_float()?;
        let (sizes, batch) = (self.sizes(), if self.is_batch_of_images(rank)? { self.size(0)? } else { 1 });
        let (leading, plane) = sizes.split_at(sizes.len() - rank);
        let (kernel, output) =
            (per_dim("kernel_size", kernel_size, rank, 1)?, per_dim("output_size", output_size, rank, 0)?);
        let fits = (0..rank).all(|dim| output[dim].max(1) + kernel[dim] - 1 <= plane[dim]);
        ensure!(fits, Runtime, "expected room for {output:?} windows of size {kernel:?}, got planes of {plane:?}");
        let wanted = [batch, leading[leading.len() - 1], rank];
        let dense = Pooling { rank, kernel_size, stride: &[1], padding: &[0], dilation: &[1], ceil_mode: false };
        let samples = match samples {
            Some(samples) => samples.detach(),
            None => Generator::or_global(None).rand(&wanted, self.options())?,
        };
        let given = samples.sizes();
        let fits = given.len() == 3 && given[0] >= batch && given[1..] == wanted[1..];
        ensure!(fits, Runtime, "expected random samples of shape {wanted:?}, got {given:?}");
        self.check_same_dtype(&samples)?;
        let (samples, planes) =
            (if given[0] == batch { samples } else { samples.narrow(0, 0, batch as i64)? }, batch * wanted[1]);
        // PyTorch gives an image's first sample to its width, but a volume's to its depth.
        let sample = |dim: usize| if rank == 2 { 1 - dim } else { dim };
        let axes = last_axes(rank, |dim| {
            let filter = Filter::Fractional { kernel: kernel[dim], sample: sample(dim) };
            Resampled { input: plane[dim], output: output[dim], filter }
        });
        // Each plane has windows of its own, and so is searched alone.
        let images = self.contiguous()?;
        let results = Images::like(&images, rank).with_plane(output.iter().copied());
        if let Some(found) = images.maxima("fractional_max_pool", axes, results, Some(&samples))? {
            return Ok(found);
        }
        let [_, everywhere] = images.detach().max_pool_with_indices(dense)?;
        let mut windows = Tensor::positions(1, self)?.broadcast_to(&[planes, 1])?;
        for dim in 0..rank {
            let own = samples.select(2, sample(dim) as i64)?.reshaped(&[planes, 1])?;
            let last = plane[dim] - kernel[dim];
            let starts = starts(&own, output[dim], last)?.unsqueeze(1)?;
            windows = windows.mul(last + 1)?.unsqueeze(2)?.add(&starts)?.flatten(1, 2)?;
        }
        let rows = |images: &Tensor| images.reshaped(&[planes, images.sizes()[leading.len()..].iter().product()]);
        let indices = rows(&everywhere)?.gather_found(1, &windows)?;
        let shape: Dims = leading.iter().chain(&output).copied().collect();
        Ok([rows(&images)?.gather_found(1, &indices)?.reshaped(&shape)?, indices.reshaped(&shape)?])
    }
}
