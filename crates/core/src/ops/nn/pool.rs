//! Max pooling.

use smallvec::SmallVec;

use crate::backend::{Axis, Call, LinearMap, Primitive, Resampled, Spatial, Window, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MemoryFormat};
use crate::ops::nn::planes::{Images, Linear};
use crate::ops::nn::sliding::{per_dim, result_size, span};
use crate::ops::pointwise::unsupported;
use crate::record::{input, is_recorded, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// A pooling window as users give it. An empty `stride` is the kernel's size.
#[derive(Clone, Copy)]
pub struct Pooling<'a> {
    /// The number of spatial dimensions.
    pub rank: usize,
    pub kernel_size: &'a [i64],
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    pub dilation: &'a [i64],
    pub ceil_mode: bool,
}

impl Pooling<'_> {
    pub(crate) fn window(self, images: &Tensor) -> Result<Window> {
        let (rank, sizes) = (self.rank, images.sizes());
        let batch_dims = usize::from(images.is_batch_of_images(rank)?);
        ensure!(!sizes[batch_dims..].contains(&0), Runtime, "expected only the batch to be empty, got shape {sizes:?}");
        let kernel = per_dim("kernel_size", self.kernel_size, rank, 1)?;
        let stride = if self.stride.is_empty() { kernel.clone() } else { per_dim("stride", self.stride, rank, 1)? };
        let padding = per_dim("padding", self.padding, rank, 0)?;
        let dilation = per_dim("dilation", self.dilation, rank, 1)?;
        Window::new(rank, |dim| {
            let (input, kernel, stride) = (sizes[batch_dims + 1 + dim], kernel[dim], stride[dim]);
            let (padding, dilation) = (padding[dim], dilation[dim]);
            ensure!(padding <= kernel / 2, Runtime, "expected padding of at most half of {kernel}, got {padding}");
            let (span, step, end) = (span(kernel, dilation), stride as i128, (input + padding) as i128);
            let slack = end + padding as i128 - span + if self.ceil_mode { step - 1 } else { 0 };
            // No window begins after the input.
            let output = result_size(slack.min(end - 1).div_euclid(step) + 1, input, span)?;
            Ok(Axis { input, output, kernel, stride, padding, dilation })
        })
    }
}

/// Adds each of `grad` to zeros like `images`, at its index within their planes. Some index may be -1 if `has_misses`.
fn unpool(grad: &Tensor, indices: &Tensor, images: &Images, has_misses: bool) -> Result<Tensor> {
    let (rank, sizes) = (images.rank, &images.sizes);
    let (from, to) = (Images::like(indices, rank), images.clone());
    let linear = Linear { name: "max_pool_backward", map: LinearMap::Pick, is_transposed: true, from, to };
    if let Some(sums) = linear.try_apply(grad, Some(indices))? {
        return Ok(sums);
    }
    let (mut grad, mut indices) = (grad.flatten(-(rank as i64), -1)?, indices.flatten(-(rank as i64), -1)?);
    if has_misses {
        let misses = indices.lt(0)?;
        (grad, indices) = (grad.masked_fill(&misses, 0)?, indices.masked_fill(&misses, 0)?);
    }
    let planes: Dims = sizes[..sizes.len() - rank].iter().copied().chain([images.plane().iter().product()]).collect();
    grad.new_zeros(&planes)?.scatter_in_place(-1, &indices, (&grad).into(), true)?.reshaped(sizes)
}

impl Window {
    /// Whether a window may step over the whole input, and so have no index.
    fn has_misses(&self) -> bool {
        self.0.iter().any(|axis| axis.dilation > axis.input)
    }
}

impl Tensor {
    /// The maxima, without history, and their indices if asked for.
    fn pooled(&self, window: &Window, rank: usize, with_indices: bool) -> Result<(Tensor, Option<Tensor>)> {
        let is_real = |dtype: DType| dtype.is_float() || (dtype.is_integer() && dtype != DType::Bool);
        if !is_real(self.dtype()) {
            return Err(unsupported(self.dtype(), is_real));
        }
        let format = self.channels_last_format().filter(|_| self.ndim() == rank + 2);
        let (format, mut images) = (format.unwrap_or(MemoryFormat::Contiguous), self.snapshot()?);
        if !images.has_format(format) {
            let packed = Snapshot::allocate(images.packed_as(format)?, images.dtype(), images.device())?;
            packed.assign(&images)?;
            images = packed;
        }
        let sizes = window.shape(&images.sizes[..images.ndim() - rank], rank, |axis| axis.output);
        let allocate =
            |dtype| Snapshot::allocate(Geometry::contiguous(&sizes)?.packed_as(format)?, dtype, self.device());
        let (values, indices) = (allocate(self.dtype())?, with_indices.then(|| allocate(DType::I64)).transpose()?);
        if values.numel() > 0 {
            let results: SmallVec<[_; 2]> = [&values].into_iter().chain(&indices).collect();
            submit(Call::new(Primitive::MaxPool(window), &results, &[(&images).into()]))?;
        }
        Ok((Tensor::from_snapshot(values), indices.map(Tensor::from_snapshot)))
    }

    pub fn max_pool(&self, pooling: Pooling) -> Result<Tensor> {
        if is_recorded(&[self.into()]) {
            return self.max_pool_with_indices(pooling).map(|[values, _]| values);
        }
        Ok(self.pooled(&pooling.window(self)?, pooling.rank, false)?.0)
    }

    /// The maxima, and where each is among the flattened spatial dimensions.
    pub fn max_pool_with_indices(&self, pooling: Pooling) -> Result<[Tensor; 2]> {
        let (window, rank) = (pooling.window(self)?, pooling.rank);
        let (values, indices) = self.pooled(&window, rank, true)?;
        self.with_gradient_of_maxima(
            "max_pool",
            [values, indices.expect("they were asked for")],
            rank,
            window.has_misses(),
        )
    }

    fn with_gradient_of_maxima(
        &self,
        name: &'static str,
        [values, indices]: [Tensor; 2],
        rank: usize,
        has_misses: bool,
    ) -> Result<[Tensor; 2]> {
        let images = Images::like(self, rank);
        let values = record(name, &[self.into(), (&indices).into()], &[input(1)], values, move |context, _| {
            unpool(context.grad(), &context.input(1)?, &images, has_misses)
        })?;
        Ok([values, indices])
    }

    /// The maxima of windows of any size, without history, if the device has a primitive for them.
    pub(super) fn window_maxima(
        &self,
        axes: [Resampled; 3],
        results: &Images,
        samples: Option<&Tensor>,
        with_indices: bool,
    ) -> Result<Option<(Tensor, Option<Tensor>)>> {
        let op = Spatial::Maxima(axes);
        if results.sizes.contains(&0) || !op.takes(self)? {
            return Ok(None);
        }
        let (planes, samples) = (self.planes(results.rank)?, samples.map(|samples| samples.planes(1)).transpose()?);
        let (values, written) = results.allocate(planes.dtype(), &planes)?;
        let (indices, positions) = with_indices.then(|| results.allocate(DType::I64, &planes)).transpose()?.unzip();
        op.run(&[Some(&written), positions.as_ref()], &[Some(&planes), samples.as_ref()])?;
        Ok(Some((values, indices)))
    }

    /// Those maxima with their history, and their indices.
    pub(super) fn maxima(
        &self,
        name: &'static str,
        axes: [Resampled; 3],
        results: Images,
        samples: Option<&Tensor>,
    ) -> Result<Option<[Tensor; 2]>> {
        let Some((values, Some(indices))) = self.window_maxima(axes, &results, samples, true)? else { return Ok(None) };
        self.with_gradient_of_maxima(name, [values, indices], results.rank, false).map(Some)
    }

    /// The gradient of these images, from that of their `max_pool`.
    pub fn max_pool_backward(&self, grad: &Tensor, pooling: Pooling) -> Result<Tensor> {
        self.check_same_dtype(grad)?;
        let [_, indices] = self.detach().max_pool_with_indices(pooling)?;
        let (wanted, sizes) = (indices.sizes(), grad.sizes());
        ensure!(wanted == sizes, Runtime, "expected a gradient of shape {wanted:?}, got {sizes:?}");
        unpool(grad, &indices, &Images::like(self, pooling.rank), pooling.window(self)?.has_misses())
    }
}
