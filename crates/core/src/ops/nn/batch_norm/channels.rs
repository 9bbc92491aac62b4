//! Moves values of each channel into and out of double precision, and applies them to a batch.

use super::{Affine, Moments, Statistics};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::{Real, madd};
use crate::geometry::Dims;
use crate::ops::Options;
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

pointwise! {
    /// `(self - y) * z + w`. Halving is exact, and keeps the difference in range.
    RESCALE rescale(x, y, z, w): Common, 1 [Float => (x * 0.5 - y * 0.5) * z * 2.0 + w] "(x / 2 - y / 2) * z * 2 + w"
        [|g, z| g.mul(&z), |g, z| g.mul(&z.neg()?), |g, x, y| x.rescale(&y, g, 0), |g| Ok(g.clone())];
    /// The factor of a channel of this variance, from `eps` and its weight. It and the next never run on a GPU.
    CHANNEL_SCALE(x, y: f64, z): Exact, 8 [Float => T::nearest((x.as_f64() + y).sqrt().recip() * z.as_f64())] "" [];
    /// `rescale` as the CPU's primitive rounds it.
    BATCH_NORM(x, y, z, w): Common, 1
        [isa: Float => madd(isa, madd(isa, x, 0.5, y * -0.5), z * 2.0, w)] "" [];
}

/// How a batch divides into channels.
pub struct Channels {
    pub count: usize,
    /// The batch's.
    dtype: DType,
    device: Device,
    wide: Options,
    /// The dimensions that statistics run over.
    others: Dims<i64>,
}

impl Channels {
    pub fn of(batch: &Tensor) -> Result<Channels> {
        let (sizes, dtype) = (batch.sizes(), batch.dtype());
        ensure!(sizes.len() >= 2, Runtime, "expected a batch and a channel dimension, got shape {sizes:?}");
        ensure!(dtype.is_float(), Runtime, "expected floating-point values, got {dtype}");
        let others = (0..sizes.len() as i64).filter(|&dim| dim != 1).collect();
        let (device, wide) = (batch.device(), batch.options().with_dtype(DType::F64));
        Ok(Channels { count: sizes[1], dtype, device, wide, others })
    }

    pub fn check_options(&self, role: &str, values: &Tensor) -> Result<()> {
        self.device.check_same(values.device())?;
        let (dtype, own) = (values.dtype(), self.dtype);
        let fits = dtype == own || dtype == own.computed();
        ensure!(fits, Runtime, "expected {role} to be {} for {own} input, got {dtype}", own.computed());
        Ok(())
    }

    /// One value for each channel, shaped to broadcast against the batch.
    pub fn shaped(&self, values: &Tensor) -> Result<Tensor> {
        let mut shape = Dims::from_elem(1, self.others.len() + 1);
        shape[1] = self.count;
        values.reshaped(&shape)
    }

    /// The memory of [`Channels::shaped`].
    pub fn spread(&self, values: &Tensor) -> Result<Snapshot> {
        values
            .in_shape(&[self.count])?
            .snapshot()?
            .view(|layout| (1..self.others.len()).try_for_each(|dim| layout.unsqueeze(dim)))
    }

    pub fn check(&self, role: &str, values: &Tensor) -> Result<()> {
        ensure!(
            values.numel() == self.count,
            Runtime,
            "expected {role} to hold a value for each of {} channels, got shape {:?}",
            self.count,
            values.sizes()
        );
        self.check_options(role, values)
    }

    /// Checks the parameters, and any `given` mean and variance.
    pub fn check_all(&self, affine: Affine, given: Option<[&Tensor; 2]>) -> Result<()> {
        let [mean, variance] = given.map_or([None; 2], |given| given.map(Some));
        [("weight", affine.weight), ("bias", affine.bias), ("running_var", variance), ("running_mean", mean)]
            .into_iter()
            .try_for_each(|(role, values)| values.map_or(Ok(()), |values| self.check(role, values)))
    }

    /// Always a copy, since running statistics may move while a graph still needs their old values.
    pub fn widen(&self, role: &str, values: &Tensor) -> Result<Tensor> {
        self.check(role, values)?;
        self.shaped(&values.to(self.wide, None, true)?)
    }

    pub fn widen_or(&self, role: &str, values: Option<&Tensor>, default: f64) -> Result<Tensor> {
        values.map_or_else(|| Tensor::full(&[], default.into(), self.wide), |values| self.widen(role, values))
    }

    /// A vector of its own for the caller, in the dtype that the batch is computed in.
    pub fn narrow(&self, values: &Tensor) -> Result<Tensor> {
        values.flat()?.to(self.wide.with_dtype(self.dtype.computed()), None, true)
    }

    /// The number of elements in each channel.
    pub fn population(&self, batch: &Tensor) -> f64 {
        (batch.numel() / self.count.max(1)) as f64
    }

    pub fn moments(&self, batch: &Tensor) -> Result<Moments> {
        ensure!(batch.numel() > 0, Runtime, "expected elements to take statistics of, got shape {:?}", batch.sizes());
        let [mean, variance] = batch.wide_moments(&self.others)?;
        Ok(Moments { mean, variance, count: self.population(batch) })
    }

    /// What `batch`, which has these moments, is normalised by.
    pub fn statistics(&self, batch: &Tensor, moments: &Moments, eps: f64) -> Result<Statistics> {
        let square = moments.variance.add(eps)?;
        if self.dtype != DType::F64 || !square.may_leave(f64::MIN_POSITIVE, f64::MAX)? {
            return moments.statistics(eps);
        }
        // The squares left the range, which those of a norm do not.
        let shares = batch.rescale(&moments.mean, 0.5 / moments.count.sqrt(), 0)?;
        let deviation = shares.vector_norm(2.0, &self.others, true, None)?.mul(2)?;
        Statistics::new(&moments.mean, &if eps > 0.0 { deviation.hypot(eps.sqrt())? } else { deviation })
    }

    pub fn sum(&self, batch: &Tensor) -> Result<Tensor> {
        batch.sum(&self.others, true, Some(DType::F64))
    }
}

impl Tensor {
    /// This wide mean rounded to `dtype`, and what the rounding lost. The loss matters if the mean dwarfs the spread.
    pub(super) fn rounded_with_loss(&self, dtype: DType) -> Result<[Tensor; 2]> {
        let rounded = self.to_dtype(dtype)?;
        let loss = self.detach().sub(&rounded.detach())?.nan_to_num(None, Some(0.0), Some(0.0))?;
        Ok([rounded, loss])
    }

    /// `(self - mean) * scale + shift` for wide parameters, in the dtype that this tensor is computed in.
    pub(super) fn rescaled_about(&self, mean: &Tensor, scale: &Tensor, shift: &Tensor) -> Result<Tensor> {
        let dtype = self.dtype().computed();
        let [centre, loss] = mean.rounded_with_loss(dtype)?;
        let shift = shift.addcmul(&loss, scale, -1)?;
        self.rescale(&centre, &scale.to_dtype(dtype)?, &shift.to_dtype(dtype)?)
    }
}
