//! Means and variances, which round once.

use super::ReducedDims;
use super::kernels::{SQUARES, SUM};
use crate::dtype::DType;
use crate::error::{Result, warn};
use crate::record::{NOTHING, OUTPUT, input, only_tangent, record, record_rule, with_tangent};
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

#[derive(PartialEq)]
enum Dispersion {
    Variance,
    Deviation,
}

impl ReducedDims {
    /// The mean of the values as `dtype` holds them, in double precision and with no history.
    fn wide_mean(self, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
        self.accumulate(&SUM, tensor, dtype, dtype.widest())?.div(self.count(&tensor.sizes()))
    }

    /// The sum of squared distances from the mean, in double precision and with no history.
    fn scatter_about_mean(self, tensor: &Tensor) -> Result<Tensor> {
        let dtype = tensor.dtype();
        if dtype.is_complex() {
            return self.scatter_about_mean(&tensor.real()?)?.add(&self.scatter_about_mean(&tensor.imag()?)?);
        }
        Ok(self.with_scatter(tensor, self.keeping().wide_mean(tensor, dtype)?)?.1)
    }

    /// The mean of real values, refined if its rounding may be all their spread, and the squared distances from it.
    fn with_scatter(self, tensor: &Tensor, mean: Tensor) -> Result<(Tensor, Tensor)> {
        let dtype = tensor.dtype();
        let about = |mean: &Tensor| {
            self.reduce(&SQUARES, &tensor.snapshot()?, dtype.computed(), DType::F64, Some(&mean.snapshot()?))
        };
        let scatter = about(&mean)?;
        if dtype != DType::F64 {
            return Ok((mean, scatter));
        }
        let (centre, count) = (mean.detach(), self.count(&tensor.sizes()) as f64);
        let is_slight = scatter.reshaped(&centre.sizes())?.is_slight_beside(&centre, 1e-12 * count.sqrt())?;
        if !is_slight.may_hold()? {
            return Ok((mean, scatter));
        }
        let error = self.keeping().wide_mean(&tensor.detach().sub(&centre)?, dtype)?;
        let mean = mean.add(&is_slight.where_(&error.nan_to_num(None, Some(0.0), Some(0.0))?, 0)?)?;
        about(&mean).map(|scatter| (mean, scatter))
    }
}

impl Tensor {
    pub fn mean(&self, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        let (reduced, dtype) = (ReducedDims::new(dims, keepdim, self.ndim())?, dtype.unwrap_or(self.dtype()));
        dtype.check_inexact()?;
        let gradient = move |context: &Context, _| {
            let sizes = context.sizes(0);
            reduced.restore(&context.grad().div(reduced.count(sizes).max(1))?, sizes)?.broadcast_to(sizes)
        };
        record_rule("mean", &[self.into()], &[], reduced.wide_mean(self, dtype)?.to_dtype(dtype)?, || {
            let dims = crate::Dims::from_slice(dims);
            with_tangent(gradient, move |_, given| only_tangent(given).mean(&dims, keepdim, Some(dtype)))
        })
    }

    /// The mean and the biased variance of real values, in double precision. Both keep the dimensions.
    pub(crate) fn wide_moments(&self, dims: &[i64]) -> Result<[Tensor; 2]> {
        let reduced = ReducedDims::new(dims, true, self.ndim())?;
        let (mean, scatter) = reduced.with_scatter(self, self.mean(dims, true, Some(DType::F64))?)?;
        let count = reduced.count(&self.sizes());
        let (inputs, reads) = ([self.into(), (&mean).into()], [input(0) | input(1), NOTHING]);
        let variance = record("var", &inputs, &reads, scatter.div(count)?, move |context, which| match which {
            0 => context.input(0)?.sub(&context.input(1)?)?.mul(&context.grad().mul(2.0 / count as f64)?),
            // The mean is where the scatter is least.
            _ => context.grad().zero_gradient(),
        })?;
        Ok([mean, variance])
    }

    pub fn nanmean(&self, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        let (reduced, dtype) = (ReducedDims::new(dims, keepdim, self.ndim())?, dtype.unwrap_or(self.dtype()));
        self.dtype().check_inexact()?;
        dtype.check_inexact()?;
        let present = match self.dtype().is_float() {
            true => reduced.count_nans(self)?.neg()?.add(reduced.count(&self.sizes()))?,
            false => self.eq(self)?.count_nonzero(dims, keepdim)?,
        };
        reduced.nansum(self, dtype, dtype.widest())?.div(&present)?.to_dtype(dtype)
    }

    /// The divisor is the count less `correction`.
    pub fn var(&self, dims: &[i64], correction: f64, keepdim: bool) -> Result<Tensor> {
        self.dispersion(Dispersion::Variance, dims, correction, keepdim)
    }

    pub fn std(&self, dims: &[i64], correction: f64, keepdim: bool) -> Result<Tensor> {
        // With no element to carry it, the rule's NaN would not reach the tangent.
        if self.numel() == 0 {
            return self.var(dims, correction, keepdim)?.sqrt();
        }
        self.dispersion(Dispersion::Deviation, dims, correction, keepdim)
    }

    fn dispersion(&self, kind: Dispersion, dims: &[i64], correction: f64, keepdim: bool) -> Result<Tensor> {
        let (reduced, dtype) = (ReducedDims::new(dims, keepdim, self.ndim())?, self.dtype());
        dtype.check_inexact()?;
        let root = kind == Dispersion::Deviation;
        let freedom = (reduced.count(&self.sizes()) as f64 - correction).max(0.0);
        if freedom == 0.0 {
            warn("the degrees of freedom are not positive: the correction should be less than the number of elements");
        }
        let variance = reduced.scatter_about_mean(&self.detach())?.div(freedom)?;
        let result = if root { variance.sqrt()? } else { variance }.to_dtype(dtype.real())?;
        let (name, reads) = if root { ("std", input(0) | OUTPUT) } else { ("var", input(0)) };
        let dims = crate::Dims::from_slice(dims);
        record(name, &[self.into()], &[reads], result, move |context, _| {
            let (grad, values) = (context.grad(), context.input(0)?);
            let scale = if root { grad.div_or_zero(&context.output()?)? } else { grad.mul(2)? };
            let (mean, scale) =
                (values.mean(&dims, true, None)?, reduced.restore(&scale.div(freedom)?, context.sizes(0))?);
            if dtype.is_complex() { values.sub(&mean)?.mul(&scale) } else { values.rescale(&mean, &scale, 0) }
        })
    }
}
