//! What the losses over classes share: checking the targets, visiting the samples, and the reduction.

use std::slice;

use super::total::sum;
use super::{cross_entropy, margin, read_one, write_one};
use crate::backend::cpu::fused::check_operand;
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::{CHECKED_DTYPE, elements};
use crate::backend::{Call, Reduction, RowLoss, Source};
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::error::{BadIndex, Result};
use crate::formula::extremum::Extreme;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::Real;
use crate::geometry::Geometry;
use crate::parallel;
use crate::strided::{Axis, LoopNest, Snapshot};

/// The most samples in a block, and the scores that one should have.
pub const MOST_SAMPLES: usize = 256;
const BLOCK_SCORES: usize = 4096;

pub trait Float: Real + Element + Extreme {}
impl<T: Real + Element + Extreme> Float for T {}

/// Neighbouring samples.
#[derive(Clone, Copy)]
pub struct Block {
    first: usize,
    step: usize,
    pub count: usize,
    /// The scores, the partner and their two gradients, with a row for each sample. The scores stand in for any other.
    pub grids: [Grid; 4],
}

impl Block {
    /// The place among all samples of one of its own.
    #[inline(always)]
    pub fn sample(&self, at: usize) -> usize {
        self.first + at * self.step
    }
}

/// One pass, forward or backward, over checked operands.
pub struct Pass<'a, T> {
    plan: LoopNest,
    grids: [Grid; 4],
    pub classes: usize,
    /// How many gradients it fills: none, if it is the forward pass.
    pub gradients: usize,
    /// Whether the scores are copied into the place of their gradient.
    copies: bool,
    pub labels: &'a [i64],
    pub weights: Option<&'a [T]>,
    /// For each sample: its loss, which is 0 at first, or the gradient of that.
    values: Matrix<f64>,
}

pub fn run(loss: RowLoss, reduction: Reduction, is_backward: bool, call: &Call) -> Result<()> {
    call.read(0).dtype().check_float()?;
    with_element!(call.read(0).dtype().computed(), T: Float => run_in::<T>(loss, reduction, is_backward, call))
        .expect(CHECKED_DTYPE)
}

fn run_in<T: Float>(loss: RowLoss, reduction: Reduction, is_backward: bool, call: &Call) -> Result<()> {
    let (scores, gradients) = (call.read(0), if is_backward { call.writes } else { &[] });
    ensure!(scores.ndim() > 0 && scores.numel() > 0, Runtime, "expected scores, got shape {}", scores.shape());
    let (dim, mut sizes) = (usize::from(scores.ndim() > 1), scores.sizes.clone());
    let classes = std::mem::replace(&mut sizes[dim], 1);
    let count = scores.numel() / classes;
    let copy = call.writes.get(1).filter(|_| !is_backward);
    let operands = [Some(scores), call.optional(1), gradients.first().or(copy).copied(), gradients.get(1).copied()];
    let operands = operands.map(|operand| operand.unwrap_or(scores));
    operands.iter().try_for_each(|operand| check_operand(operand, scores.sizes(), operand.dtype()))?;
    let check_len = |operand: &Snapshot, len: usize| -> Result<()> {
        let fits = operand.numel() == len && operand.is_contiguous();
        ensure!(fits, Runtime, "expected {len} contiguous elements, got shape {}", operand.shape());
        Ok(())
    };
    let merged = if is_backward { call.read(5) } else { call.writes[0] };
    let statistics = if is_backward { call.optional(4) } else { call.writes.get(2).copied() };
    check_len(merged, if reduction == Reduction::None { count } else { 1 })?;
    call.optional(2).map_or(Ok(()), |targets| check_len(targets, count))?;
    call.optional(3).map_or(Ok(()), |weights| check_len(weights, classes))?;
    statistics.map_or(Ok(()), |statistics| check_len(statistics, 2 * count))?;

    let places = Geometry::contiguous(&sizes)?;
    let [a, b, c, d] = operands.map(|operand| (&**operand, operand.dtype().size()));
    let plan = LoopNest::new(&sizes, &[a, b, c, d, (&places, 1)]);
    let grids = std::array::from_fn(|at| Grid {
        step: operands[at].strides[dim].wrapping_mul(operands[at].dtype().size() as isize),
        pitch: plan.axis(0).strides[at],
        ..Grid::flat(operands[at])
    });
    let values = scores.new_empty(&[count], DType::F64)?;
    let labels = call.optional(2).filter(|targets| targets.dtype() == DType::I64).map_or(&[][..], elements);
    let (weights, gradients_len) = (call.optional(3).map(elements::<T>), gradients.len());
    let slots = Matrix::row_major(values.ptr().cast::<f64>(), 1);
    let pass =
        Pass { plan, grids, classes, gradients: gradients_len, copies: copy.is_some(), labels, weights, values: slots };
    let shares = pass.checked_shares(loss, reduction == Reduction::Mean)?.unwrap_or(count as f64);
    let (divisor, own) =
        (if reduction == Reduction::Mean { shares } else { 1.0 }, Grid::packed(slots.ptr.cast(), DType::F64, 0));
    // SAFETY: `merged` was checked to have this many elements, and there is a value for each sample.
    unsafe {
        match reduction {
            _ if !is_backward => slots.ptr.write_bytes(0, count),
            Reduction::None => own.copy_from(Grid::flat(merged), count, 1),
            _ => slice::from_raw_parts_mut(slots.ptr, count).fill(read_one(Grid::flat(merged)) / divisor),
        }
    }
    match loss {
        RowLoss::Likelihood { ignored } => {
            gradients.iter().try_for_each(|gradient| gradient.assign(Source::Number(Scalar::Int(0))))?;
            cross_entropy::likelihood(&pass, ignored)
        }
        RowLoss::CrossEntropy { ignored, smoothing } => {
            let statistics = statistics.map(|given| Matrix::row_major(elements::<T>(given).as_ptr().cast_mut(), 2));
            cross_entropy::cross_entropy(&pass, ignored, smoothing, statistics)
        }
        RowLoss::SoftCrossEntropy { smoothing } => cross_entropy::of_probabilities(&pass, smoothing),
        RowLoss::Margin { is_squared, margin } => margin::margin(&pass, is_squared, T::nearest(margin)),
        RowLoss::MultilabelMargin => margin::multilabel(&pass)?,
        RowLoss::Cosine { margin } => margin::cosine(&pass, elements(call.read(2)), margin),
    }
    // SAFETY: as above, and the forward pass's result is fresh.
    unsafe {
        match reduction {
            _ if is_backward => {}
            Reduction::None => Grid::flat(merged).copy_from(own, count, 1),
            _ => write_one(Grid::flat(merged), sum(slice::from_raw_parts(slots.ptr, count)) / divisor),
        }
    }
    Ok(())
}

impl<T: Float> Pass<'_, T> {
    /// Refuses a label that is no class. Gives what a mean divides by, if that is not the number of samples.
    fn checked_shares(&self, loss: RowLoss, is_mean: bool) -> Result<Option<f64>> {
        let classes = self.classes;
        let is_stray = move |label: &i64| *label as u64 >= classes as u64;
        let refusal = |label: i64| BadIndex::Target.error(label, 0, classes);
        let (RowLoss::Likelihood { ignored } | RowLoss::CrossEntropy { ignored, .. }) = loss else {
            let stray = self.labels.iter().copied().find(is_stray);
            return stray.map_or(Ok(None), |label| Err(error!(Runtime, "{}", refusal(label))));
        };
        let (count, strays) = vectorised(
            #[inline(always)]
            |_| {
                let (mut count, mut strays) = (0usize, 0usize);
                for label in self.labels {
                    count += usize::from(*label != ignored);
                    strays += usize::from((*label != ignored) & is_stray(label));
                }
                (count, strays)
            },
        );
        if strays > 0 {
            let stray = self.labels.iter().copied().find(|label| *label != ignored && is_stray(label));
            return Err(refusal(stray.unwrap_or(ignored)));
        }
        let weight = |sample: usize| self.target(sample, ignored).map_or(0.0, |(_, weight)| weight);
        Ok(Some(if is_mean && self.weights.is_some() {
            (0..self.labels.len()).map(weight).sum()
        } else {
            count as f64
        }))
    }

    /// A sample's class and its weight, unless it is `ignored`.
    #[inline(always)]
    pub fn target(&self, sample: usize, ignored: i64) -> Option<(usize, f64)> {
        let label = self.labels[sample];
        // Another thread may have written it since it was checked.
        let class = (label as usize).min(self.classes - 1);
        (label != ignored).then(|| (class, self.weights.map_or(1.0, |weights| weights[class].as_f64())))
    }

    /// # Safety
    /// The sample is in a block that this thread was given.
    #[inline(always)]
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn value(&self, sample: usize) -> &mut f64 {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.values.at(sample, 0) }
    }

    /// How many samples follow each other at one distance, and the scores of the first of them.
    pub fn run_of_samples(&self) -> (usize, Grid) {
        (self.plan.axis(0).size, self.grids[0])
    }

    /// The samples in a block. Where their classes lie apart, it takes enough to use whole cache lines.
    pub fn block_len(&self) -> usize {
        let has_rows = self.grids.iter().all(|grid| grid.step.unsigned_abs() <= grid.pitch.unsigned_abs());
        let len = if has_rows { BLOCK_SCORES / self.classes } else { (8 * BLOCK_SCORES / self.classes).max(32) };
        let len = len.clamp(1, MOST_SAMPLES);
        (if len > 16 { len / 16 * 16 } else { len }).min(self.plan.axis(0).size)
    }

    /// Shares out blocks of up to `len` samples, each of which takes `cost` additions.
    pub fn for_blocks(&self, len: usize, cost: usize, task: &(dyn Fn(&mut dyn Iterator<Item = Block>) + Sync)) {
        let Axis { size, strides } = self.plan.axis(0);
        let across = size.div_ceil(len);
        parallel::for_ranges(across * self.plan.steps(1), self.plan.steps(0).saturating_mul(cost), &|blocks| {
            task(&mut blocks.map(|block| {
                let (first, offsets) = (block % across * len, self.plan.offsets(1, block / across));
                let (grids, count) =
                    (std::array::from_fn(|at| self.grids[at].shifted(offsets[at]).at(0, first)), len.min(size - first));
                if self.copies {
                    let [from, _, to, _]: [Grid; 4] = grids;
                    // SAFETY: both have the block's samples, and those of the fresh copy are this task's.
                    unsafe {
                        match to.has_contiguous_rows(self.classes) {
                            true => to.copy_from(from, self.classes, count),
                            false => to.transposed().copy_from(from.transposed(), count, self.classes),
                        }
                    }
                }
                Block {
                    first: offsets[4] as usize + first * strides[4] as usize,
                    step: strides[4] as usize,
                    count,
                    grids,
                }
            }))
        });
    }

    /// Visits each sample's rows, with the partner's in `P` if it `has_partner`. Mark `visit` `#[inline(always)]`.
    pub fn for_rows<P: Element>(&self, has_partner: bool, cost: usize, visit: impl Fn(Isa, Row<T, P>) + Sync) {
        let (classes, len) = (self.classes, self.block_len());
        self.for_blocks(len, (classes + 8).saturating_mul(cost), &|blocks| {
            let [mut own, mut first, mut second] = [(); 3].map(|()| Stage::<T>::new(len * classes));
            let (mut theirs, mut spare) = (Stage::<P>::new(len * classes), Stage::<T>::new(classes));
            let spare = spare.room(classes).ptr;
            for block in blocks {
                let Block { count, grids, .. } = block;
                // SAFETY: the block's samples are this task's, and the stages have room for them.
                unsafe {
                    let scores = own.read_rows(grids[0], count, classes);
                    let partner = has_partner.then(|| theirs.read_rows(grids[1], count, classes));
                    let first = (self.gradients > 0).then(|| first.rows_for(grids[2], classes));
                    let gradients = [first, (self.gradients > 1).then(|| second.rows_for(grids[3], classes))];
                    vectorised(
                        #[inline(always)]
                        |isa| {
                            for at in 0..count {
                                let row = |rows: Matrix<T>| slice::from_raw_parts_mut(rows.at(at, 0), classes);
                                visit(
                                    isa,
                                    Row {
                                        sample: block.sample(at),
                                        scores: slice::from_raw_parts(scores.at(at, 0), classes),
                                        partner: partner
                                            .map_or(&[], |rows| slice::from_raw_parts(rows.at(at, 0), classes)),
                                        gradients: [gradients[0].map(row), gradients[1].map(row)],
                                        value: self.value(block.sample(at)),
                                        spare: slice::from_raw_parts_mut(spare, classes),
                                    },
                                );
                            }
                        },
                    );
                    for (rows, &grid) in gradients.into_iter().flatten().zip(&grids[2..]) {
                        write_back(rows, grid, count, classes);
                    }
                }
            }
        });
    }
}

/// One sample, in contiguous rows.
pub struct Row<'a, T, P> {
    pub sample: usize,
    pub scores: &'a [T],
    pub partner: &'a [P],
    pub gradients: [Option<&'a mut [T]>; 2],
    /// Its loss, which is 0 at first, or the gradient of that.
    pub value: &'a mut f64,
    pub spare: &'a mut [T],
}
