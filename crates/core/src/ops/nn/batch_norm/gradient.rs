//! The gradient of batch normalisation: two sums for each channel, then a pointwise step.

use std::slice;

use smallvec::smallvec;

use super::{Channels, Running, Statistics};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::record::{Recording, input, is_recorded, unrecorded};
use crate::tensor::Tensor;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};

/// A batch, the statistics that it was normalised by, and the gradient of the output.
struct Backward<'a> {
    channels: &'a Channels,
    grad: &'a Tensor,
    values: &'a Tensor,
    statistics: Statistics,
}

impl<'a> Backward<'a> {
    fn new(channels: &'a Channels, grad: &'a Tensor, values: &'a Tensor, statistics: Statistics) -> Result<Self> {
        grad.check_is_gradient_of(&values.sizes(), values.dtype())?;
        Ok(Backward { channels, grad, values, statistics })
    }

    /// Each channel's sums of `grad` and of `grad * (values - mean)`.
    fn sums(&self) -> Result<[Tensor; 2]> {
        let [centre, loss] = self.statistics.mean.rounded_with_loss(self.values.dtype().computed())?;
        let plain = self.channels.sum(self.grad)?;
        let centred = self.channels.sum(&self.values.rescale(&centre, self.grad, 0)?)?.addcmul(&loss, &plain, -1)?;
        Ok([plain, centred])
    }

    fn scale(&self, weight: &Tensor) -> Result<Tensor> {
        self.statistics.invstd.mul(weight)?.to_dtype(self.values.dtype().computed())
    }

    /// The gradient of the values, if the statistics and `sums` were taken over `count` elements that include them.
    fn through_statistics(&self, weight: &Tensor, [plain, centred]: &[Tensor; 2], count: f64) -> Result<Tensor> {
        let Statistics { mean, invstd } = &self.statistics;
        let slope = centred.mul(invstd)?.mul(invstd)?.div(count)?;
        let absorbed = self.values.rescaled_about(mean, &slope, &plain.div(count)?)?;
        self.grad.rescale(&absorbed, &self.scale(weight)?, 0)?.to_dtype(self.values.dtype())
    }

    /// Those of the gradients of the values, the weight and the bias that are `wanted`. The last two are wide.
    fn gradients(&self, weight: &Tensor, training: bool, wanted: [bool; 3]) -> Result<[Option<Tensor>; 3]> {
        let sums = self.sums()?;
        let of_values = || match training {
            true => self.through_statistics(weight, &sums, self.channels.population(self.values)),
            false => self.grad.mul(&self.scale(weight)?)?.to_dtype(self.values.dtype()),
        };
        let [plain, centred] = &sums;
        let of_weight = || centred.mul(&self.statistics.invstd);
        let (of_values, of_weight) = (wanted[0].then(of_values).transpose()?, wanted[1].then(of_weight).transpose()?);
        Ok([of_values, of_weight, wanted[2].then(|| plain.clone())])
    }
}

/// The rule of a batch normalised by its own statistics. Its inputs are the batch, weight, bias, mean and invstd.
struct Training {
    eps: f64,
}

impl Formula for Training {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let values = context.input(0)?;
        let channels = Channels::of(&values)?;
        // The saved statistics are constants, but a higher derivative has to follow them back to the batch.
        let statistics = match context.differentiable {
            true => channels.statistics(&values, &channels.moments(&values)?, self.eps)?,
            false => Statistics { mean: context.input(3)?, invstd: context.input(4)? },
        };
        let backward = Backward::new(&channels, context.grad(), &values, statistics)?;
        let wanted = std::array::from_fn(|input| context.needed()[input]);
        let [of_values, of_weight, of_bias] = backward.gradients(&context.input(1)?, true, wanted)?;
        Ok(smallvec![of_values, of_weight, of_bias, None, None])
    }
}

/// Normalises `values` by their own `statistics` as one node, whose rule makes half the passes of its parts' rules.
pub(super) fn normalise_batch(
    values: &Tensor,
    statistics: &Statistics,
    affine: &[Tensor; 2],
    eps: f64,
) -> Result<Tensor> {
    let output = unrecorded(|| statistics.normalise(values, affine))?;
    let (mean, invstd) = (statistics.mean.detach(), statistics.invstd.detach());
    let inputs = [values, &affine[0], &affine[1], &mean, &invstd].map(Into::into);
    if is_recorded(&inputs) {
        let reads = [input(0) | input(1) | input(3) | input(4); 3];
        let rule = Rule::Formula(Box::new(Training { eps }));
        Recording::new("batch_norm", &inputs, &reads, None)?.finish(slice::from_ref(&output), rule)?;
    }
    Ok(output)
}

impl Tensor {
    /// From this gradient of the output, those of the input, weight and bias that are `wanted`.
    ///
    /// Training is shown by the `saved` mean and inverse standard deviation; without them the running ones count.
    pub fn batch_norm_backward(
        &self,
        values: &Tensor,
        weight: Option<&Tensor>,
        running: Running,
        saved: Option<[&Tensor; 2]>,
        eps: f64,
        wanted: [bool; 3],
    ) -> Result<[Option<Tensor>; 3]> {
        let channels = Channels::of(values)?;
        let statistics = match saved {
            Some([mean, invstd]) => Statistics::given(&channels, mean, invstd)?,
            None => running.statistics(&channels, eps)?,
        };
        let backward = Backward::new(&channels, self, values, statistics)?;
        let [of_values, of_weight, of_bias] =
            backward.gradients(&channels.widen_or("weight", weight, 1.0)?, saved.is_some(), wanted)?;
        let dtype = weight.map_or(values.dtype().computed(), Tensor::dtype);
        let narrow = |wide: Option<Tensor>| wide.map(|wide| channels.narrow(&wide)?.to_dtype(dtype)).transpose();
        Ok([of_values, narrow(of_weight)?, narrow(of_bias)?])
    }

    /// Each channel's sums of this gradient and of its products with `values - mean`, then the gradients of the weight
    /// and the bias. The first of `wanted` stands for both sums.
    pub fn batch_norm_backward_reduce(
        &self,
        values: &Tensor,
        [mean, invstd]: [&Tensor; 2],
        weight: Option<&Tensor>,
        wanted: [bool; 3],
    ) -> Result<[Option<Tensor>; 4]> {
        let channels = Channels::of(values)?;
        channels.widen_or("weight", weight, 1.0)?;
        let backward = Backward::new(&channels, self, values, Statistics::given(&channels, mean, invstd)?)?;
        let [plain, centred] = backward.sums()?;
        let (own, learnt) = (values.dtype().computed(), weight.map_or(values.dtype().computed(), Tensor::dtype));
        let narrow = |wanted: bool, wide, dtype| wanted.then(|| channels.narrow(wide)?.to_dtype(dtype)).transpose();
        let of_weight = centred.mul(&backward.statistics.invstd)?;
        Ok([
            narrow(wanted[0], &plain, own)?,
            narrow(wanted[0], &centred, own)?,
            narrow(wanted[1], &of_weight, learnt)?,
            narrow(wanted[2], &plain, learnt)?,
        ])
    }

    /// The gradient of `values`, from the sums of `batch_norm_backward_reduce` over replicas of `counts` elements.
    pub fn batch_norm_backward_elemt(
        &self,
        values: &Tensor,
        [mean, invstd]: [&Tensor; 2],
        weight: Option<&Tensor>,
        [plain, centred]: [&Tensor; 2],
        counts: &Tensor,
    ) -> Result<Tensor> {
        let channels = Channels::of(values)?;
        let backward = Backward::new(&channels, self, values, Statistics::given(&channels, mean, invstd)?)?;
        ensure!(counts.dtype().is_integer(), Runtime, "expected integer counts, got {}", counts.dtype());
        require!(counts.ge(0)?, Runtime, "expected counts of at least 0, got a negative one");
        let count = counts.sum(&[], false, Some(DType::F64))?.item_for(self)?.map_or(1.0, f64::from_scalar);
        let sums = [channels.widen("sum_dy", plain)?, channels.widen("sum_dy_xmu", centred)?];
        backward.through_statistics(&channels.widen_or("weight", weight, 1.0)?, &sums, count)
    }
}
