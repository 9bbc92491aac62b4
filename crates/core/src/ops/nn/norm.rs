//! Normalising each sample by its own statistics.

use super::rows::Rows;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Dims;
use crate::ops::{Affine, Running};
use crate::tensor::Tensor;

const PLAIN: Affine = Affine { weight: None, bias: None };

impl Affine<'_> {
    fn check(self, values: &Tensor, sizes: &[usize]) -> Result<()> {
        for parameter in self.weight.into_iter().chain(self.bias) {
            let (own, given) = (values.dtype(), parameter.dtype());
            ensure!(
                *parameter.sizes() == *sizes,
                Runtime,
                "expected parameters of shape {sizes:?}, got {:?}",
                parameter.sizes()
            );
            ensure!(given == own || given == own.computed(), Runtime, "expected {own} parameters, got {given}");
        }
        Ok(())
    }

    /// The parameters take `shape` to broadcast.
    fn apply(self, values: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let shaped = |parameter: Option<&Tensor>| parameter.map(|parameter| parameter.reshaped(shape)).transpose();
        match (shaped(self.weight)?, shaped(self.bias)?) {
            (Some(weight), Some(bias)) => bias.add_product(values, &weight),
            (Some(weight), None) => values.mul(&weight),
            (None, Some(bias)) => values.add(&bias),
            (None, None) => Ok(values.clone()),
        }
    }
}

impl Tensor {
    /// Each run of `len` elements normalised by one primitive, if the device has it.
    fn fused_rows(&self, len: usize, affine: Affine, eps: f64, is_centred: bool) -> Option<Result<Tensor>> {
        let rows = Rows { len, eps, is_centred, has_weight: affine.weight.is_some() };
        rows.is_supported(self).and_then(|is| is.then(|| rows.normalise(self, affine)).transpose()).transpose()
    }

    /// With each of `rows` equal parts brought to a mean of 0 and a variance of 1, in the dtype of kernels.
    fn standardised(&self, rows: usize, eps: f64) -> Result<Tensor> {
        self.dtype().check_float()?;
        let values = self.upcast()?;
        if let Some(fused) = values.fused_rows(self.numel() / rows.max(1), PLAIN, eps, true) {
            return fused;
        }
        let channels = values.reshaped(&[1, rows, self.numel() / rows.max(1)])?;
        channels.batch_norm(PLAIN, Running::default(), true, eps)?.reshaped(&self.sizes())
    }

    /// The mean and inverse standard deviation of each of the equal parts that `shape` counts.
    pub(crate) fn part_statistics(&self, shape: &[usize], affine: Affine, eps: f64) -> Result<[Tensor; 2]> {
        let (parts, dtype) = (shape.iter().product::<usize>(), affine.weight.or(affine.bias).unwrap_or(self).dtype());
        let [mean, variance] = self.reshaped(&[parts, self.numel() / parts.max(1)])?.wide_moments(&[1])?;
        let mean = if self.numel() == 0 { mean.new_zeros(&mean.sizes())? } else { mean };
        Ok([mean.reshaped(shape)?.to_dtype(dtype)?, variance.add(eps)?.rsqrt()?.reshaped(shape)?.to_dtype(dtype)?])
    }

    /// The last sizes, which must be `shape`.
    fn trailing_sizes(&self, shape: &[i64]) -> Result<Dims> {
        let (sizes, wanted) = (self.sizes(), crate::checked_sizes(shape)?);
        ensure!(
            !shape.is_empty() && sizes.ends_with(&wanted),
            Runtime,
            "expected a shape that ends in {shape:?}, got {sizes:?}"
        );
        Ok(wanted)
    }

    pub(crate) fn layer_norm(&self, shape: &[i64], affine: Affine, eps: f64) -> Result<Tensor> {
        let shape = self.trailing_sizes(shape)?;
        affine.check(self, &shape)?;
        if let Some(fused) = self.fused_rows(shape.iter().product(), affine, eps, true) {
            return fused;
        }
        let rows = self.sizes()[..self.ndim() - shape.len()].iter().product();
        affine.apply(&self.standardised(rows, eps)?, &shape)?.to_dtype(self.dtype())
    }

    pub(crate) fn rms_norm(&self, shape: &[i64], weight: Option<&Tensor>, eps: Option<f64>) -> Result<Tensor> {
        let (shape, dtype, affine) = (self.trailing_sizes(shape)?, self.dtype(), Affine { weight, bias: None });
        dtype.check_inexact().and(affine.check(self, &shape))?;
        let eps = eps.unwrap_or(if dtype.real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() });
        if let Some(fused) = self.fused_rows(shape.iter().product(), affine, eps, false) {
            return fused;
        }
        let (values, dims) = (self.upcast()?, (-(shape.len() as i64)..0).collect::<Dims<i64>>());
        let mean_squares = match dtype.is_complex() {
            true => values.square()?.mean(&dims, true, None)?,
            // Squares in single precision could overflow.
            false => {
                let norms = values.vector_norm(2.0, &dims, true, None)?.to_dtype(DType::F64)?;
                norms.square()?.div(shape.iter().product::<usize>())?
            }
        };
        affine.apply(&values.mul(&mean_squares.add(eps)?.rsqrt()?.to_dtype(values.dtype())?)?, &shape)?.to_dtype(dtype)
    }

    /// The shape that a value for each channel takes to broadcast.
    fn channel_shape(&self) -> Result<Dims> {
        ensure!(self.ndim() >= 2, Runtime, "expected a batch and a channel dimension, got shape {:?}", self.sizes());
        let mut shape = Dims::from_elem(1, self.ndim() - 1);
        shape[0] = self.size(1)?;
        Ok(shape)
    }

    pub(crate) fn group_norm(&self, groups: i64, affine: Affine, eps: f64) -> Result<Tensor> {
        let shape = self.channel_shape()?;
        ensure!(
            groups > 0 && shape[0] as i64 % groups == 0,
            Runtime,
            "expected groups that divide {} channels, got {groups}",
            shape[0]
        );
        affine.check(self, &shape[..1])?;
        let rows = if self.numel() == 0 { 0 } else { self.size(0)? * groups as usize };
        affine.apply(&self.standardised(rows, eps)?, &shape)?.to_dtype(self.dtype())
    }

    /// With `use_input`, normalises each channel of each sample, and moves the running statistics to their means.
    pub(crate) fn instance_norm(&self, affine: Affine, running: Running, use_input: bool, eps: f64) -> Result<Tensor> {
        if !use_input {
            return self.batch_norm(affine, running, false, eps);
        }
        let (shape, sizes) = (self.channel_shape()?, self.sizes());
        let len: usize = sizes[2..].iter().product();
        ensure!(len != 1, Value, "expected more than one spatial element, got shape {sizes:?}");
        let result = self.group_norm(shape[0].max(1) as i64, affine, eps)?;
        if (running.mean.is_some() || running.variance.is_some()) && self.numel() > 0 {
            let [mean, variance] =
                self.detach().flatten(2, -1)?.wide_moments(&[2])?.map(|each| each.mean(&[0], true, None));
            running.moved_towards(self, mean?, variance?, len)?;
        }
        Ok(result)
    }

    /// Divides by the norm over `dims`, or by `eps` if that is greater.
    pub(crate) fn normalize(&self, order: f64, dims: &[i64], eps: f64) -> Result<Tensor> {
        let mut values = self.upcast()?;
        let mut norms = values.vector_norm(order, dims, true, None)?;
        let overflows = norms.isinf()?;
        if overflows.may_hold()? {
            // The quotient may still be in range, and a power of two changes none of its bits.
            values = values.mul(&overflows.where_(2f64.powi(-64), &norms.new_full(&[], 1.into())?)?)?;
            norms = values.vector_norm(order, dims, true, None)?;
        }
        values.div(&norms.clamp_min(eps)?)?.to_dtype(self.dtype())
    }

    /// Scales down each slice along `dim` whose norm is above `limit`.
    pub(crate) fn renorm(&self, order: f64, dim: i64, limit: f64) -> Result<Tensor> {
        ensure!(self.ndim() >= 2, Runtime, "expected at least 2 dimensions, got shape {:?}", self.sizes());
        ensure!(
            order > 0.0 && limit >= 0.0,
            Runtime,
            "expected a positive p and a non-negative limit, got {order} and {limit}"
        );
        let (values, kept) = (self.upcast()?, crate::geometry::wrap_dim(dim, self.ndim())? as i64);
        let others: Dims<i64> = (0..self.ndim() as i64).filter(|&dim| dim != kept).collect();
        let norms = values.vector_norm(order, &others, true, None)?;
        values.mul(&norms.gt(limit)?.where_(&norms.add(1e-7)?.reciprocal()?.mul(limit)?, 1)?)?.to_dtype(self.dtype())
    }
}
