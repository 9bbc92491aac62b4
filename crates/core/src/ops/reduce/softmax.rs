//! Softmax and its logarithms.

use crate::backend::{Call, Primitive, Softmax, Tally, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::{kernels, vmath};
use crate::geometry::{MemoryFormat, wrap_dim};
use crate::ops::Reduction;
use crate::ops::pointwise::arithmetic::MUL;
use crate::ops::pointwise::{Pointwise, unsupported};
use crate::ops::reduce::ReducedDims;
use crate::record::{OUTPUT, Out, input, is_recorded, record, unrecorded};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// A lane of this length is worth the threads, which the primitive gives only to whole lanes.
const LONG_LANE: usize = 1 << 17;

// Of the gradient, the output, and the lane's total.
static STEP: Pointwise = Pointwise::gradient_step(1, kernels!((x, y, z): Float in blocks => (x - z) * y));
static LOG_STEP: Pointwise =
    Pointwise::gradient_step(4, kernels!((x, y, z) isa: Float in blocks => x - vmath::exp(isa, y) * z));

impl Tensor {
    fn normalised(&self, form: Softmax, dim: i64, dtype: DType) -> Result<Tensor> {
        if !dtype.is_float() {
            return Err(unsupported(dtype, DType::is_float));
        }
        let values = self.snapshot()?;
        let (dim, mut sizes) = (wrap_dim(dim, values.ndim())?, values.sizes.clone());
        if form == Softmax::LogSumExp {
            sizes[dim] = 1;
        }
        let result = values.new_empty(&sizes, dtype)?;
        submit(Call::new(
            Primitive::Softmax { form, dim },
            &[&result.clone().at_least_1d()],
            &[(&values.at_least_1d()).into()],
        ))?;
        Ok(Tensor::from_snapshot(result))
    }

    pub fn softmax(&self, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
        let values = self.to_dtype(dtype.unwrap_or(self.dtype()))?;
        let result = values.normalised(Softmax::Plain, dim, values.dtype())?;
        record("softmax", &[(&values).into()], &[OUTPUT], result, move |context, _| {
            context.grad().softmax_backward(&context.output()?, dim)
        })
    }

    /// The gradient of the input of `softmax`, from this gradient of its `output`. Half precision may be left widened.
    pub fn softmax_backward(&self, output: &Tensor, dim: i64) -> Result<Tensor> {
        let Some(gradient) = unrecorded(|| self.fused_backward(output, dim, false))? else {
            let grad = self.upcast()?;
            return grad.sub(&grad.mul(output)?.sum(&[dim], true, None)?)?.mul(output);
        };
        let (inputs, reads) = ([self.into(), output.into()], [input(1), input(0) | input(1)]);
        record("softmax_backward", &inputs, &reads, gradient, move |context, which| {
            let (outer, output) = (context.grad(), context.input(1)?);
            if which == 0 {
                return outer.softmax_backward(&output, dim);
            }
            let (grad, wide) = (context.input(0)?, output.upcast()?);
            let [own, others] = [&grad, outer].map(|terms| wide.mul(terms)?.sum(&[dim], true, None));
            drop(wide);
            grad.sub(&own?)?.mul(outer)?.addcmul(&grad, &others?, -1)
        })
    }

    /// Checks the shapes, and gives the gradient if one primitive can.
    fn fused_backward(&self, output: &Tensor, dim: i64, is_log: bool) -> Result<Option<Tensor>> {
        ensure!(
            self.sizes() == output.sizes(),
            Runtime,
            "expected a gradient of shape {:?}, got {:?}",
            output.sizes(),
            self.sizes()
        );
        if is_recorded(&[self.into(), output.into()]) || self.dtype() != output.dtype() || self.ndim() == 0 {
            return Ok(None);
        }
        let (grad, output) = (self.snapshot()?, output.snapshot()?);
        let op = Tally::SoftmaxBackward { is_log, dim: wrap_dim(dim, grad.ndim())? };
        let reads = [(&grad).into(), (&output).into()];
        if !supports(&Call::new(Primitive::Tally(&op), &[], &reads))? {
            return Ok(None);
        }
        if grad.numel() >= LONG_LANE && grad.numel() == self.size(dim)? {
            let (output, compute) = (Tensor::from_snapshot(output), grad.dtype().computed());
            let total = match is_log {
                true => self.sum(&[], false, Some(compute))?,
                false => Reduction::Sum.of_each(&MUL, &[self.into(), (&output).into()], compute)?,
            };
            let step = if is_log { &LOG_STEP } else { &STEP };
            return step.apply(&[self.into(), (&output).into(), (&total).into()], Out::New).map(Some);
        }
        let layout = if grad.is_expanded() { &output } else { &grad }.packed_as(MemoryFormat::Preserve)?;
        let result = Snapshot::allocate(layout, grad.dtype(), grad.device())?;
        submit(Call::new(Primitive::Tally(&op), &[&result], &reads))?;
        Ok(Some(Tensor::from_snapshot(result)))
    }

    pub fn log_softmax(&self, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
        let values = self.to_dtype(dtype.unwrap_or(self.dtype()))?;
        let result = values.normalised(Softmax::Log, dim, values.dtype())?;
        record("log_softmax", &[(&values).into()], &[OUTPUT], result, move |context, _| {
            context.grad().log_softmax_backward(&context.output()?, dim)
        })
    }

    /// The gradient of the input of `log_softmax`, from this gradient of its `output`.
    pub fn log_softmax_backward(&self, output: &Tensor, dim: i64) -> Result<Tensor> {
        if let Some(gradient) = self.fused_backward(output, dim, true)? {
            return Ok(gradient);
        }
        let (dtype, compute) = (self.dtype(), self.dtype().computed());
        let total = self.sum(&[dim], true, Some(compute))?;
        self.addcmul(&output.to_dtype(compute)?.exp()?, &total, -1)?.to_dtype(dtype)
    }

    pub fn logsumexp(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let (over, dtype, values) =
            (ReducedDims::new(dims, keepdim, self.ndim())?, self.dtype().or_float(), self.detach());
        let result = match dims {
            _ if dtype.is_complex() => {
                let shift = values.real()?.logsumexp(dims, true)?.nan_to_num(None, Some(0.0), Some(0.0))?;
                values.sub(&shift)?.exp()?.sum(dims, true, None)?.log()?.add(&shift)?
            }
            &[dim] if self.ndim() > 0 => values.normalised(Softmax::LogSumExp, dim, dtype)?,
            _ => over.gathered(&values)?.0.normalised(Softmax::LogSumExp, -1, dtype)?,
        };
        let result = result.reshaped(&over.shape(&self.sizes()))?.detach();
        let dims = crate::Dims::from_slice(dims);
        record("logsumexp", &[self.into()], &[input(0)], result, move |context, _| {
            // Measured from the greatest element, since the rounded result may not tell the elements apart.
            let values = context.input(0)?.to_dtype(dtype.computed())?;
            if values.numel() == 0 {
                return Ok(values);
            }
            let (top, grad) =
                (values.detach().real()?.amax(&dims, true)?, over.restore(context.grad(), context.sizes(0))?);
            if dtype.is_float() {
                let terms = values.exp_from(&top)?;
                return terms.mul(&grad.div_or_zero(&terms.sum(&dims, true, None)?)?);
            }
            let terms = values.sub(&top.nan_to_num(None, Some(0.0), Some(0.0))?)?.exp()?;
            grad.mul_conj(&terms.div_or_zero(&terms.sum(&dims, true, None)?)?)
        })
    }
}
