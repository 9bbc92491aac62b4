//! From the losses of single elements or samples to the result.

use std::slice;
use std::str::FromStr;

use smallvec::SmallVec;

use crate::backend::{Call, Loss, Primitive, Reduction, RowLoss, Source, submit, supports};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::geometry::{MemoryFormat, broadcast_shapes};
use crate::ops::nn::fused::record_fused;
use crate::ops::pointwise::Pointwise;
use crate::ops::result_type;
use crate::record::{Out, is_recorded, record};
use crate::strided::Snapshot;
use crate::tensor::graph::Context;
use crate::tensor::{Operand, Tensor};

impl FromStr for Reduction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Reduction> {
        match name {
            "none" => Ok(Reduction::None),
            "mean" => Ok(Reduction::Mean),
            "sum" => Ok(Reduction::Sum),
            _ => bail!(Value, "expected reduction to be \"none\", \"mean\" or \"sum\", got {name:?}"),
        }
    }
}

/// ATen's numbering.
impl TryFrom<i64> for Reduction {
    type Error = Error;

    fn try_from(code: i64) -> Result<Reduction> {
        match code {
            0 => Ok(Reduction::None),
            1 => Ok(Reduction::Mean),
            2 => Ok(Reduction::Sum),
            _ => bail!(Value, "expected reduction to be 0 (none), 1 (mean) or 2 (sum), got {code}"),
        }
    }
}

/// A formula's values in the dtype of kernels, so that what follows does not round half precision again.
pub(super) fn unrounded(each: &'static Pointwise, inputs: &[Operand]) -> Result<Tensor> {
    let dtype = result_type(inputs)?.or_float();
    let widest = (0..inputs.len()).find(|&at| inputs[at].tensor().is_some_and(|tensor| tensor.ndim() > 0)).unwrap_or(0);
    let Some(wide) = inputs[widest].tensor().filter(|_| dtype != dtype.computed()) else {
        return each.apply(inputs, Out::New);
    };
    let (wide, mut inputs) = (wide.to_dtype(dtype.computed())?, SmallVec::<[Operand; 4]>::from_slice(inputs));
    inputs[widest] = (&wide).into();
    each.apply(&inputs, Out::New)
}

impl Reduction {
    pub fn apply(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Reduction::None => Ok(losses),
            Reduction::Mean => losses.mean(&[], false, None),
            Reduction::Sum => losses.sum_all(),
        }
    }

    /// Reduces the losses that `each` finds from the operands, upcast, and rounds once.
    pub(super) fn of<const N: usize>(
        self,
        operands: [&Tensor; N],
        each: impl FnOnce(&[Tensor; N]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let dtype = result_type(&operands.map(Into::into))?.or_float();
        let wide = operands.iter().map(|operand| operand.to_dtype(dtype.computed())).collect::<Result<Vec<_>>>()?;
        self.apply(each(&wide.try_into().expect("there are N of them"))?)?.to_dtype(dtype.real())
    }

    /// Reduces a formula's values, and rounds once to `dtype`.
    pub(in crate::ops) fn of_each(self, each: &'static Pointwise, inputs: &[Operand], dtype: DType) -> Result<Tensor> {
        if self == Reduction::None {
            return each.apply(inputs, Out::New)?.to_dtype(dtype);
        }
        let compute = result_type(inputs)?.or_float().computed();
        let snapshots = inputs.iter().map(|input| input.tensor().map(Tensor::snapshot).transpose());
        let snapshots = snapshots.collect::<Result<SmallVec<[_; 4]>>>()?;
        let sizes = broadcast_shapes(snapshots.iter().flatten().map(|tensor| tensor.sizes()))?;
        let sources = inputs.iter().zip(&snapshots).map(|(input, tensor)| match *input {
            Operand::Number(number) => Source::Number(number),
            Operand::Tensor(_) => tensor.as_ref().into(),
        });
        let divisor = if self == Reduction::Mean { sizes.iter().map(|&size| size as f64).product() } else { 1.0 };
        let (op, sources) = (Loss::Total { map: &each.map, compute, divisor }, sources.collect::<SmallVec<[_; 4]>>());
        // Tensors on two devices are for the pointwise operator to take or refuse.
        if !compute.is_float() || !supports(&Call::new(Primitive::Loss(&op), &[], &sources)).unwrap_or(false) {
            return self.apply(unrounded(each, inputs)?)?.to_dtype(dtype);
        }
        let total = snapshots.iter().flatten().next().expect("a loss has a tensor").new_empty(&[], dtype)?;
        submit(Call::new(Primitive::Loss(&op), &[&total], &sources))?;
        record(each.map.name, inputs, each.reads, Tensor::from_snapshot(total), move |context, which| {
            // Every element has this gradient. With no dimensions, it does not widen the formula's result.
            let grads = [Some(context.grad().to_dtype(compute)?.scaled(divisor.recip().into())?)];
            let found = (each.gradient)(&Context { grads: &grads, ..*context }, which)?;
            if found.sizes() == sizes { Ok(found) } else { found.broadcast_to(&sizes) }
        })
    }
}

fn laid_out_like(given: &Snapshot) -> Result<Snapshot> {
    Snapshot::allocate(given.packed_as(MemoryFormat::Preserve)?, given.dtype(), given.device())
}

/// The operands of a [`RowLoss`].
#[derive(Clone, Copy)]
pub(in crate::ops::nn) struct Rows<'a> {
    pub scores: &'a Tensor,
    pub partner: Option<&'a Tensor>,
    pub targets: Option<&'a Tensor>,
    pub weights: Option<&'a Tensor>,
}

impl<'a> Rows<'a> {
    /// The losses, which have this `shape` unless they are reduced. `composite` is for where there is no kernel.
    pub fn loss(
        self,
        name: &'static str,
        (loss, reduction): (RowLoss, Reduction),
        shape: &[usize],
        composite: impl Fn(Rows) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let (given, op) = ([Some(self.scores), self.partner, self.targets, self.weights], Loss::Rows(loss, reduction));
        let mut operands = given.map(|operand| operand.map_or(0.into(), Operand::from));
        let is_together = given.iter().flatten().all(|operand| operand.device() == self.scores.device());
        if !is_together || is_recorded(&operands[2..]) || !self.scores.suits(Primitive::Loss(&op))? {
            return composite(self);
        }
        let (reads, dtype) = (self.snapshots(loss)?, self.scores.dtype());
        let scores = reads[0].as_ref().expect("there are scores");
        let out = scores.new_empty(if reduction == Reduction::None { shape } else { &[] }, dtype)?;
        // As with PyTorch's `cross_entropy`, the scores may be overwritten before the backward pass.
        let copies =
            matches!(loss, RowLoss::CrossEntropy { .. } | RowLoss::SoftCrossEntropy { .. }) && is_recorded(&operands);
        let copy = copies.then(|| laid_out_like(scores)).transpose()?;
        let keeps = matches!(loss, RowLoss::CrossEntropy { .. }) && is_recorded(&operands);
        let statistics = keeps.then(|| scores.new_empty(&[shape, &[2]].concat(), dtype.computed())).transpose()?;
        let writes: SmallVec<[_; 3]> = [&out].into_iter().chain(&copy).chain(&statistics).collect();
        submit(Call::new(Primitive::Loss(&op), &writes, &reads.each_ref().map(|read| read.as_ref().into())))?;
        drop(writes);

        let (out, statistics) = (Tensor::from_snapshot(out), statistics.map(Tensor::from_snapshot));
        let copy = copy.map(|copy| self.scores.record_copy(Tensor::from_snapshot(copy))).transpose()?;
        operands[0] = copy.as_ref().map_or(operands[0], Into::into);
        let saved: SmallVec<[_; 5]> = operands.into_iter().chain(statistics.as_ref().map(Operand::from)).collect();
        let is_given = given.map(|operand| operand.is_some());
        let backward = move |saved: &[Tensor], context: &Context| {
            let [scores, partner, targets, weights] = Rows::of(saved, is_given).snapshots(loss)?;
            let varying = [&scores, &partner].into_iter().flatten().take(1 + usize::from(context.needed()[1]));
            let gradients = varying.map(laid_out_like).collect::<Result<SmallVec<[_; 2]>>>()?;
            let statistics = saved.get(4).map(|statistics| statistics.packed_in(dtype.computed())).transpose()?;
            let reads = [scores, partner, targets, weights, statistics, Some(context.grad().packed_in(dtype)?)];
            let (op, writes) = (Loss::RowsBackward(loss, reduction), gradients.iter().collect::<SmallVec<[_; 2]>>());
            submit(Call::new(Primitive::Loss(&op), &writes, &reads.each_ref().map(|read| read.as_ref().into())))?;
            drop(writes);
            Ok(gradients.into_iter().map(|gradient| Some(Tensor::from_snapshot(gradient))).collect())
        };
        let composite = move |saved: &[Tensor]| Ok(vec![composite(Rows::of(saved, is_given))?]);
        record_fused(name, &saved, slice::from_ref(&out), backward, composite)?;
        Ok(out)
    }

    fn of(saved: &'a [Tensor], is_given: [bool; 4]) -> Rows<'a> {
        let [partner, targets, weights] = [1, 2, 3].map(|at| is_given[at].then(|| &saved[at]));
        Rows { scores: &saved[0], partner, targets, weights }
    }

    fn snapshots(self, loss: RowLoss) -> Result<[Option<Snapshot>; 4]> {
        let (scores, of_targets) =
            (self.scores.snapshot()?, if let RowLoss::Cosine { .. } = loss { DType::F64 } else { DType::I64 });
        let weights = self.weights.map(|weights| weights.packed_in(scores.dtype().computed())).transpose()?;
        let targets = self.targets.map(|targets| targets.packed_in(of_targets)).transpose()?;
        Ok([Some(scores), self.partner.map(Tensor::snapshot).transpose()?, targets, weights])
    }

    pub fn targets(self) -> &'a Tensor {
        self.targets.or(self.partner).expect("the loss has targets")
    }
}
