//! Normalising the rows of a matrix in one primitive, and its gradient.

use std::slice;

use smallvec::smallvec;

use crate::backend::{Call, Primitive, SUMMED_ROWS, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::ops::Affine;
use crate::record::{Recording, input, is_recorded};
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};

/// Also the rule, whose inputs are the values, weight, bias and statistics.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub len: usize,
    pub eps: f64,
    /// Otherwise the mean counts as 0.
    pub is_centred: bool,
    pub has_weight: bool,
}

/// A GPU widens narrow parameters as it reads them, since a copy would cost a launch.
fn parameter_dtype<'a>(values: &Tensor, parameters: impl IntoIterator<Item = &'a Tensor>) -> DType {
    let (dtype, is_on_gpu) = (values.dtype(), matches!(values.device(), crate::Device::Cuda(_)));
    if is_on_gpu && parameters.into_iter().all(|own| own.dtype() == dtype) { dtype } else { dtype.computed() }
}

impl Rows {
    /// The rows in `dtype`, which are contiguous unless they are only read and the kernel `may_gather` them.
    fn matrix(self, tensor: &Tensor, dtype: DType, may_gather: bool) -> Result<Snapshot> {
        let rows = tensor.snapshot()?;
        let fits = rows.numel() > 0 && rows.numel().is_multiple_of(self.len);
        ensure!(fits, Runtime, "expected rows of {} elements, got shape {}", self.len, rows.shape());
        let sizes = [rows.numel() / self.len, self.len];
        let is_usable = |layout: &Geometry| {
            let is_by_rows = sizes[0] == 1 || layout.strides[1] <= layout.strides[0].max(1);
            rows.dtype() == dtype && (layout.is_contiguous() || may_gather && is_by_rows)
        };
        if let Some(layout) = rows.reshaped(&sizes).filter(is_usable) {
            return Snapshot::new(rows.buffer().clone(), layout, dtype);
        }
        let copy = rows.new_empty(rows.sizes(), dtype)?;
        copy.assign(&rows)?;
        Snapshot::new(copy.buffer().clone(), Geometry::contiguous(&sizes)?, dtype)
    }

    fn primitive(self) -> Primitive<'static> {
        Primitive::RowNorm { eps: self.eps, is_centred: self.is_centred }
    }

    pub fn is_supported(self, values: &Tensor) -> Result<bool> {
        supports(&Call::new(self.primitive(), &[], &[(&values.raw_snapshot()?.0).into()]))
    }

    /// The result, and each row's `float64` mean and inverse deviation. `values` is supported.
    pub fn normalise(self, values: &Tensor, affine: Affine) -> Result<[Tensor; 2]> {
        let (dtype, out) = (values.dtype(), Tensor::empty(&values.sizes(), values.options())?);
        let of_parameters = parameter_dtype(values, [affine.weight, affine.bias].into_iter().flatten());
        let [weight, bias] =
            [affine.weight, affine.bias].map(|x| x.map(|x| self.matrix(x, of_parameters, false)).transpose());
        let (rows, weight) = (self.matrix(values, dtype, true)?, weight?);
        let statistics = rows.new_empty(&[rows.sizes[0], 2], DType::F64)?;
        let (matrix, bias) = (self.matrix(&out, dtype, false)?, bias?);
        submit(Call::new(
            self.primitive(),
            &[&matrix, &statistics],
            &[(&rows).into(), weight.as_ref().into(), bias.as_ref().into()],
        ))?;
        let (statistics, [weight, bias]) =
            (Tensor::from_snapshot(statistics), [affine.weight, affine.bias].map(|x| x.map_or(1.into(), Into::into)));
        let inputs = [values.into(), weight, bias, (&statistics).into()];
        if is_recorded(&inputs) {
            let reads = [input(0) | input(1) | input(3); 3];
            Recording::new("layer_norm", &inputs, &reads, None)?
                .finish(slice::from_ref(&out), Rule::Formula(Box::new(self)))?;
        }
        Ok([out, statistics])
    }

    /// The gradient of the values, and terms whose columns add up to those of the parameters, in tensor operators.
    fn differentiable(
        self,
        grad: &Tensor,
        values: &Tensor,
        weight: &Tensor,
        statistics: &Tensor,
    ) -> Result<[Tensor; 3]> {
        let shape = [values.numel() / self.len, self.len];
        let saved = [0, 1].map(|column| statistics.narrow(1, column, 1));
        let scores = Scores::new(&values.reshaped(&shape)?, saved, &[1], self.eps, self.is_centred)?;
        let grad = grad.reshaped(&shape)?;
        let pulled = if self.has_weight { grad.mul(&weight.flat()?)? } else { grad.clone() };
        Ok([scores.pull_back(&pulled)?, grad.mul(&scores.scores)?, grad])
    }
}

/// Standard scores over some dimensions, found again in tensor operators for a higher derivative.
pub(super) struct Scores<'a> {
    pub scores: Tensor,
    pub invstd: Tensor,
    dims: &'a [i64],
    is_centred: bool,
}

impl<'a> Scores<'a> {
    /// Measured by the `saved` mean and inverse deviation, which are constants, no square leaves the range.
    pub fn new(
        values: &Tensor,
        saved: [Result<Tensor>; 2],
        dims: &'a [i64],
        eps: f64,
        is_centred: bool,
    ) -> Result<Self> {
        let [origin, unit] = saved.map(|each| each?.to_dtype(values.dtype()));
        let (unit, mean) = (unit?, |x: &Tensor| x.mean(dims, true, None));
        let deviations = values.rescale(&origin?, &unit, 0)?;
        let deviations = if is_centred { deviations.sub(&mean(&deviations)?)? } else { deviations };
        let slack = unit.mul(eps.abs().sqrt())?.square()?.mul(eps.signum())?;
        let scale = mean(&deviations.square()?)?.add(&slack)?.rsqrt()?;
        Ok(Scores { scores: deviations.mul(&scale)?, invstd: scale.mul(&unit)?, dims, is_centred })
    }

    /// The gradient of the values, from that of the scores.
    pub fn pull_back(&self, grad: &Tensor) -> Result<Tensor> {
        let mean = |x: &Tensor| x.mean(self.dims, true, None);
        let along_scores = self.scores.mul(&mean(&grad.mul(&self.scores)?)?)?;
        if self.is_centred { grad.sub(&mean(grad)?)? } else { grad.clone() }.sub(&along_scores)?.mul(&self.invstd)
    }
}

impl Formula for Rows {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let (values, weight, needed) = (context.input(0)?, context.input(1)?, context.needed());
        let gradients = if context.differentiable {
            self.differentiable(&context.grad().upcast()?, &values.upcast()?, &weight, &context.input(3)?)?
        } else {
            let (dtype, wide, has_sums) = (values.dtype(), values.dtype().computed(), needed[1] || needed[2]);
            let (rows, weight) = (
                self.matrix(&values, dtype, true)?,
                self.has_weight
                    .then(|| self.matrix(&weight, parameter_dtype(&values, [&weight]), false))
                    .transpose()?,
            );
            let sums =
                || rows.new_empty(&[usize::from(has_sums) * rows.sizes[0].div_ceil(SUMMED_ROWS), self.len], wide);
            let (results, statistics) =
                ([rows.new_empty(rows.sizes(), dtype)?, sums()?, sums()?], context.input(3)?.snapshot()?);
            let (grad, op) =
                (self.matrix(context.grad(), dtype, true)?, Primitive::RowNormBackward { is_centred: self.is_centred });
            let reads = [(&grad).into(), (&rows).into(), (&statistics).into(), weight.as_ref().into()];
            submit(Call::new(op, &results.each_ref()[..if has_sums { 3 } else { 1 }], &reads))?;
            results.map(Tensor::from_snapshot)
        };
        let finish = |at: usize| {
            let whole = || if at == 0 { Ok(gradients[0].clone()) } else { gradients[at].sum(&[0], false, None) };
            needed[at].then(|| whole()?.reshaped(context.sizes(at))).transpose()
        };
        Ok(smallvec![finish(0)?, finish(1)?, finish(2)?, None])
    }
}
