//! Normalising each sample by its own statistics.

use super::groups::{Normalised, Wanted};
use super::rows::Rows;
use crate::backend::Grouping;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::kernels;
use crate::geometry::{Dims, MemoryFormat, wrap_dim};
use crate::ops::pointwise::arithmetic::MUL;
use crate::ops::{Affine, Running};
use crate::tensor::Tensor;

pointwise! {
    /// What brings a norm down to a limit.
    SHRINKAGE shrinkage(x, y): Common, 2 [Float => if x > y { y / (x + 1e-7) } else { 1.0 }]
        "x > y ? y / (x + T(1e-7)) : T(1)" [|g, x, y, out| x.gt(&y)?.where_(&g.mul(&out)?.div(&x.add(1e-7)?.neg()?)?, 0)];
}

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

    fn dtype_of_statistics(self, values: &Tensor) -> DType {
        self.weight.or(self.bias).unwrap_or(values).dtype()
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
    /// Each run of `len` elements normalised by one primitive, with its statistics, if the device has that.
    fn fused_rows(&self, len: usize, affine: Affine, eps: f64, is_centred: bool) -> Result<Option<[Tensor; 2]>> {
        let rows = Rows { len, eps, is_centred, has_weight: affine.weight.is_some() };
        rows.is_supported(self)?.then(|| rows.normalise(self, affine)).transpose()
    }

    /// With each of `rows` equal parts brought to a mean of 0 and a variance of 1, in the dtype of kernels.
    fn standardised(&self, rows: usize, eps: f64) -> Result<Tensor> {
        self.dtype().check_float()?;
        let values = self.upcast()?;
        if let Some([fused, _]) = values.fused_rows(self.numel() / rows.max(1), Affine::NONE, eps, true)? {
            return Ok(fused);
        }
        let channels = values.reshaped(&[1, rows, self.numel() / rows.max(1)])?;
        channels.batch_norm(Affine::NONE, Running::default(), true, eps)?.reshaped(&self.sizes())
    }

    /// The mean and inverse standard deviation of each of the equal parts that `shape` counts.
    fn part_statistics(&self, shape: &[usize], affine: Affine, eps: f64) -> Result<[Tensor; 2]> {
        let (parts, dtype) = (shape.iter().product::<usize>(), affine.dtype_of_statistics(self));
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
        if let Some([fused, _]) = self.fused_rows(shape.iter().product(), affine, eps, true)? {
            return Ok(fused);
        }
        let rows = self.sizes()[..self.ndim() - shape.len()].iter().product();
        affine.apply(&self.standardised(rows, eps)?, &shape)?.to_dtype(self.dtype())
    }

    /// `layer_norm`, with the means and inverse standard deviations, which have no gradients.
    pub(crate) fn layer_norm_with_statistics(&self, shape: &[i64], affine: Affine, eps: f64) -> Result<[Tensor; 3]> {
        let (last, mut kept) = (self.trailing_sizes(shape)?, self.sizes());
        affine.check(self, &last)?;
        kept.iter_mut().rev().take(last.len()).for_each(|size| *size = 1);
        if let Some([result, statistics]) = self.fused_rows(last.iter().product(), affine, eps, true)? {
            let (options, format) =
                (self.options().with_dtype(affine.dtype_of_statistics(self)), Some(MemoryFormat::Contiguous));
            let column = |at: i64| statistics.select(1, at)?.reshaped(&kept)?.to(options, format, true);
            return Ok([result, column(0)?, column(1)?]);
        }
        let result = self.layer_norm(shape, affine, eps)?;
        self.detach().part_statistics(&kept, affine, eps).map(|[mean, invstd]| [result, mean, invstd])
    }

    pub(crate) fn rms_norm(&self, shape: &[i64], weight: Option<&Tensor>, eps: Option<f64>) -> Result<Tensor> {
        let (shape, dtype, affine) = (self.trailing_sizes(shape)?, self.dtype(), Affine { weight, bias: None });
        dtype.check_inexact().and(affine.check(self, &shape))?;
        let eps = eps.unwrap_or(if dtype.real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() });
        if let Some([fused, _]) = self.fused_rows(shape.iter().product(), affine, eps, false)? {
            return Ok(fused);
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

    /// Checks the arguments of `group_norm`, and runs it as one primitive if it can.
    fn fused_groups(&self, groups: i64, affine: Affine, eps: f64, wanted: Wanted) -> Result<Option<Normalised>> {
        let channels = self.channel_shape()?[0];
        ensure!(
            groups > 0 && channels as i64 % groups == 0,
            Runtime,
            "expected groups that divide {channels} channels, got {groups}"
        );
        affine.check(self, &[channels])?;
        self.normalised_by_groups(Grouping::Channels(channels / groups as usize), affine, None, eps, wanted)
    }

    fn composed_groups(&self, groups: i64, affine: Affine, eps: f64) -> Result<Tensor> {
        let rows = if self.numel() == 0 { 0 } else { self.size(0)? * groups as usize };
        affine.apply(&self.standardised(rows, eps)?, &self.channel_shape()?)?.to_dtype(self.dtype())
    }

    pub(crate) fn group_norm(&self, groups: i64, affine: Affine, eps: f64) -> Result<Tensor> {
        match self.fused_groups(groups, affine, eps, Wanted::Output)? {
            Some(mut fused) => Ok(fused.results.remove(0)),
            None => self.composed_groups(groups, affine, eps),
        }
    }

    /// `group_norm`, with each sample's means and inverse standard deviations.
    pub(crate) fn group_norm_with_statistics(&self, groups: i64, affine: Affine, eps: f64) -> Result<[Tensor; 3]> {
        let fused = self.fused_groups(groups, affine, eps, Wanted::OutputAndStatistics)?;
        let shape = [self.size(0)?, groups as usize];
        if let Some(Normalised { results, .. }) = fused {
            let shaped = |at: usize| results[at].reshaped(&shape)?.to_dtype(affine.dtype_of_statistics(self));
            return Ok([results[0].clone(), shaped(1)?, shaped(2)?]);
        }
        let result = self.composed_groups(groups, affine, eps)?;
        self.part_statistics(&shape, affine, eps).map(|[mean, invstd]| [result, mean, invstd])
    }

    /// With `use_input`, normalises each channel of each sample, and moves the running statistics to their means.
    pub(crate) fn instance_norm(&self, affine: Affine, running: Running, use_input: bool, eps: f64) -> Result<Tensor> {
        if !use_input {
            return self.batch_norm(affine, running, false, eps);
        }
        let (shape, sizes) = (self.channel_shape()?, self.sizes());
        let len: usize = sizes[2..].iter().product();
        ensure!(len != 1, Value, "expected more than one spatial element, got shape {sizes:?}");
        let groups = shape[0].max(1) as i64;
        let (result, statistics) = match self.fused_groups(groups, affine, eps, Wanted::ContiguousOutput)? {
            Some(Normalised { mut results, statistics }) => (results.remove(0), Some(statistics)),
            None => (self.composed_groups(groups, affine, eps)?, None),
        };
        if (running.mean.is_some() || running.variance.is_some()) && self.numel() > 0 {
            let moments = match statistics {
                Some(statistics) => [0, 2].map(|row| statistics.select(0, row)?.reshaped(&sizes[..2])),
                None => self.detach().flatten(2, -1)?.wide_moments(&[2])?.map(Ok),
            };
            let [mean, variance] = moments.map(|each| each?.mean(&[0], true, None));
            running.moved_towards(self, mean?, variance?, len)?;
        }
        Ok(result)
    }

    /// Scales each slice along `dim` to its length in `lengths`. As in PyTorch, -1 stands for the whole tensor.
    pub(crate) fn weight_norm(&self, lengths: &Tensor, dim: i64) -> Result<Tensor> {
        self.dtype().check_inexact()?;
        let sizes = self.sizes();
        let kept = (dim != -1).then(|| wrap_dim(dim, sizes.len())).transpose()?.filter(|_| !sizes.is_empty());
        let others: Dims<i64> = (0..sizes.len()).filter(|&dim| Some(dim) != kept).map(|dim| dim as i64).collect();
        let shape: Dims = (0..sizes.len()).map(|dim| if Some(dim) == kept { sizes[dim] } else { 1 }).collect();
        if let Some(kept) = kept
            && lengths.sizes() == shape
            && lengths.dtype() == self.dtype()
            && self.geometry().packed_as(MemoryFormat::Preserve)?.has_format(MemoryFormat::Contiguous)
        {
            let slices =
                self.reshaped(&[sizes[..kept].iter().product(), sizes[kept], sizes[kept + 1..].iter().product()])?;
            let affine = Affine { weight: Some(lengths), bias: None };
            if let Some(fused) = slices.normalised_by_groups(Grouping::Lengths, affine, None, 0.0, Wanted::Output)? {
                return fused.results[0].reshaped(&sizes);
            }
        }
        // A norm may overflow half precision where the weight does not.
        let values = self.upcast()?;
        let norms = if others.is_empty() { values.abs()? } else { values.vector_norm(2.0, &others, true, None)? };
        values.mul(&lengths.div(&norms)?)?.to_dtype(self.dtype())
    }

    /// Divides by the norm over `dims`, or by `eps` if that is greater.
    pub(crate) fn normalize(&self, order: f64, dims: &[i64], eps: f64) -> Result<Tensor> {
        let (rank, owned) = (self.ndim(), Dims::from_slice(dims));
        let is_free =
            |&dim: &usize| !dims.is_empty() && dims.iter().all(|&own| wrap_dim(own, rank).is_ok_and(|own| own != dim));
        self.in_bands("normalize", (0..rank).filter(is_free), move |band| band.over_norms(order, &owned, eps))
    }

    fn over_norms(&self, order: f64, dims: &[i64], eps: f64) -> Result<Tensor> {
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
        let kept = wrap_dim(dim, self.ndim())?;
        let others: Dims<i64> = (0..self.ndim() as i64).filter(|&dim| dim != kept as i64).collect();
        self.in_bands("renorm", kept..kept + 1, move |band| {
            let values = band.upcast()?;
            let norms = values.vector_norm(order, &others, true, None)?;
            MUL.apply(&[(&values).into(), (&norms.shrinkage(limit)?).into()], values.as_spare_for(band))?
                .to_dtype(band.dtype())
        })
    }
}
