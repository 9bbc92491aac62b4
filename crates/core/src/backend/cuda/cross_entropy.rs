//! The cross-entropy of scores against classes, and its gradient.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, address_or_null, blocks, check, depth, layout, packet_width, step, stored};
use super::map::map;
use super::reduce::reduce;
use super::teams::Teams;
use crate::backend::{Call, Loss, Reduction, RowLoss, Source};
use crate::dtype::DType;
use crate::error::{BadIndex, Result};
use crate::geometry::Geometry;
use crate::strided::{LoopNest, Snapshot};

pub fn supports(op: &Loss, scores: &Snapshot) -> bool {
    let is_plain = matches!(op, Loss::Rows(RowLoss::CrossEntropy { smoothing: 0.0, .. }, _));
    is_plain && scores.numel() > 0 && scores.dtype().is_float() && !scores.dtype().is_float8()
}

/// The fields that both passes begin with.
struct Samples {
    kernel: Kernel,
    blocks: usize,
    count: usize,
    arguments: Arguments,
    targets: Arguments,
}

impl Samples {
    /// `other` has the shape of the scores. `merged` is the loss, or its gradient.
    fn new(
        gpu: &Gpu,
        (template, ignored, reduction): (&'static str, i64, Reduction),
        call: &Call,
        [other, statistics]: [Option<&Snapshot>; 2],
        merged: &Snapshot,
    ) -> Result<Samples> {
        let (scores, labels, weights) = (call.read(0), call.read(2), call.optional(3));
        check(scores.ndim() > 0 && scores.numel() > 0)?;
        let (dim, dtype, mut sizes) = (usize::from(scores.ndim() > 1), scores.dtype(), scores.sizes.clone());
        let classes = std::mem::replace(&mut sizes[dim], 1);
        let (count, operands) = (scores.numel() / classes, [scores, other.unwrap_or(scores)]);
        let is_packed = |x: &Snapshot, len: usize, dtype| x.numel() == len && x.dtype() == dtype && x.is_contiguous();
        check(
            (operands[1].sizes(), operands[1].dtype()) == (scores.sizes(), dtype)
                && is_packed(labels, count, DType::I64)
                && is_packed(merged, if reduction == Reduction::None { count } else { 1 }, dtype)
                && weights.is_none_or(|weights| is_packed(weights, classes, dtype.computed()))
                && statistics.is_none_or(|statistics| is_packed(statistics, 2 * count, dtype.computed())),
        )?;
        let lanes =
            LoopNest::new(&sizes, &[layout(operands[0]), layout(operands[1]), (&Geometry::contiguous(&sizes)?, 1)]);
        let (width, depth) = (packet_width(&operands, dim), depth(lanes.axes.len())?);
        let teams = Teams::new(gpu, &lanes, classes / width, step(scores, dim));
        let (mut arguments, mut targets) = (Arguments::default(), Arguments::default());
        targets.words([address(gpu, labels)?, address_or_null(gpu, weights)?, classes as u64, ignored as u64]);
        arguments.words([address(gpu, scores)?, address_or_null(gpu, other)?]);
        arguments.strides(operands.map(|operand| step(operand, dim) * width as isize)).sizes(teams.fields());
        arguments.sizes([classes / width]).loops(&lanes, depth, 0..3).append(&targets);
        arguments.words([address_or_null(gpu, statistics)?]);
        let kernel = Kernel::new("cross_entropy.cuh", template).numbers([width, depth]).types([stored(dtype)]);
        Ok(Samples { kernel, blocks: teams.blocks(1), count, arguments, targets })
    }

    fn launch(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: the shapes have been checked, and the kernels follow only labels that are classes.
        Ok(unsafe { gpu.launch(&self.kernel, self.blocks, &self.arguments) }?)
    }
}

fn sum(gpu: &Gpu, terms: &Snapshot) -> Result<Snapshot> {
    let total = terms.new_empty(&[1], terms.dtype())?;
    reduce(gpu, "Sum", terms.dtype(), &total, terms, None).map(|()| total)
}

pub fn forward(gpu: &Gpu, ignored: i64, reduction: Reduction, call: &Call) -> Result<()> {
    let (out, kept) = (call.writes[0], [1, 2].map(|at| call.writes.get(at).copied()));
    let mut samples = Samples::new(gpu, ("CrossEntropy", ignored, reduction), call, kept, out)?;
    let terms = (reduction != Reduction::None).then(|| out.new_empty(&[samples.count], DType::C128)).transpose()?;
    let losses = terms.is_none().then_some(out);
    samples.arguments.words([address_or_null(gpu, losses)?, address_or_null(gpu, terms.as_ref())?]);
    gpu.add_reporter(&mut samples.arguments, BadIndex::Target as u8, 0)?;
    samples.launch(gpu)?;
    let Some(terms) = terms else { return Ok(()) };
    let (total, out) = (sum(gpu, &terms)?, out.clone().at_least_1d());
    let expression = if reduction == Reduction::Mean { "x.re / x.im" } else { "x.re" };
    map(gpu, expression, [DType::F64, DType::C128, DType::C128], &out, &[Source::Tensor(&total)])
}

pub fn backward(gpu: &Gpu, ignored: i64, reduction: Reduction, call: &Call) -> Result<()> {
    let (grad, operands) = (call.read(5), [Some(call.writes[0]), Some(call.read(4))]);
    let mut samples = Samples::new(gpu, ("CrossEntropyBackward", ignored, reduction), call, operands, grad)?;
    let divisor = || {
        let (shares, mut arguments) = (grad.new_empty(&[samples.count], DType::F64)?, Arguments::default());
        arguments.words([address(gpu, &shares)?]).sizes([samples.count]).append(&samples.targets);
        let kernel = Kernel::new("cross_entropy.cuh", "Shares").types([stored(grad.dtype().computed())]);
        // SAFETY: there is a share for each label.
        unsafe { gpu.launch(&kernel, blocks(samples.count), &arguments) }?;
        sum(gpu, &shares)
    };
    let divisor = (reduction == Reduction::Mean).then(divisor).transpose()?;
    let step = u64::from(reduction == Reduction::None);
    samples.arguments.words([address(gpu, grad)?, step, address_or_null(gpu, divisor.as_ref())?]);
    samples.launch(gpu)
}
