//! Counting the values that fall in each bin.

use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::checked_sizes;
use crate::tensor::Tensor;

impl Tensor {
    /// The least and the greatest element, if they are known.
    pub(crate) fn known_bounds(&self) -> Result<Option<[Scalar; 2]>> {
        Ok(self.amin(&[], false)?.known_item()?.zip(self.amax(&[], false)?.known_item()?).map(Into::into))
    }

    /// How often each non-negative integer occurs, or the sum of its `weights`.
    pub(crate) fn bincount(&self, weights: Option<&Tensor>, least_len: i64) -> Result<Tensor> {
        ensure!(self.dtype().is_integer(), Runtime, "expected integers, got {}", self.dtype());
        self.check_rank("the input", 1)?;
        ensure!(least_len >= 0, Runtime, "expected a non-negative minlength, got {least_len}");
        let bins = self.to_dtype(DType::I64)?;
        let [least, greatest] = match bins.numel() {
            0 => [0, -1],
            _ => bins.known_bounds()?.ok_or_else(crate::Device::no_values)?.map(i64::from_scalar),
        };
        ensure!(least >= 0, Runtime, "expected non-negative integers, got {least}");
        let sizes = checked_sizes(&[greatest.saturating_add(1).max(least_len)])?;
        let Some(weights) = weights else {
            return bins.new_zeros(&sizes)?.scatter_in_place(0, &bins, 1.into(), true);
        };
        let (wanted, given) = (self.sizes(), weights.sizes());
        ensure!(wanted == given, Runtime, "expected weights of shape {wanted:?}, got {given:?}");
        ensure!(!weights.dtype().is_complex(), Runtime, "expected real weights, got {}", weights.dtype());
        let wide = weights.to_dtype(DType::F64)?;
        let sums = wide.new_zeros(&sizes)?.scatter_in_place(0, &bins, (&wide).into(), true)?;
        sums.to_dtype(if weights.dtype() == DType::F32 { DType::F32 } else { DType::F64 })
    }

    /// The counts in `bins` equal parts of a range. If its ends are equal, the elements' own range counts.
    pub(crate) fn histc(&self, bins: i64, [mut low, mut high]: [f64; 2]) -> Result<Tensor> {
        ensure!(bins > 0, Runtime, "expected at least one bin, got {bins}");
        ensure!(!self.dtype().is_complex(), Runtime, "expected real values, got {}", self.dtype());
        let values =
            self.detach().to_dtype(if self.dtype().is_float() { self.dtype().computed() } else { DType::F64 })?;
        if low == high && self.numel() > 0 {
            [low, high] = values.known_bounds()?.map_or([0.0, 1.0], |bounds| bounds.map(Scalar::real));
        }
        if low == high {
            (low, high) = (low - 1.0, high + 1.0);
        }
        ensure!(low < high && (high - low).is_finite(), Runtime, "expected a finite range, got {low} to {high}");
        let (sizes, inside) = (checked_sizes(&[bins])?, values.ge(low)?.logical_and(&values.le(high)?)?);
        let places = inside.where_(&values.sub(low)?.mul(bins)?.div(high - low)?, 0)?;
        let (places, ones) = (places.to_dtype(DType::I64)?.clamp(0, bins - 1)?.flat()?, inside.to_dtype(DType::I64)?);
        places.new_zeros(&sizes)?.scatter_in_place(0, &places, (&ones.flat()?).into(), true)?.to_dtype(self.dtype())
    }
}
