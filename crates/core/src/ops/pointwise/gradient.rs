//! What the gradients of pointwise operators share.

use smallvec::{SmallVec, smallvec};

use super::math::divide;
use super::{MAX_INPUTS, Pointwise, Promote};
use crate::backend::Map;
use crate::backend::{Merging, queue};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::{Kernel, kernels};
use crate::record::{OUTPUT, Out, Reads, is_recorded, record_rule};
use crate::storage::Device;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};
use crate::tensor::saved::Saved;
use crate::tensor::{Operand, Tensor};

/// Fewer elements do not repay compiling a kernel.
const FUSED_ON_GPUS: usize = 1 << 15;

pointwise! {
    MUL_CONJ(x, y): Common, 1 [Complex => x * y.conj()] "x * conj(y)" [|g, y| g.mul(&y), |g, x| x.mul_conj(g)];
    DIV_CONJ(x, y): Common, 4 [Complex in blocks => divide(x, y.conj())] "x / conj(y)"
        [|g, y| g.div(&y), |g, y, out| out.div_conj(&y)?.mul_conj(g)?.neg()];
}

struct Elementwise(fn(&Context, usize) -> Result<Tensor>);

impl Formula for Elementwise {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let grad = context.grad();
        if !matches!(grad.device(), Device::Cuda(_)) || grad.numel() < FUSED_ON_GPUS {
            return context.each_needed(&self.0);
        }
        // A GPU has no kernel for a whole rule, but a queue makes one of its steps.
        let (gradients, flushed) = queue::merged_scope(true, Merging::Large, || context.each_needed(&self.0));
        gradients.and_then(|gradients| flushed.map(|()| gradients))
    }

    /// A real derivative is a diagonal matrix, which is its own transpose.
    fn tangents(&self, context: &Context, given: &[Option<Tensor>]) -> Option<Result<Gradients>> {
        let like = context.grad();
        let add_term = |total: Option<Tensor>, (input, tangent): (usize, &Option<Tensor>)| {
            let Some(tangent) = tangent else { return Ok(total) };
            let grads = &[Some(tangent.to(like.options(), None, false)?.expanded_like(like)?)];
            let term = self.0(&Context { grads, ..*context }, input)?;
            total.map_or(Ok(term.clone()), |total| total.add(&term)).map(Some)
        };
        let is_real = given.iter().flatten().chain([like]).all(|tensor| tensor.dtype().is_float());
        is_real.then(|| Ok(smallvec![given.iter().enumerate().try_fold(None, add_term)?]))
    }
}

impl Pointwise {
    pub(super) fn rule(&self) -> Rule {
        Rule::Formula(Box::new(Elementwise(self.gradient)))
    }

    #[inline]
    pub(super) fn record(&self, inputs: &[Operand], result: Tensor) -> Result<Tensor> {
        record_rule(self.map.name, inputs, self.reads, result, || self.rule())
    }

    /// A whole gradient as one formula. It is never recorded, and never runs on a GPU.
    pub(crate) const fn gradient_step(cost: usize, cpu: fn(DType) -> Option<Kernel>) -> Pointwise {
        Pointwise {
            promote: Promote::Common,
            map: Map { name: "gradient", cost, cpu, cuda: "" },
            reads: &[],
            gradient: |_, _| unreachable!("a fused gradient is not recorded"),
        }
    }

    /// Applies a gradient step to the gradient and the saved values that it `reads`, if it can stand for the steps
    /// that it fuses. `promote` is the rule of the operator that it is the gradient of.
    pub(crate) fn fused_gradient(
        &'static self,
        context: &Context,
        reads: &[Reads],
        promote: Promote,
    ) -> Result<Option<Tensor>> {
        let (grad, dtype) = (context.grad(), context.grad().dtype());
        if !dtype.is_float() || !matches!(grad.device(), Device::Cpu | Device::Meta) {
            return Ok(None);
        }
        let mut tensors = [const { None }; MAX_INPUTS];
        let mut operands: SmallVec<[Operand; MAX_INPUTS]> = SmallVec::new();
        operands.push(grad.into());
        for (&read, slot) in reads.iter().zip(&mut tensors) {
            let index = if read == OUTPUT { context.node.inputs.len() } else { read.trailing_zeros() as usize };
            let (operand, agrees) = match context.saved[index] {
                Saved::Number(number) => {
                    // A comparison with a bound would round it to half precision first.
                    let is_rounded = dtype != dtype.computed() && !number.cast(dtype).equals(number.real());
                    (number.into(), !(promote == Promote::Exact && is_rounded))
                }
                _ => {
                    let tensor: &Tensor = slot.insert(context.input(index)?);
                    (tensor.into(), tensor.dtype() == dtype)
                }
            };
            if !agrees {
                return Ok(None);
            }
            operands.push(operand);
        }
        (!is_recorded(&operands)).then(|| self.apply(&operands, Out::New)).transpose()
    }
}

impl Tensor {
    pub(crate) fn expanded_like(self, model: &Tensor) -> Result<Tensor> {
        let sizes = model.sizes();
        if self.sizes() == sizes { Ok(self) } else { self.broadcast_to(&sizes) }
    }

    /// Whether taking the conjugate of this tensor would cost a pass over it.
    fn is_plain_complex(&self) -> bool {
        self.dtype().is_complex() && !self.is_conj()
    }

    /// This gradient times the conjugate of a derivative.
    pub(crate) fn mul_conj(&self, derivative: &Tensor) -> Result<Tensor> {
        match derivative.is_plain_complex() {
            true => MUL_CONJ.apply(&[self.into(), derivative.into()], Out::New),
            false => self.mul(&derivative.conj()?),
        }
    }

    /// This gradient over the conjugate of a derivative's reciprocal.
    pub(crate) fn div_conj(&self, reciprocal: &Tensor) -> Result<Tensor> {
        match reciprocal.is_plain_complex() {
            true => DIV_CONJ.apply(&[self.into(), reciprocal.into()], Out::New),
            false => self.div(&reciprocal.conj()?),
        }
    }
}
