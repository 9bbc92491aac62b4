//! Batch normalisation over every dimension but the second.
//!
//! Whatever has one value for each channel is held in double precision, shaped to broadcast against the input.

mod channels;
mod gradient;
mod replicas;

use channels::{BATCH_NORM, CHANNEL_SCALE, Channels};
pub use replicas::Replicas;

use super::groups::{Normalised, Wanted};
use crate::backend::{Call, Grouping, Primitive, queue, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::MemoryFormat;
use crate::record::{Out, is_recorded, unrecorded};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::{Operand, Tensor};

/// The learnt scale and shift of each channel.
#[derive(Clone, Copy)]
pub struct Affine<'a> {
    pub weight: Option<&'a Tensor>,
    pub bias: Option<&'a Tensor>,
}

/// Moving averages of each channel's mean and unbiased variance.
#[derive(Clone, Copy, Default)]
pub struct Running<'a> {
    pub mean: Option<&'a Tensor>,
    pub variance: Option<&'a Tensor>,
    /// The share that a new batch gets.
    pub momentum: f64,
}

/// New values for running statistics that are known to be writable. Nothing changes until they are committed.
#[must_use]
#[derive(Default)]
pub struct Update(Vec<(Tensor, Tensor)>);

impl Update {
    pub fn commit(self) -> Result<()> {
        ensure!(
            self.0.iter().all(|(running, values)| running.has_levels_of(values)),
            Runtime,
            "expected running statistics for each sample of vmap, got ones that all samples share; call eval(), or \
             func.replace_all_batch_norm_modules_"
        );
        unrecorded(|| self.0.iter().try_for_each(|(running, values)| running.copy_from(values).map(drop)))
    }
}

/// Each channel's mean and biased variance over `count` elements.
struct Moments {
    mean: Tensor,
    variance: Tensor,
    count: f64,
}

/// What a channel is normalised by.
struct Statistics {
    mean: Tensor,
    invstd: Tensor,
}

impl Moments {
    /// Of `batch`, from the statistics that the primitive found.
    fn fused(channels: &Channels, batch: &Tensor, statistics: &Tensor) -> Result<Moments> {
        Ok(Moments {
            mean: statistics.select(0, 0)?,
            variance: statistics.select(0, 2)?,
            count: channels.population(batch),
        })
    }

    fn statistics(&self, eps: f64) -> Result<Statistics> {
        Statistics::new(&self.mean, &self.variance.add(eps)?.sqrt()?)
    }
}

impl Running<'_> {
    fn statistics(self, channels: &Channels, eps: f64) -> Result<Statistics> {
        let (Some(mean), Some(variance)) = (self.mean, self.variance) else {
            bail!(Runtime, "expected running_mean and running_var outside training, got None")
        };
        let invstd = channels.widen("running_var", variance)?.add(eps)?.rsqrt()?;
        Ok(Statistics { mean: channels.widen("running_mean", mean)?, invstd })
    }

    /// Moves towards a wide mean and biased variance, of `count` elements each, of the channels of `batch`.
    pub(crate) fn moved_towards(self, batch: &Tensor, mean: Tensor, variance: Tensor, count: usize) -> Result<()> {
        self.advanced(&Channels::of(batch)?, &Moments { mean, variance, count: count as f64 })?.commit()
    }

    fn advanced(self, channels: &Channels, batch: &Moments) -> Result<Update> {
        let parts = [
            ("running_mean", self.mean, &batch.mean, 1.0),
            ("running_var", self.variance, &batch.variance, batch.count / (batch.count - 1.0)),
        ];
        let mut update = Update::default();
        for (role, running, new, correction) in parts {
            let Some(running) = running else { continue };
            let sizes = running.sizes();
            channels.check(role, running).and(running.check_out(&sizes, running.dtype(), running.device()))?;
            let values = unrecorded(|| {
                let new = if new.sizes() == sizes { new.clone() } else { new.reshaped(&sizes)? };
                running.to_dtype(DType::F64)?.mul(1.0 - self.momentum)?.add_product(&new, self.momentum * correction)
            })?;
            update.0.push((running.clone(), values));
        }
        Ok(update)
    }
}

impl Affine<'_> {
    pub(super) const NONE: Affine<'static> = Affine { weight: None, bias: None };

    fn as_float64(self, channels: &Channels) -> Result<[Tensor; 2]> {
        Ok([channels.widen_or("weight", self.weight, 1.0)?, channels.widen_or("bias", self.bias, 0.0)?])
    }
}

impl Statistics {
    /// As in PyTorch, a constant channel with no `eps` is scaled by 0 and not by infinity.
    fn new(mean: &Tensor, deviation: &Tensor) -> Result<Statistics> {
        Ok(Statistics { mean: mean.clone(), invstd: deviation.new_full(&[], 1.into())?.div_or_zero(deviation)? })
    }

    fn given(channels: &Channels, mean: &Tensor, invstd: &Tensor) -> Result<Statistics> {
        Ok(Statistics { mean: channels.widen("mean", mean)?, invstd: channels.widen("invstd", invstd)? })
    }

    fn normalise(&self, values: &Tensor, [weight, bias]: &[Tensor; 2]) -> Result<Tensor> {
        values.rescaled_about(&self.mean, &self.invstd.mul(weight)?, bias)?.to_dtype(values.dtype())
    }

    fn narrowed(&self, channels: &Channels) -> Result<[Tensor; 2]> {
        Ok([channels.narrow(&self.mean)?, channels.narrow(&self.invstd)?])
    }
}

impl Tensor {
    /// Batch normalisation as one primitive, if that can be had.
    fn fused_batch(
        &self,
        affine: Affine,
        running: Running,
        training: bool,
        eps: f64,
        wanted: Wanted,
    ) -> Result<Option<(Normalised, Update)>> {
        let (channels, given) = (Channels::of(self)?, running.mean.zip(running.variance).filter(|_| !training));
        channels.check_all(affine, given.map(Into::into))?;
        if !training && given.is_none() {
            return Ok(None);
        }
        let Some(fused) = self.normalised_by_groups(Grouping::Batch, affine, given.map(Into::into), eps, wanted)?
        else {
            return Ok(None);
        };
        let update = match training && running.mean.or(running.variance).is_some() {
            true => running.advanced(&channels, &Moments::fused(&channels, self, &fused.statistics)?)?,
            false => Update::default(),
        };
        Ok(Some((fused, update)))
    }

    /// Normalises by the running statistics in a pointwise call, which `compile` can fuse, to the primitive's own bits.
    fn queued_batch(&self, affine: Affine, running: Running, eps: f64) -> Result<Option<Tensor>> {
        let (Some(mean), Some(variance)) = (running.mean, running.variance) else { return Ok(None) };
        let operands = [self, mean, variance].into_iter().chain(affine.weight).chain(affine.bias);
        let is_plain = |x: &Tensor| x.dtype() == DType::F32 && x.device() == Device::Cpu && !is_recorded(&[x.into()]);
        if !queue::is_queueing() || !operands.clone().all(is_plain) {
            return Ok(None);
        }
        let (values, format) = (self.snapshot()?, self.channels_last_format().unwrap_or(MemoryFormat::Contiguous));
        if !values.has_format(format) || !queue::would_queue(&values) {
            return Ok(None);
        }
        let channels = Channels::of(self)?;
        channels.check_all(affine, Some([mean, variance]))?;
        let flat = |values: &Tensor| values.in_shape(&[channels.count]);
        let (variance, weight) = (flat(variance)?, affine.weight.map(flat).transpose()?);
        let factors = [(&variance).into(), eps.into(), weight.as_ref().map_or(Operand::from(1), Into::into)];
        let slope = CHANNEL_SCALE.apply(&factors, Out::New)?;
        let [mean, slope] = [channels.spread(mean)?, channels.spread(&slope)?];
        let bias = affine.bias.map(|bias| channels.spread(bias)).transpose()?;
        let output = Snapshot::allocate(values.packed_as(format)?, DType::F32, Device::Cpu)?;
        let reads = [(&values).into(), (&mean).into(), (&slope).into(), bias.as_ref().into()];
        submit(Call::new(Primitive::Map { map: &BATCH_NORM.map, compute: DType::F32 }, &[&output], &reads))?;
        Ok(Some(Tensor::from_snapshot(output)))
    }

    /// The output, and the batch's mean and inverse standard deviation, which are empty outside `training`.
    pub fn batch_norm_with_statistics(
        &self,
        affine: Affine,
        running: Running,
        training: bool,
        eps: f64,
    ) -> Result<([Tensor; 3], Update)> {
        let wanted = if training { Wanted::OutputAndStatistics } else { Wanted::Output };
        let Some((fused, update)) = self.fused_batch(affine, running, training, eps, wanted)? else {
            return self.composed_batch(affine, running, training, eps);
        };
        let mut results = fused.results.into_iter();
        let mut next = || results.next().map_or_else(|| self.no_statistics(), Ok);
        Ok(([next()?, next()?, next()?], update))
    }

    fn no_statistics(&self) -> Result<Tensor> {
        Tensor::empty(&[0], self.options().with_dtype(self.dtype().computed()))
    }

    fn composed_batch(
        &self,
        affine: Affine,
        running: Running,
        training: bool,
        eps: f64,
    ) -> Result<([Tensor; 3], Update)> {
        let channels = Channels::of(self)?;
        let affine = affine.as_float64(&channels)?;
        if !training {
            let output = running.statistics(&channels, eps)?.normalise(self, &affine)?;
            return Ok(([output, self.no_statistics()?, self.no_statistics()?], Update::default()));
        }
        let moments = channels.moments(self)?;
        let (statistics, update) = (channels.statistics(self, &moments, eps)?, running.advanced(&channels, &moments)?);
        let [mean, invstd] = statistics.narrowed(&channels)?;
        Ok(([gradient::normalise_batch(self, &statistics, &affine, eps)?, mean, invstd], update))
    }

    /// In `training`, normalises by the batch's own statistics and moves the running ones, unless the batch is empty.
    pub fn batch_norm(&self, affine: Affine, running: Running, training: bool, eps: f64) -> Result<Tensor> {
        if *self.sizes() == [0] {
            return self.copied();
        }
        if training && self.numel() == 0 {
            let channels = Channels::of(self)?;
            let mean = channels.widen_or("running_mean", running.mean, 0.0)?;
            let invstd = channels.widen_or("running_var", running.variance, 1.0)?;
            return Statistics { mean, invstd }.normalise(self, &affine.as_float64(&channels)?);
        }
        if !training && let Some(output) = self.queued_batch(affine, running, eps)? {
            return Ok(output);
        }
        if let Some((mut fused, update)) = self.fused_batch(affine, running, training, eps, Wanted::Output)? {
            return update.commit().map(|()| fused.results.remove(0));
        }
        let ([output, ..], update) = self.composed_batch(affine, running, training, eps)?;
        update.commit().map(|()| output)
    }

    /// Each channel's mean and inverse standard deviation.
    pub fn batch_norm_stats(&self, eps: f64) -> Result<[Tensor; 2]> {
        let channels = Channels::of(self)?;
        if let Some(fused) = self.normalised_by_groups(Grouping::Batch, Affine::NONE, None, eps, Wanted::Statistics)? {
            return Ok([0, 1].map(|at| fused.results[at].clone()));
        }
        channels.statistics(self, &channels.moments(self)?, eps)?.narrowed(&channels)
    }

    /// Each channel's mean and biased variance, towards which the running statistics move.
    pub fn batch_norm_update_stats(&self, running: Running) -> Result<[Tensor; 2]> {
        let channels = Channels::of(self)?;
        let moments = match self.normalised_by_groups(Grouping::Batch, Affine::NONE, None, 0.0, Wanted::Statistics)? {
            Some(fused) => Moments::fused(&channels, self, &fused.statistics)?,
            None => channels.moments(self)?,
        };
        let results = [channels.narrow(&moments.mean)?, channels.narrow(&moments.variance)?];
        running.advanced(&channels, &moments)?.commit().map(|()| results)
    }

    /// `(self - mean) * invstd * weight + bias`.
    pub fn batch_norm_elemt(&self, affine: Affine, mean: &Tensor, invstd: &Tensor) -> Result<Tensor> {
        let channels = Channels::of(self)?;
        Statistics::given(&channels, mean, invstd)?.normalise(self, &affine.as_float64(&channels)?)
    }
}
