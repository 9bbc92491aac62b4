//! Resizing images, one dimension at a time.

use super::planes::{Images, Linear, last_axes};
use crate::backend::{Blend, Filter, Resampled};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::checked_sizes;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub(crate) struct Resampling<'a> {
    pub mode: &'a str,
    pub align_corners: Option<bool>,
    pub antialias: bool,
    /// Whether positions follow the sizes that scale factors give, rather than the factors.
    pub recompute_scale: bool,
}

impl Tensor {
    /// Keys' cubic kernel with the parameter `a`, at these distances.
    fn cubic_kernel(&self, a: f64) -> Result<Tensor> {
        let x = self.abs()?;
        let near = x.mul(a + 2.0)?.sub(a + 3.0)?.mul(&x.square()?)?.add(1)?;
        x.le(1)?.where_(&near, &x.sub(1)?.mul(&x.clamp_max(2)?.sub(2)?.square()?)?.mul(a)?)
    }

    /// Sums, for each row of `places`, the slices at those places along `dim`, times that row of `weights`.
    fn weighted_taps(&self, dim: i64, places: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let term = |tap| -> Result<_> {
            Ok((
                self.select_found(dim, &places.select(1, tap)?)?,
                weights.select(1, tap)?.laid_along(dim, self.ndim())?,
            ))
        };
        let first = term(0).and_then(|(values, weights)| values.mul(&weights))?;
        (1..places.size(1)? as i64)
            .try_fold(first, |sum, tap| term(tap).and_then(|(values, weights)| sum.add_product(&values, &weights)))
    }
}

impl Resampling<'_> {
    fn check(self, input: &Tensor) -> Result<()> {
        let (mode, dtype) = (self.mode, input.dtype());
        let (ranks, blends) = match mode {
            "nearest" | "nearest-exact" | "area" => (3..=5, false),
            "linear" => (3..=3, true),
            "bilinear" | "bicubic" | "lanczos" => (4..=4, true),
            "trilinear" => (5..=5, true),
            _ => bail!(
                NotImplemented,
                "expected nearest, nearest-exact, linear, bilinear, bicubic, lanczos, trilinear or area, got {mode:?}"
            ),
        };
        ensure!(
            ranks.contains(&input.ndim()),
            NotImplemented,
            "expected {ranks:?} dimensions for {mode}, got shape {:?}",
            input.sizes()
        );
        ensure!(blends || self.align_corners.is_none(), Value, "expected no align_corners with {mode}, got one");
        ensure!(
            !self.antialias || ranks == (4..=4),
            Value,
            "expected bilinear, bicubic or lanczos with antialias, got {mode}"
        );
        ensure!(
            mode != "lanczos" || (self.antialias && self.align_corners != Some(true)),
            Value,
            "expected antialias and no align_corners with lanczos, got otherwise"
        );
        ensure!(
            !blends || dtype.is_float() || dtype == DType::U8,
            Runtime,
            "expected floating-point values or uint8, got {dtype}"
        );
        Ok(())
    }

    /// From `len` pixels to `count`. Here and below, `step` is the distance between two new pixels, in old ones.
    fn blend(self, len: usize, count: usize, step: f64) -> Blend {
        let is_aligned = self.align_corners == Some(true);
        let step = match is_aligned {
            false => step,
            true if count > 1 => (len - 1) as f64 / (count - 1) as f64,
            true => 0.0,
        };
        let radius = match self.mode {
            "lanczos" => 3,
            "bicubic" => 2,
            _ => 1,
        };
        Blend { radius, step, is_aligned: is_aligned && !self.antialias, antialias: self.antialias }
    }

    fn axis(self, dtype: DType, len: usize, count: usize, step: f64) -> Resampled {
        let filter = match self.mode {
            "nearest" | "nearest-exact" if len != count || step != 1.0 => {
                let is_single = dtype != DType::F64 && len.max(count) < 1 << 23;
                let shift = if self.mode == "nearest" { 0.0 } else { 0.5 };
                Filter::Nearest { step: if is_single { f64::from(step as f32) } else { step }, shift }
            }
            _ if len == count => Filter::Same,
            _ => Filter::Blend(self.blend(len, count, step)),
        };
        Resampled { input: len, output: count, filter }
    }

    fn nearest(self, input: &Tensor, dim: i64, count: usize, step: f64) -> Result<Tensor> {
        // Positions round to single precision before they are floored, as in PyTorch.
        let (len, precision) = (input.size(dim)?, if input.dtype() == DType::F64 { DType::F64 } else { DType::F32 });
        let is_exact = len.max(count) < 1 << 23;
        let centres = Tensor::positions(count, input)?.to_dtype(if is_exact { precision } else { DType::F64 })?;
        let places = centres.add(if self.mode == "nearest" { 0.0 } else { 0.5 })?.mul(step)?;
        let places = if is_exact { places.to_dtype(DType::F32)? } else { places };
        input.select_found(dim, &places.to_dtype(DType::I64)?.clamp(0, len - 1)?)
    }

    /// For each of `count` new pixels, a row of the old ones that it blends, and a row of their `float64` weights.
    fn taps(self, input: &Tensor, len: usize, count: usize, step: f64) -> Result<[Tensor; 2]> {
        let steps = Tensor::positions(count, input)?.to_dtype(DType::F64)?.unsqueeze(1)?;
        let Blend { radius, step, is_aligned, .. } = self.blend(len, count, step);
        let centres = if is_aligned { steps.mul(step)? } else { steps.add(0.5)?.mul(step)?.sub(0.5)? };
        let (stretch, radius) = (if self.antialias { step.max(1.0) } else { 1.0 }, radius as f64);
        let reach = (stretch * radius).ceil() as usize;
        let places = centres.floor()?.add(&Tensor::positions(2 * reach, input)?.sub(reach - 1)?)?;
        let distances = places.sub(&centres)?.div(stretch)?;
        let mut weights = match self.mode {
            "lanczos" => distances.sinc()?.mul(&distances.div(radius)?.sinc()?)?.mul(&distances.abs()?.lt(radius)?)?,
            "bicubic" => distances.cubic_kernel(if self.antialias { -0.5 } else { -0.75 })?,
            _ => distances.abs()?.complement()?.relu()?,
        };
        let inside = places.clamp(0, len - 1)?;
        if self.antialias {
            weights = weights.mul(&inside.eq(&places)?)?;
            weights = weights.div_or_zero(&weights.sum(&[1], true, None)?)?;
        }
        Ok([inside.to_dtype(DType::I64)?, weights])
    }

    fn blended(self, input: &Tensor, dim: i64, count: usize, step: f64) -> Result<Tensor> {
        let len = input.size(dim)?;
        if len == count {
            return Ok(input.clone());
        }
        let [places, mut weights] = self.taps(input, len, count, step)?;
        if input.dtype() != DType::U8 {
            return input.weighted_taps(dim, &places, &weights.to_dtype(input.dtype())?);
        }
        // Bytes are blended in fixed point, with the roundings of PyTorch, whose pixels pretrained models expect.
        if !self.antialias {
            // Taps beyond an edge join the first that reads the same pixel.
            let is_same = places.unsqueeze(2)?.eq(&places.unsqueeze(1)?)?;
            let is_repeat = is_same.tril(-1)?.any(&[2], false)?;
            weights = is_repeat.where_(0, &is_same.mul(&weights.unsqueeze(1)?)?.sum(&[2], false, None)?)?;
        }
        // As many bits of fraction as leave each weight within an `int16`, and the sums within an `int32`.
        let scales = Tensor::positions(22, input)?.add(1)?.to_dtype(DType::F64)?.exp2()?;
        let bits = scales.mul(&weights.amax(&[], false)?)?.lt(32767.5)?.sum_all()?;
        let weights = weights.mul(&bits.to_dtype(DType::F64)?.exp2()?)?;
        let weights = weights.add(&weights.sign()?.mul(0.5)?)?.to_dtype(DType::I32)?;
        // With the dimension outermost, a tap copies whole rows.
        let sums = input.transpose(0, dim)?.contiguous()?.weighted_taps(0, &places, &weights)?;
        let halves = sums.bitwise_right_shift(&bits.sub(1)?)?;
        halves.add(1)?.bitwise_right_shift(1)?.clamp(0, 255)?.to_dtype(DType::U8)?.transpose(0, dim)
    }

    pub fn apply(self, input: &Tensor, sizes: Option<&[i64]>, factors: Option<&[f64]>) -> Result<Tensor> {
        self.check(input)?;
        let own = &input.sizes()[2..];
        let given = match (sizes, factors) {
            (Some(sizes), None) => sizes.len(),
            (None, Some(factors)) => factors.len(),
            _ => bail!(Value, "expected one of size and scale_factor, got both or neither"),
        };
        ensure!([1, own.len()].contains(&given), Value, "expected 1 or {} sizes or factors, got {given}", own.len());
        let factor = |at: usize| factors.map(|factors| factors[at % given]);
        let size = |at: usize| {
            sizes.map_or_else(|| (own[at] as f64 * factor(at).unwrap_or(1.0)) as i64, |sizes| sizes[at % given])
        };
        let sizes: Vec<i64> = (0..own.len()).map(size).collect();
        ensure!(
            !own.contains(&0) && sizes.iter().all(|&size| size > 0),
            Runtime,
            "expected positive sizes, got {own:?} to {sizes:?}"
        );
        if self.mode == "area" {
            return input.adaptive_avg_pool(own.len(), &sizes.into_iter().map(Some).collect::<Vec<_>>());
        }
        let (sizes, blends) = (checked_sizes(&sizes)?, !self.mode.starts_with("nearest"));
        let step = |at: usize| {
            factor(at).filter(|_| !self.recompute_scale).map_or(own[at] as f64 / sizes[at] as f64, f64::recip)
        };
        let axes = last_axes(own.len(), |at| self.axis(input.dtype(), own[at], sizes[at], step(at)));
        if let Some(images) =
            Linear::resize("interpolate", Images::like(input, own.len()), axes).try_apply(input, None)?
        {
            return Ok(images);
        }
        let mut images = if blends && input.dtype().is_float() { input.upcast()? } else { input.clone() };
        // The last dimension is the slowest to resample, so it goes while the images are at their smallest. Bytes are
        // rounded after each dimension, so their order is fixed.
        let mut order: Vec<_> = sizes.iter().copied().enumerate().collect();
        if (blends && input.dtype() == DType::U8) || order.last().is_some_and(|&(at, count)| count > own[at]) {
            order.reverse();
        }
        for (at, count) in order {
            let resample = if blends { Resampling::blended } else { Resampling::nearest };
            images = resample(self, &images, at as i64 + 2, count, step(at))?;
        }
        if images.is(input) { images.copied() } else { images.to_dtype(input.dtype()) }
    }
}
