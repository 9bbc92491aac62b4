//! Merges the statistics of a batch that is spread over several replicas.

use super::{Channels, Moments, Running};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::tensor::Tensor;

/// A row of statistics from each replica.
#[derive(Clone, Copy)]
pub struct Replicas<'a> {
    pub mean: &'a Tensor,
    pub invstd: &'a Tensor,
    /// The elements in a channel of each replica, or a 0-dim count that they share.
    pub counts: &'a Tensor,
}

impl Replicas<'_> {
    fn check(self, channels: &Channels) -> Result<()> {
        let (shape, counts) = (self.mean.sizes(), self.counts.sizes());
        ensure!(
            shape.len() == 2 && shape[1] == channels.count && self.invstd.sizes() == shape,
            Runtime,
            "expected mean and invstd to have a row of {} channels for each replica, got shapes {shape:?} and {:?}",
            channels.count,
            self.invstd.sizes()
        );
        channels.check_options("mean", self.mean)?;
        channels.check_options("invstd", self.invstd)?;
        let fits = counts.is_empty() || self.counts.numel() == shape[0];
        ensure!(fits, Runtime, "expected a count for each of {} replicas, got shape {counts:?}", shape[0]);
        require!(self.counts.ge(0)?, Runtime, "expected counts of at least 0, got others");
        Ok(())
    }

    fn merged(self, channels: &Channels, eps: f64) -> Result<Moments> {
        self.check(channels)?;
        let counts = self.counts.to_dtype(DType::F64)?.reshaped(&[self.counts.numel(), 1])?;
        let counts = counts.broadcast_to(&[self.mean.size(0)?, 1])?;
        let total = counts.sum_all()?;
        let count = total.item_for(self.mean)?.map_or(1.0, f64::from_scalar);
        ensure!(count > 0.0, Runtime, "expected a replica that has elements, got none");
        // The row of an empty replica may hold anything.
        let present = |rows: &Tensor| counts.gt(0)?.where_(&rows.to_dtype(DType::F64)?, 1);
        let average = |rows: &Tensor| rows.mul(&counts)?.sum(&[0], false, None)?.div(&total);
        let (means, variances) = (present(self.mean)?, present(self.invstd)?.square()?.reciprocal()?.sub(eps)?);
        let mean = average(&means)?;
        let variance = average(&variances.add(&means.sub(&mean)?.square()?)?)?;
        Ok(Moments { mean: channels.shaped(&mean)?, variance: channels.shaped(&variance)?, count })
    }
}

impl Tensor {
    /// The mean and inverse standard deviation over all replicas, of which this batch is one. Its values are not read.
    pub fn batch_norm_gather_stats(&self, replicas: Replicas, running: Running, eps: f64) -> Result<[Tensor; 2]> {
        let channels = Channels::of(self)?;
        let moments = replicas.merged(&channels, eps)?;
        let results = moments.statistics(eps)?.narrowed(&channels)?;
        running.advanced(&channels, &moments)?.commit().map(|()| results)
    }
}
