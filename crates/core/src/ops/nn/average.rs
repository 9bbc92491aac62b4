//! Average and adaptive pooling, and what is built on them.

use super::planes::{Images, Linear, last_axes};
use crate::backend::{Axis, Divisor, Filter, LinearMap, Resampled, Response, Spatial};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, checked_sizes};
use crate::ops::pointwise::arithmetic::pow;
use crate::ops::{Pooling, Sliding};
use crate::record::{input, is_recorded, record};
use crate::tensor::Tensor;

impl Response {
    /// The result, or given `grad` the gradient of the images.
    fn fused(self, images: &Tensor, grad: Option<&Tensor>) -> Result<Tensor> {
        let like = Images::like(images, images.ndim().saturating_sub(2));
        let (planes, grad) = (images.planes(like.rank)?, grad.map(|grad| grad.planes(like.rank)).transpose()?);
        let (result, out) = like.allocate(planes.dtype(), &planes)?;
        Spatial::Response(self).run(&[Some(&out)], &[Some(&planes), grad.as_ref()]).map(|()| result)
    }

    /// Each value is divided by a power of its base.
    fn bases(self, images: &Tensor) -> Result<Tensor> {
        let mut squares = images.upcast()?.square()?;
        if squares.dtype() != DType::F64 && squares.isinf()?.may_hold()? {
            squares = images.to_dtype(DType::F64)?.square()?;
        }
        squares.channel_means(self.size / 2, self.size)?.mul(self.alpha)?.add(self.offset)
    }

    fn composed_gradient(self, images: &Tensor, grad: &Tensor) -> Result<Tensor> {
        let bases = self.bases(images)?;
        let direct = grad.mul(&bases.pow(-self.beta)?)?;
        let means = direct.mul(images)?.div(&bases)?.channel_means((self.size - 1) / 2, self.size)?;
        direct.sub(&means.mul(images)?.mul(2.0 * self.alpha * self.beta)?)
    }
}

impl Tensor {
    /// The sum of each window, in a dtype that kernels compute in. It is a depthwise convolution with ones.
    fn window_sums(&self, pooling: Pooling) -> Result<Tensor> {
        ensure!(
            self.dtype().is_float() || self.dtype().is_integer(),
            Runtime,
            "expected real numbers, got {}",
            self.dtype()
        );
        let (window, rank) = (pooling.window(self)?, pooling.rank);
        let each = |size: fn(&Axis) -> usize| -> Dims<i64> {
            window.shape(&[], rank, size).iter().map(|&size| size as i64).collect()
        };
        let mut images = if self.dtype().is_float() { self.upcast() } else { self.to_dtype(DType::F64) }?;
        // With `ceil_mode` the last window may reach beyond the padding.
        let beyond =
            each(|axis| ((axis.output - 1) * axis.stride + axis.kernel).saturating_sub(axis.input + 2 * axis.padding));
        if beyond.iter().any(|&amount| amount > 0) {
            images = images.pad(
                &beyond.iter().rev().flat_map(|&amount| [0, amount]).collect::<Vec<_>>(),
                "constant",
                0.into(),
            )?;
        }
        let channels = self.size(-1 - rank as i64)?;
        let ones = images.new_full(&window.shape(&[channels, 1], rank, |axis| axis.kernel), 1.into())?;
        let (stride, padding) = (each(|axis| axis.stride), each(|axis| axis.padding));
        images.convolve(rank, &ones, None, Sliding::new(&stride, &padding, &[1], channels as i64))
    }

    /// By one primitive, if the device has it. As in PyTorch, volumes come out contiguous.
    fn averaged(&self, name: &'static str, rank: usize, axes: [Resampled; 3]) -> Result<Option<Tensor>> {
        if !self.dtype().is_float() {
            return Ok(None);
        }
        Linear::resize(name, Images::like(self, rank), axes).contiguous_if(rank == 3).try_apply(self, None)
    }

    pub(crate) fn avg_pool(&self, pooling: Pooling, count_padding: bool, divisor: Option<i64>) -> Result<Tensor> {
        ensure!(divisor != Some(0), Runtime, "expected a divisor other than 0, got 0");
        let window = pooling.window(self)?;
        let axes = last_axes(pooling.rank, |dim| {
            let divisor = match divisor {
                Some(divisor) => Divisor::Fixed(if dim + 1 == pooling.rank { divisor as f64 } else { 1.0 }),
                None if count_padding => Divisor::PixelsAndPadding,
                None => Divisor::Pixels,
            };
            Resampled::window(window.0[3 - pooling.rank + dim], divisor)
        });
        if let Some(means) = self.averaged("avg_pool", pooling.rank, axes)? {
            return Ok(means);
        }
        let sums = self.window_sums(pooling)?;
        let mut divisors = sums.new_full(&[], divisor.unwrap_or(1).into())?;
        for axis in window.0[3 - pooling.rank..].iter().filter(|_| divisor.is_none()) {
            let margin = if count_padding { 0 } else { axis.padding };
            let starts = Tensor::positions(axis.output, self)?.mul(axis.stride)?;
            let ends = starts.add(axis.kernel)?.clamp_max(axis.input + 2 * axis.padding - margin)?;
            divisors = divisors.unsqueeze(-1)?.mul(&ends.sub(&starts.clamp_min(margin)?)?)?;
        }
        sums.div(&divisors)?.to_dtype(self.dtype())
    }

    /// The `power`-norm of each window, as PyTorch takes it: of the signed powers.
    pub(crate) fn lp_pool(&self, power: f64, pooling: Pooling) -> Result<Tensor> {
        self.dtype().check_float()?;
        ensure!(power != 0.0, Value, "expected a norm_type other than 0, got 0");
        if power.is_infinite() {
            return self.abs()?.mul(power.signum())?.max_pool(pooling)?.mul(power.signum());
        }
        let taps = pooling.window(self)?.count(|axis| axis.kernel);
        let Pooling { rank, ceil_mode, .. } = pooling;
        let lists = [pooling.kernel_size, pooling.stride, pooling.padding, pooling.dilation].map(Dims::from_slice);
        self.in_bands("lp_pool", 0..self.ndim() - rank, move |images| {
            let [kernel_size, stride, padding, dilation] = lists.each_ref().map(|list| &list[..]);
            images.window_norms(power, Pooling { rank, kernel_size, stride, padding, dilation, ceil_mode }, taps)
        })
    }

    fn window_norms(&self, power: f64, pooling: Pooling, taps: usize) -> Result<Tensor> {
        // One step to a statement, so that each temporary is freed before the next is made.
        let mut values = self.upcast()?;
        values = pow((&values).into(), power.into(), values.as_spare_for(self))?;
        // A window that overhangs counts as a whole one with the same mean.
        values = values.avg_pool(pooling, true, (!pooling.ceil_mode).then_some(1))?;
        if pooling.ceil_mode {
            values = values.mul(taps)?;
        }
        if is_recorded(&[self.into()]) {
            // A window of zeros gets no gradient, rather than an infinite one.
            values = values.ne(0)?.where_(&values, 0)?;
        }
        values = values.pow(1.0 / power)?;
        values.to_dtype(self.dtype())
    }

    /// Divides by a power of the mean square of `size` neighbouring channels.
    pub(crate) fn local_response_norm(&self, size: i64, alpha: f64, beta: f64, offset: f64) -> Result<Tensor> {
        ensure!(self.ndim() >= 3, Value, "expected at least 3 dimensions, got shape {:?}", self.sizes());
        ensure!(size > 0, Value, "expected a positive size, got {size}");
        if self.dtype().is_integer() && self.numel() == 0 {
            return self.copied();
        }
        if self.dtype().is_integer() {
            return self.to_dtype(self.dtype().or_float())?.local_response_norm(size, alpha, beta, offset);
        }
        self.dtype().check_float()?;
        let response = Response { size: size as usize, alpha, beta, offset };
        if !Spatial::Response(response).takes(self)? {
            return self.mul(&response.bases(self)?.pow(-beta)?)?.to_dtype(self.dtype());
        }
        record("local_response_norm", &[self.into()], &[input(0)], response.fused(self, None)?, move |context, _| {
            match context.differentiable {
                true => response.composed_gradient(&context.input(0)?, context.grad()),
                false => response.fused(&context.input(0)?, Some(context.grad())),
            }
        })
    }

    /// The mean of the channels around each, of which those that do not exist count as zeros.
    fn channel_means(&self, before: usize, size: usize) -> Result<Tensor> {
        if self.numel() == 0 {
            return Ok(self.clone());
        }
        let extended = self.extended(1, before as i64, (size - 1 - before) as i64, "constant")?;
        extended.unfold(1, size as i64, 1)?.mean(&[-1], false, None)
    }

    /// The sizes of the last `rank` dimensions of an adaptive pool's result; `None` keeps the input's.
    fn adaptive_sizes(&self, rank: usize, wanted: &[Option<i64>]) -> Result<Dims> {
        let (first, sizes) = (1 + usize::from(self.is_batch_of_images(rank)?), self.sizes());
        self.dtype().check_float()?;
        ensure!(!sizes[first..].contains(&0), Runtime, "expected images that are not empty, got shape {sizes:?}");
        ensure!([1, rank].contains(&wanted.len()), Runtime, "expected 1 or {rank} output sizes, got {wanted:?}");
        let size = |(&wanted, &own): (&Option<i64>, &usize)| wanted.unwrap_or(own as i64);
        checked_sizes(&wanted.iter().cycle().zip(&sizes[first..]).map(size).collect::<Vec<_>>())
    }

    fn adaptive_axes(&self, sizes: &[usize]) -> [Resampled; 3] {
        let own = Images::like(self, sizes.len());
        last_axes(sizes.len(), |dim| {
            let (input, output) = (own.plane().get(dim).map_or(1, |&len| len.max(1)), sizes[dim]);
            Resampled { input, output, filter: if input == output { Filter::Same } else { Filter::Adaptive } }
        })
    }

    /// A row of positions for each of `count` windows that cover `dim`, and whether each is inside its window. Those
    /// that are not repeat the last that is.
    fn adaptive_windows(&self, dim: i64, count: usize) -> Result<[Tensor; 2]> {
        let (len, parts) = (self.size(dim)?, count.max(1));
        let (steps, longest) = (Tensor::positions(count, self)?.unsqueeze(1)?.mul(len)?, len.div_ceil(parts));
        let taps = Tensor::positions((longest + usize::from(len % parts != 0)).min(len), self)?;
        let (places, last) = (steps.floor_divide(parts)?.add(&taps)?, steps.add(len - 1)?.floor_divide(parts)?);
        Ok([places.minimum(&last)?, places.le(&last)?])
    }

    pub(crate) fn adaptive_avg_pool(&self, rank: usize, sizes: &[Option<i64>]) -> Result<Tensor> {
        let (sizes, dims) = (self.adaptive_sizes(rank, sizes)?, (-(rank as i64)..0).collect::<Dims<i64>>());
        if sizes.iter().all(|&size| size == 1) {
            return self.mean(&dims, true, None);
        }
        if let Some(means) = self.averaged("adaptive_avg_pool", rank, self.adaptive_axes(&sizes))? {
            return Ok(means);
        }
        let mut means = self.upcast()?;
        for (dim, count) in dims.into_iter().zip(sizes) {
            let [places, inside] = self.adaptive_windows(dim, count)?;
            let inside = (dim..-1).try_fold(inside, |inside, _| inside.unsqueeze(-1))?;
            let sums = inside.where_(&means.select_found(dim, &places)?, 0)?.sum(&[dim], false, None)?;
            means = sums.div(&inside.sum(&[dim], false, None)?)?;
        }
        means.to_dtype(self.dtype())
    }

    /// The maxima, and where each is among the flattened spatial dimensions.
    pub(crate) fn adaptive_max_pool(&self, rank: usize, sizes: &[Option<i64>]) -> Result<[Tensor; 2]> {
        let sizes = self.adaptive_sizes(rank, sizes)?;
        let results = Images::like(self, rank).with_plane(sizes.iter().copied()).contiguous_if(rank == 3);
        if let Some(found) = self.maxima("adaptive_max_pool", self.adaptive_axes(&sizes), results, None)? {
            return Ok(found);
        }
        let mut table = Tensor::positions(1, self)?;
        for (dim, &count) in (-(rank as i64)..0).zip(&sizes) {
            let [places, _] = self.adaptive_windows(dim, count)?;
            let earlier = table.unsqueeze(-2)?.unsqueeze(-1)?;
            table = places.unsqueeze(1)?.add_product(&earlier, self.size(dim)?)?.flatten(-2, -1)?;
        }
        let candidates = self.flatten(-(rank as i64), -1)?.select_found(-1, &table)?;
        let [values, taps] = candidates.max_along(-1, true)?;
        Ok([values.select(-1, 0)?, table.broadcast_to(&candidates.sizes())?.gather_found(-1, &taps)?.select(-1, 0)?])
    }

    /// The maxima alone, with no room taken for their positions unless a gradient needs them.
    pub(crate) fn adaptive_maxima(&self, rank: usize, sizes: &[Option<i64>]) -> Result<[Tensor; 1]> {
        let plane = self.adaptive_sizes(rank, sizes)?;
        let results = Images::like(self, rank).with_plane(plane.iter().copied()).contiguous_if(rank == 3);
        if !is_recorded(&[self.into()])
            && let Some((values, _)) = self.window_maxima(self.adaptive_axes(&plane), &results, None, false)?
        {
            return Ok([values]);
        }
        self.adaptive_max_pool(rank, sizes).map(|[values, _]| [values])
    }

    /// Zeros, with these values at `indices` among the flattened spatial dimensions.
    pub(crate) fn max_unpool(&self, indices: &Tensor, pooling: Pooling, sizes: Option<&[i64]>) -> Result<Tensor> {
        let (rank, own) = (pooling.rank, self.sizes());
        let first = 1 + usize::from(self.is_batch_of_images(rank)?);
        ensure!(indices.sizes() == own, Runtime, "expected indices of shape {own:?}, got {:?}", indices.sizes());
        let per_dim = |name, values, least| crate::ops::nn::sliding::per_dim(name, values, rank, least);
        let (kernel, padding) =
            (per_dim("kernel_size", pooling.kernel_size, 1)?, per_dim("padding", pooling.padding, 0)?);
        let stride = if pooling.stride.is_empty() { kernel.clone() } else { per_dim("stride", pooling.stride, 1)? };
        let least = |dim: usize| {
            (own[first + dim] as i64 - 1)
                .saturating_mul(stride[dim] as i64)
                .saturating_add(kernel[dim] as i64 - 2 * padding[dim] as i64)
        };
        let sizes = match sizes {
            None => (0..rank).map(least).collect(),
            Some(sizes) if [rank, own.len()].contains(&sizes.len()) => sizes[sizes.len() - rank..].to_vec(),
            Some(sizes) => bail!(Value, "expected {rank} or {} output sizes, got {sizes:?}", own.len()),
        };
        let is_near = (0..rank).all(|dim| sizes[dim].abs_diff(least(dim)) < stride[dim] as u64);
        ensure!(is_near, Value, "expected an output_size that pools to shape {own:?}, got {sizes:?}");
        let from = Images::like(self, rank);
        let to = from.with_plane(checked_sizes(&sizes)?).contiguous_if(rank == 3);
        let unpool = Linear { name: "max_unpool", map: LinearMap::Pick, is_transposed: true, from, to };
        if indices.dtype() == DType::I64 && unpool.takes(self)? {
            return unpool.apply_as(&Spatial::Unpool, self, Some(indices));
        }
        let result = self.new_zeros(&unpool.to.sizes)?;
        let planes = |tensor: &Tensor| tensor.flatten(first as i64, -1);
        planes(&result)?.scatter_in_place(-1, &planes(indices)?, (&planes(self)?).into(), false).map(|_| result)
    }

    /// Pools along the last dimension. If the channels lie closest, they stay so, as those of images do.
    pub(crate) fn pooled_sequences<const N: usize>(
        &self,
        sizes: &[Option<i64>],
        pool: impl Fn(&Tensor, usize, &[Option<i64>]) -> Result<[Tensor; N]>,
    ) -> Result<[Tensor; N]> {
        let results = match (self.geometry().strides(), sizes) {
            (&[_, 1, step], &[size]) if step > 1 && self.size(1)? > 1 => {
                pool(&self.unsqueeze(2)?, 2, &[None, size])?.map(|result| result.select(2, 0)?.mt()?.contiguous()?.mt())
            }
            _ => pool(self, 1, sizes)?.map(|result| result.contiguous()),
        };
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.try_into().expect("there are so many"))
    }
}
