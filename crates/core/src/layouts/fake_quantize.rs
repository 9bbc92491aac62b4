//! Rounding as quantization would, in floating point, with a gradient that passes straight through.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, wrap_dim};
use crate::record::{NOTHING, input, record};
use crate::tensor::Tensor;

impl Tensor {
    /// `scale` and `zero_point` have an element for each slice along `axis`, or without one a single element.
    pub fn fake_quantize(
        &self,
        [scale, zero_point]: [&Tensor; 2],
        axis: Option<i64>,
        [least, most]: [i64; 2],
    ) -> Result<Tensor> {
        ensure!(self.dtype().is_float(), Runtime, "expected a floating-point tensor, got a {} one", self.dtype());
        ensure!(least <= most, Runtime, "expected quant_min no greater than quant_max, got {least} and {most}");
        let mut sizes = Dims::from_elem(1, self.ndim());
        if let Some(axis) = axis {
            let size = self.size(axis)?;
            sizes[wrap_dim(axis, self.ndim())?] = size;
        }
        let count: usize = sizes.iter().product();
        let fits = |x: &Tensor| x.numel() == count && (axis.is_none() || x.ndim() == 1) && !x.dtype().is_complex();
        ensure!(
            fits(scale) && fits(zero_point) && scale.dtype().is_float(),
            Runtime,
            "expected {count} floating-point scales and as many zero points, got {scale:?} and {zero_point:?}"
        );
        // Scales are `float32` whatever the input is.
        let working = self.options().with_dtype(self.dtype().computed());
        let spread = |x: &Tensor| x.detach().to(working, None, false)?.reshaped(&sizes);
        let (scale, offset) = (scale.detach().to_dtype(DType::F32)?, spread(zero_point)?);
        let steps = self.detach().to(working, None, false)?.mul(&spread(&scale.reciprocal()?)?)?;
        let steps = if zero_point.dtype().is_float() {
            steps.add(&offset)?.round()?
        } else {
            let is_in_range = offset.ge(least)?.logical_and(&offset.le(most)?)?.all(&[], false)?;
            require!(is_in_range, Runtime, "expected zero points from {least} to {most}, got others");
            steps.round()?.add(&offset)?
        };
        // NaN fails every comparison, and so becomes the least step.
        let is_above = steps.ge(least)?;
        let is_inside = is_above.logical_and(&steps.le(most)?)?;
        let clamped = is_inside.where_(&steps, &is_above.where_(&offset.new_full(&[], most.into())?, least)?)?;
        let result = clamped.sub(&offset)?.mul(&spread(&scale)?)?.to_dtype(self.dtype())?;
        record("fake_quantize", &[self.into(), (&is_inside).into()], &[input(1), NOTHING], result, |context, _| {
            context.grad().mul(&context.input(1)?)
        })
    }
}
