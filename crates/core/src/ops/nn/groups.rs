//! Batch, group, instance and weight normalisation in one primitive, and its gradient.

use std::cell::Cell;

use smallvec::{SmallVec, smallvec};

use super::planes::Images;
use super::rows::Scores;
use crate::backend::{Grouping, Spatial};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Affine;
use crate::record::{Recording, input, is_recorded};
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};

/// Also the rule, whose inputs are the values, weight, bias and statistics.
#[derive(Clone, Copy)]
pub(super) struct Groups {
    grouping: Grouping,
    eps: f64,
    /// Whether the statistics are those of the values.
    is_training: bool,
    has_weight: bool,
}

/// What a caller wants of the primitive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Statistics,
    Output,
    ContiguousOutput,
    /// Then each group's mean and inverse deviation, which are differentiable too.
    OutputAndStatistics,
}

pub(super) struct Normalised {
    pub results: SmallVec<[Tensor; 3]>,
    /// Three `float64` rows with no history: each group's mean, inverse deviation and variance.
    pub statistics: Tensor,
}

/// A value for each channel or group, as the primitives read them.
fn vector(values: Option<&Tensor>, dtype: DType) -> Result<Option<Snapshot>> {
    let Some(values) = values.map(Tensor::snapshot).transpose()? else { return Ok(None) };
    if values.dtype() == dtype && values.is_contiguous() {
        return Ok(Some(values));
    }
    let copy = values.new_empty(values.sizes(), dtype)?;
    copy.assign(&values).map(|()| Some(copy))
}

impl Tensor {
    /// Normalises by the `given` mean and variance, or else by this tensor's own. All the shapes have been checked.
    ///
    /// Gives `None` if the operator is to be composed instead, as it is for a variance that is zero, vast or NaN.
    pub(super) fn normalised_by_groups(
        &self,
        grouping: Grouping,
        Affine { weight, bias }: Affine,
        given: Option<[&Tensor; 2]>,
        eps: f64,
        wanted: Wanted,
    ) -> Result<Option<Normalised>> {
        let op = Spatial::Normalise { grouping, eps, is_extreme: Cell::new(false) };
        let is_learnt = given.is_some_and(|given| is_recorded(&given.map(Into::into)));
        if is_learnt || (wanted == Wanted::Statistics && is_recorded(&[self.into()])) || !op.takes(self)? {
            return Ok(None);
        }
        let images =
            Images::like(self, self.ndim().saturating_sub(2)).contiguous_if(wanted == Wanted::ContiguousOutput);
        let planes = self.planes(images.rank)?;
        let (dtype, [batch, channels]) = (planes.dtype().computed(), [planes.sizes[0], planes.sizes[1]]);
        let groups = match grouping {
            Grouping::Batch | Grouping::Lengths => channels,
            Grouping::Channels(group) => batch * channels / group,
        };
        let statistics = planes.new_empty(&[3, groups], DType::F64)?;
        let out = (wanted != Wanted::Statistics).then(|| images.allocate(planes.dtype(), &planes)).transpose()?;
        let [mean, variance] = given.map_or([None; 2], |given| given.map(Some));
        let vectors = [vector(weight, dtype)?, vector(bias, dtype)?, vector(mean, dtype)?, vector(variance, dtype)?];
        let [a, b, c, d] = vectors.each_ref().map(Option::as_ref);
        op.run(&[Some(&statistics), out.as_ref().map(|(_, planes)| planes)], &[Some(&planes), a, b, c, d])?;
        if matches!(&op, Spatial::Normalise { is_extreme, .. } if is_extreme.get()) {
            return Ok(None);
        }
        let mut results: SmallVec<_> = out.map(|(out, _)| out).into_iter().collect();
        let statistics = Tensor::from_snapshot(statistics);
        if matches!(wanted, Wanted::Statistics | Wanted::OutputAndStatistics) {
            for row in 0..2 {
                results.push(statistics.select(0, row)?.to(self.options().with_dtype(dtype), None, true)?);
            }
        }
        let rule = Groups { grouping, eps, is_training: given.is_none(), has_weight: weight.is_some() };
        let [weight, bias] = [weight, bias].map(|parameter| parameter.map_or(1.into(), Into::into));
        let inputs = [self.into(), weight, bias, (&statistics).into()];
        if is_recorded(&inputs) {
            let name = match grouping {
                Grouping::Batch => "batch_norm",
                Grouping::Channels(_) => "group_norm",
                Grouping::Lengths => "weight_norm",
            };
            let reads = [input(0) | input(1) | input(3); 3];
            Recording::new(name, &inputs, &reads, None)?.finish(&results, Rule::Formula(Box::new(rule)))?;
        }
        Ok(Some(Normalised { results, statistics }))
    }
}

/// The operands of the gradient. The last two are the gradients of the mean and of the inverse deviation.
struct Backward<'a> {
    values: &'a Tensor,
    grad: &'a Tensor,
    weight: Option<&'a Tensor>,
    statistics: &'a Tensor,
    of_statistics: [Option<&'a Tensor>; 2],
}

impl Groups {
    /// The gradients of the values, weight and bias, of which those that are not `needed` may be missing.
    fn fused(self, operands: Backward, needed: &[bool]) -> Result<[Option<Tensor>; 3]> {
        let images = Images::like(operands.values, operands.values.ndim().saturating_sub(2));
        let (planes, grad) = (operands.values.planes(images.rank)?, operands.grad.planes(images.rank)?);
        let (dtype, has_sums) = (planes.dtype().computed(), needed[1] || needed[2]);
        let sets = if matches!(self.grouping, Grouping::Channels(_)) { planes.sizes[0] } else { 1 };
        let shape = [sets, if has_sums { planes.sizes[1] } else { 0 }];
        let new_sums = || planes.new_empty(&shape[usize::from(sets == 1)..], dtype);
        let (sums, out) =
            ([new_sums()?, new_sums()?], needed[0].then(|| images.allocate(planes.dtype(), &planes)).transpose()?);
        let ([of_mean, of_invstd], statistics) = (operands.of_statistics, operands.statistics.snapshot()?);
        let vectors = [vector(operands.weight, dtype)?, vector(of_mean, dtype)?, vector(of_invstd, dtype)?];
        let [a, b, c] = vectors.each_ref().map(Option::as_ref);
        Spatial::NormaliseBackward { grouping: self.grouping, is_training: self.is_training }.run(
            &[Some(&sums[0]), Some(&sums[1]), out.as_ref().map(|(_, planes)| planes)],
            &[Some(&planes), Some(&grad), Some(&statistics), a, b, c],
        )?;
        let [of_weight, of_bias] = sums.map(Tensor::from_snapshot);
        let total = |at: usize, sums: Tensor| {
            needed[at].then(|| if sets == 1 { Ok(sums) } else { sums.sum(&[0], false, None) }).transpose()
        };
        Ok([out.map(|(out, _)| out), total(1, of_weight)?, total(2, of_bias)?])
    }

    /// The same in tensor operators, on images with their channels split into groups.
    fn differentiable(self, operands: Backward) -> Result<[Option<Tensor>; 3]> {
        let sizes = operands.values.sizes();
        let (sets, group, dims): (_, _, &[i64]) = match self.grouping {
            Grouping::Batch | Grouping::Lengths => (1, 1, &[0, 2, 3]),
            Grouping::Channels(group) => (sizes[0], group, &[2, 3]),
        };
        let shape = [sizes[0], sizes[1] / group, group, sizes[2..].iter().product()];
        let (values, grad) = (operands.values.upcast()?.reshaped(&shape)?, operands.grad.upcast()?.reshaped(&shape)?);
        let for_groups = |each: &Tensor| each.reshaped(&[sets, shape[1], 1, 1]);
        let saved = [0, 1].map(|row| for_groups(&operands.statistics.select(0, row)?));
        let pulled =
            operands.weight.map_or(Ok(grad.clone()), |weight| grad.mul(&weight.reshaped(&[shape[1], group, 1])?))?;
        let (scores, of_values) = if matches!(self.grouping, Grouping::Lengths) {
            let lengths = values.vector_norm(2.0, dims, true, None)?;
            let scores = values.div(&lengths)?;
            let along = scores.mul(&pulled.mul(&scores)?.sum(dims, true, None)?)?;
            (scores, pulled.sub(&along)?.div(&lengths)?)
        } else if self.is_training {
            let scores = Scores::new(&values, saved, dims, self.eps, true)?;
            let (mut of_values, population) = (scores.pull_back(&pulled)?, values.numel() / (sets * shape[1]));
            if let Some(of_mean) = operands.of_statistics[0] {
                of_values = of_values.add(&for_groups(of_mean)?.div(population)?)?;
            }
            if let Some(of_invstd) = operands.of_statistics[1] {
                let slope = for_groups(of_invstd)?.mul(&scores.invstd.square()?)?.div(population)?;
                of_values = of_values.sub(&scores.scores.mul(&slope)?)?;
            }
            (scores.scores, of_values)
        } else {
            let [mean, invstd] = saved.map(|each| each?.to_dtype(values.dtype()));
            let invstd = invstd?;
            (values.rescale(&mean?, &invstd, 0)?, pulled.mul(&invstd)?)
        };
        let total = |terms: &Tensor| terms.sum(&[0, 3], false, None).map(Some);
        Ok([Some(of_values), total(&grad.mul(&scores)?)?, total(&grad)?])
    }
}

impl Formula for Groups {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let (values, statistics, needed) = (context.input(0)?, context.input(3)?, context.needed());
        let (weight, grad_of) =
            (self.has_weight.then(|| context.input(1)).transpose()?, |at: usize| context.grads().get(at)?.as_ref());
        let grad =
            grad_of(0).map_or_else(|| values.new_zeros(&[])?.broadcast_to(&values.sizes()), |grad| Ok(grad.clone()))?;
        let (weight, of_statistics) = (weight.as_ref(), [grad_of(1), grad_of(2)]);
        let operands = Backward { values: &values, grad: &grad, weight, statistics: &statistics, of_statistics };
        let gradients =
            if context.differentiable { self.differentiable(operands)? } else { self.fused(operands, needed)? };
        let shaped = |at: usize| match gradients[at].as_ref().filter(|_| needed[at]) {
            Some(grad) if *grad.sizes() != *context.sizes(at) => grad.reshaped(context.sizes(at)).map(Some),
            grad => Ok(grad.cloned()),
        };
        Ok(smallvec![shaped(0)?, shaped(1)?, shaped(2)?, None])
    }
}
