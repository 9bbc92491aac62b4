//! Padding.

use crate::dtype::Scalar;
use crate::error::Result;
use crate::geometry::checked_sizes;
use crate::ops::cat;
use crate::ops::shape::view::existing_dim;
use crate::tensor::Tensor;

impl Tensor {
    /// What is left along `dim` once the negative amounts are cut off.
    fn cropped(&self, dim: i64, before: i64, after: i64) -> Result<Tensor> {
        let len = self.size(dim)? as i64;
        let left = len.saturating_add(before.min(0)).saturating_add(after.min(0));
        ensure!(left >= 0, Runtime, "expected to cut at most {len} elements, got padding of {before} and {after}");
        if left == len { Ok(self.clone()) } else { self.narrow(dim, -before.min(0), left) }
    }

    /// Pads one dimension at both ends; a constant is 0.
    pub(crate) fn extended(&self, dim: i64, before: i64, after: i64, mode: &str) -> Result<Tensor> {
        let (axis, wanted) = (existing_dim(dim, self.ndim())?, before.max(after));
        let source = if mode == "circular" { self.cropped(dim, before, after)? } else { self.clone() };
        let len = source.size(dim)? as i64;
        let most = match mode {
            "constant" => i64::MAX,
            "replicate" => len.saturating_mul(i64::MAX),
            "reflect" => len - 1,
            "circular" => len,
            _ => bail!(NotImplemented, "expected the mode constant, reflect, replicate or circular, got {mode:?}"),
        };
        if wanted <= 0 {
            return self.cropped(dim, before, after);
        }
        ensure!(wanted <= most, Runtime, "expected {mode} padding of at most {most} for a size of {len}, got {wanted}");
        let margin = |count: i64, at_end: bool| {
            let mut sizes = source.sizes();
            sizes[axis] = count as usize;
            match mode {
                "constant" => source.new_zeros(&[])?.broadcast_to(&sizes),
                "replicate" => source.narrow(dim, if at_end { len - 1 } else { 0 }, 1)?.broadcast_to(&sizes),
                "reflect" => source.narrow(dim, if at_end { len - 1 - count } else { 1 }, count)?.flip(&[dim]),
                _ => source.narrow(dim, if at_end { 0 } else { len - count }, count),
            }
        };
        let whole = cat(&[margin(before.max(0), false)?, source.clone(), margin(after.max(0), true)?], dim)?;
        if mode == "circular" { Ok(whole) } else { whole.cropped(dim, before, after) }
    }

    /// A copy with a pair of `amounts` around each dimension, from the last backwards. Negative ones cut.
    pub(crate) fn pad(&self, amounts: &[i64], mode: &str, value: Scalar) -> Result<Tensor> {
        let (ndim, count) = (self.ndim(), amounts.len());
        ensure!(
            count % 2 == 0 && count / 2 <= ndim,
            Runtime,
            "expected up to {ndim} pairs of amounts, got {amounts:?}"
        );
        let mut pairs = (1..).map(|from_end: i64| -from_end).zip(amounts.chunks(2));
        if mode != "constant" {
            ensure!(!value.is_nonzero(), Runtime, "expected no value with the mode {mode:?}, got {value}");
            let padded =
                pairs.try_fold(self.clone(), |tensor, (dim, pair)| tensor.extended(dim, pair[0], pair[1], mode))?;
            return if padded.storage().id() == self.storage().id() { padded.copied() } else { Ok(padded) };
        }
        let kept = pairs.clone().try_fold(self.clone(), |tensor, (dim, pair)| tensor.cropped(dim, pair[0], pair[1]))?;
        let mut sizes: Vec<i64> = kept.sizes().iter().map(|&size| size as i64).collect();
        for (size, pair) in sizes.iter_mut().rev().zip(amounts.chunks(2)) {
            *size = size.saturating_add(pair[0].max(0)).saturating_add(pair[1].max(0));
        }
        let padded = self.new_full(&checked_sizes(&sizes)?, value)?;
        let place = |part: Tensor, (dim, pair): (i64, &[i64])| part.narrow(dim, pair[0].max(0), kept.size(dim)? as i64);
        pairs.try_fold(padded.clone(), place)?.copy_from(&kept)?;
        Ok(padded)
    }
}
