//! Rounding as quantization would, in floating point, with a gradient that passes straight through.

use crate::dtype::{Bool, DType, Element};
use crate::error::Result;
use crate::formula::kernels;
use crate::geometry::{Dims, wrap_dim};
use crate::record::{NOTHING, Out, input, is_recorded, record};
use crate::tensor::Tensor;

// Each takes the values, the scale, and the least and most steps from the zero point. NaN fails every comparison, and
// so becomes the least step.
pointwise! {
    FAKE_QUANTIZE(x, y, z, w): Float, 3 [Float => {
        let steps = (x * y.cast::<f32>().recip().cast::<T>()).round_ties_even() + 0.0;
        y * if steps > w { w } else if steps >= z { steps } else { z }
    }] "y * (rint(x * T(1 / float(y))) >= z ? lesser(rint(x * T(1 / float(y))) + 0, w) : z)" [];
    IS_UNCLAMPED(x, y, z, w): Float, 3 [Float => {
        let steps = (x * y.cast::<f32>().recip().cast::<T>()).round_ties_even();
        Bool::new((steps >= z) & (steps <= w))
    }] "rint(x * T(1 / float(y))) >= z && rint(x * T(1 / float(y))) <= w" [];
}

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
        let (result, is_inside) = if zero_point.dtype().is_float() {
            let steps = self.detach().upcast()?.mul(&spread(&scale.reciprocal()?)?)?.add(&offset)?.round()?;
            let is_above = steps.ge(least)?;
            let is_inside = is_above.logical_and(&steps.le(most)?)?;
            let clamped = is_inside.where_(&steps, &is_above.where_(&offset.new_full(&[], most.into())?, least)?)?;
            (clamped.sub(&offset)?.mul(&spread(&scale)?)?.to_dtype(self.dtype())?, is_inside)
        } else {
            require!(
                offset.is_within(least, most)?,
                Runtime,
                "expected zero points from {least} to {most}, got others"
            );
            let (values, scale, lag) = (self.detach(), spread(&scale)?, offset.neg()?);
            let (low, high) = (lag.add(least)?, lag.add(most)?);
            let (inputs, result) = (
                [&values, &scale, &low, &high].map(Into::into),
                values.empty_like(self.dtype(), crate::MemoryFormat::Preserve)?,
            );
            FAKE_QUANTIZE.apply(&inputs, Out::Into(&result))?;
            if !is_recorded(&[self.into()]) {
                return Ok(result);
            }
            (result, IS_UNCLAMPED.apply(&inputs, Out::New)?)
        };
        record("fake_quantize", &[self.into(), (&is_inside).into()], &[input(1), NOTHING], result, |context, _| {
            context.grad().mul(&context.input(1)?)
        })
    }
}
