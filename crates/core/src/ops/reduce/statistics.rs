//! Quantiles and covariances.

use super::ReducedDims;
use crate::dtype::DType;
use crate::error::{Result, warn};
use crate::geometry::{Dims, wrap_dim};
use crate::ops::{NanPolicy, cat};
use crate::tensor::Tensor;

const NO_FREEDOM: &str =
    "the degrees of freedom are not positive: the correction should be less than the number of columns";

impl Tensor {
    /// The `shares` quantiles along `dim`, or of all elements. A vector of them gives the result's first dimension.
    pub(crate) fn quantile(
        &self,
        shares: &Tensor,
        dim: Option<i64>,
        keepdim: bool,
        interpolation: &str,
        nans: NanPolicy,
    ) -> Result<Tensor> {
        self.dtype().check_float()?;
        ensure!(self.numel() > 0, Runtime, "expected some elements, got shape {:?}", self.sizes());
        ensure!(shares.ndim() <= 1, Runtime, "expected a number or a vector for q, got shape {:?}", shares.sizes());
        let (outer, shares) =
            (shares.sizes(), shares.to(self.options().with_dtype(self.dtype().computed()), None, false)?);
        require!(shares.is_within(0, 1)?, Runtime, "expected q from 0 to 1, got others");
        let dims = dim.as_slice();
        let (lanes, shape) = match dim.filter(|_| self.ndim() > 0) {
            Some(dim) => {
                (self.movedim(&[dim], &[-1])?, ReducedDims::new(dims, keepdim, self.ndim())?.shape(&self.sizes()))
            }
            None => {
                wrap_dim(dim.unwrap_or(0), self.ndim())?;
                (self.flat()?, Dims::from_elem(1, if keepdim { self.ndim() } else { 0 }))
            }
        };
        let (len, wide) = (lanes.size(-1)?, self.dtype().computed());
        let (missing, last) = (ReducedDims::new(&[-1], true, lanes.ndim())?.count_nans(&lanes)?, len as i64 - 1);
        // Single precision rounds a rank as PyTorch does, but cannot tell those of a long lane apart.
        let shares = if len > 1 << 20 { shares.to_dtype(DType::F64)? } else { shares }.flat()?;
        let ranks = match nans == NanPolicy::Omit {
            true => shares.mul(&missing.neg()?.add(last)?.clamp_min(0)?)?,
            // NaN is sorted last.
            false => missing.gt(0)?.where_(last, &shares.mul(last)?)?,
        };
        let at = |ranks: &Tensor| lanes.at_ranks(ranks);
        let between = |weight: &Tensor| {
            let both = lanes.upcast()?.at_ranks(&cat(&[ranks.floor()?, ranks.ceil()?], -1)?)?;
            let count = shares.numel() as i64;
            both.narrow(-1, 0, count)?.lerp(&both.narrow(-1, count, count)?, &weight.to_dtype(wide)?)
        };
        let found = match interpolation {
            "lower" => at(&ranks.floor()?),
            "higher" => at(&ranks.ceil()?),
            "nearest" => at(&ranks.round()?),
            "linear" => between(&ranks.frac()?),
            "midpoint" => between(&ranks.new_full(&[], 0.5.into())?),
            other => bail!(Runtime, "expected linear, lower, higher, nearest or midpoint, got {other:?}"),
        };
        found?.movedim(&[-1], &[0])?.reshaped(&[&outer[..], &shape].concat())?.to_dtype(self.dtype())
    }

    /// The covariances of the rows, whose columns may each have a count and a weight.
    pub(crate) fn cov(&self, correction: i64, counts: Option<&Tensor>, weights: Option<&Tensor>) -> Result<Tensor> {
        ensure!(self.ndim() <= 2, Runtime, "expected at most 2 dimensions, got shape {:?}", self.sizes());
        ensure!(self.dtype() != DType::Bool, Runtime, "expected numbers, got bool");
        let dtype = weights.map_or(Ok(self.dtype()), |weights| self.dtype().promote(weights.dtype()))?.or_float();
        let rows = self.with_rank(2)?.to_dtype(dtype.computed())?;
        let (len, real) = (rows.size(1)?, rows.options().with_dtype(rows.dtype().real()));
        if counts.is_none() && weights.is_none() && len > 0 {
            let freedom = len as f64 - correction as f64;
            if freedom <= 0.0 {
                warn(NO_FREEDOM);
            } else if rows.size(0)? == 1 {
                return rows.var(&[], correction as f64, false)?.to_dtype(dtype);
            }
            let centred = rows.sub(&rows.mean(&[1], true, None)?)?;
            return centred.matmul(&centred.adjoint()?)?.div(freedom.max(0.0))?.squeeze(None)?.to_dtype(dtype);
        }
        let checked = |role: &str, given: Option<&Tensor>, is_kind: fn(DType) -> bool, kind: &str| {
            let Some(given) = given else { return Ok(None) };
            let fits = given.ndim() <= 1 && given.numel() == len && is_kind(given.dtype());
            ensure!(
                fits,
                Runtime,
                "expected {len} {kind} as {role}, got {} of shape {:?}",
                given.dtype(),
                given.sizes()
            );
            require!(given.ge(0)?, Runtime, "expected non-negative {role}, got others");
            given.to_dtype(rows.dtype().real())?.flat().map(Some)
        };
        let weights = checked("aweights", weights, DType::is_float, "floats")?;
        let shares = match (checked("fweights", counts, DType::is_integer, "integers")?, &weights) {
            (Some(counts), Some(weights)) => counts.mul(weights)?,
            (counts, weights) => counts.or(weights.clone()).map_or_else(|| Tensor::full(&[len], 1.into(), real), Ok)?,
        };
        let total = shares.sum_all()?;
        if len > 0 {
            require!(total, Runtime, "expected weights with a positive sum, got zeros");
        }
        let weighted = weights.map_or(Ok(total.clone()), |weights| shares.mul(&weights)?.sum_all())?;
        let freedom = total.sub(&weighted.div_or_zero(&total)?.mul(correction)?)?;
        if crate::ops::host::is_violated(&freedom.le(0)?.logical_not()?)? {
            warn(NO_FREEDOM);
        }
        let centred = rows.sub(&rows.mul(&shares)?.sum(&[1], true, None)?.div(&total)?)?;
        centred.matmul(&centred.mul(&shares)?.adjoint()?)?.div(&freedom.clamp_min(0)?)?.squeeze(None)?.to_dtype(dtype)
    }

    pub(crate) fn corrcoef(&self) -> Result<Tensor> {
        let covariances = self.upcast()?.cov(1, None, None)?;
        if covariances.ndim() == 0 {
            return covariances.div(&covariances)?.to_dtype(self.dtype().or_float());
        }
        let spreads = covariances.diagonal(0, 0, 1)?.real()?.sqrt()?;
        let ratios = covariances.div(&spreads.unsqueeze(1)?)?.div(&spreads)?;
        let bounded = match ratios.dtype().is_complex() {
            true => ratios.view_as_real()?.clamp(-1, 1)?.contiguous()?.view_as_complex(),
            false => ratios.clamp(-1, 1),
        };
        bounded?.to_dtype(self.dtype().or_float())
    }
}
