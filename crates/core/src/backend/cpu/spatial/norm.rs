//! Batch, group and instance normalisation. A unit of channels takes all its passes in turn, so that the later ones
//! find it in the cache.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::groups::Unit;
use super::planes::{BLOCK, Block, Planes, check, merge_batches};
use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::list_of;
use crate::backend::{Call, Grouping};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::vmath::Real;
use crate::parallel;
use crate::strided::Snapshot;

/// Planes with fewer pixels are summed across the batch, side by side.
const SHORT_PLANE: usize = 64;
/// A unit has at least this many neighbouring elements of each image.
const LEAST_RUN: usize = 1 << 11;
const LEAST_COLUMNS: usize = 1 << 9;

/// The images, and how they are cut into units.
struct Layout {
    values: Planes,
    grad: Option<Planes>,
    out: Option<Planes>,
    interleaved: Option<usize>,
    /// The sets of images that have statistics of their own, and the channels of each.
    sets: usize,
    channels: usize,
    /// The parameters repeat after this many channels.
    period: usize,
    /// The channels of a group, and its elements.
    group: usize,
    population: f64,
    /// The channels of a unit.
    step: usize,
}

impl Layout {
    fn new(grouping: Grouping, images: &Snapshot, grad: Option<&Snapshot>, out: Option<&Snapshot>) -> Result<Layout> {
        let mut values = Planes::of(images)?;
        let ([batch, period, pixels], dtype) = (values.sizes, values.dtype());
        let [grad, out] = [grad, out].map(|other| other.map(|other| values.beside(other, pixels, dtype)).transpose());
        let (mut grad, mut out, mut interleaved) = (grad?, out?, values.is_interleaved().then_some(1));
        let (sets, channels, group, population) = match grouping {
            Grouping::Channels(group) => {
                if interleaved.is_none() {
                    merge_batches([Some(&mut values), grad.as_mut(), out.as_mut()]);
                }
                (values.sizes[0], values.sizes[1], group, group * pixels)
            }
            Grouping::Batch => (1, period, 1, batch * pixels),
        };
        check(images, dtype.is_float() && group > 0 && period.is_multiple_of(group))?;
        let is_flat =
            |planes: &Planes| pixels == 1 || period == 1 || planes.grid.pitch == planes.grid.step * pixels as isize;
        let is_short = matches!(grouping, Grouping::Batch) && pixels < SHORT_PLANE && pixels <= 8 * batch;
        if is_short && [Some(&values), grad.as_ref(), out.as_ref()].into_iter().flatten().all(is_flat) {
            // One image, with a channel for each element of a sample and a pixel for each sample.
            for planes in [Some(&mut values), grad.as_mut(), out.as_mut()].into_iter().flatten() {
                let pitch = if pixels == 1 { planes.grid.pitch } else { planes.grid.step };
                let grid = Grid { step: planes.image, pitch, ..planes.grid };
                *planes = Planes { grid, image: 0, sizes: [1, period * pixels, batch] };
            }
            interleaved = Some(pixels);
        }
        let is_turned = grad.iter().chain(&out).any(Planes::is_interleaved);
        let step = match interleaved {
            Some(repeat) => LEAST_COLUMNS.div_ceil(repeat),
            None => (BLOCK * group / population).max(LEAST_RUN / pixels).max(if is_turned { 16 } else { 1 }),
        };
        let (step, population) = (step.next_multiple_of(group).min(channels), population as f64);
        Ok(Layout { values, grad, out, interleaved, sets, channels, period, group, population, step })
    }

    fn groups(&self) -> usize {
        self.sets * self.channels / self.group
    }

    /// Passes each unit to `visit`, with its channels' places among those of all the sets.
    fn for_units(&self, visit: &(dyn Fn(&Unit, Range<usize>) + Sync)) {
        let (per_set, work) = (self.channels.div_ceil(self.step), 4 * self.values.numel());
        let (count, images) = (self.sets * per_set, self.values.sizes[0] / self.sets);
        // If the units are few and large, the threads share each of them instead.
        let is_shared = count < 4 * parallel::num_threads() && self.values.numel() / count >= 8 * BLOCK;
        parallel::blocking(work, &|| {
            parallel::for_ranges(count, if is_shared { 0 } else { work }, &|units| {
                for (set, start) in units.map(|unit| (unit / per_set, unit % per_set * self.step)) {
                    let (images, channels) =
                        (set * images..(set + 1) * images, start..self.channels.min(start + self.step));
                    let places = set * self.channels + channels.start..set * self.channels + channels.end;
                    visit(
                        &Unit { images, channels, pixels: self.values.sizes[2], interleaved: self.interleaved },
                        places,
                    );
                }
            })
        });
    }

    /// A parameter's value for each of these channels.
    fn parameter<T: Real>(&self, values: Option<&[T]>, places: &Range<usize>, default: f64) -> Vec<f64> {
        match values {
            Some(values) => {
                let repeated = values[places.start % self.period..].iter().chain(values.iter().cycle());
                list_of(repeated.take(places.len()).map(|value| value.as_f64()))
            }
            None => list_of(places.clone().map(|_| default)),
        }
    }

    /// A value of each group, for each of its channels.
    fn by_channel(&self, values: impl Iterator<Item = f64>, count: usize) -> Vec<f64> {
        let mut list = list_of(std::iter::repeat_n(0.0, count));
        list.chunks_exact_mut(self.group).zip(values).for_each(|(channels, value)| channels.fill(value));
        list
    }

    /// The mean and variance of each group of a unit.
    ///
    /// # Safety
    /// The unit is one of this layout's.
    unsafe fn moments<T: Real + Element>(&self, unit: &Unit) -> Vec<[f64; 2]> {
        let count = unit.channels.len() / self.group;
        let (mut moments, repeat) = (list_of(std::iter::repeat_n([0.0; 2], count)), self.interleaved.unwrap_or(1));
        let start = unit.channels.start * repeat;
        let grid = self.values.block(unit.images.start, &(start..start), &(0..0), false).grid;
        let grid = Grid { pitch: grid.pitch * (self.group * repeat) as isize, ..grid };
        // SAFETY: these are the first elements of the groups.
        unsafe {
            Block { grid, width: 1, height: count }.copy_to(Matrix::row_major(moments.as_mut_ptr().cast::<f64>(), 2))
        };
        // About one of its own values, a group's squares exceed its scatter at most as many times as it has elements.
        // Double precision has room for that loss if the values are single. Otherwise a second pass is about the mean.
        for _ in 0..size_of::<T>() / 4 {
            let centres = self.by_channel(moments.iter().map(|[mean, _]| *mean), unit.channels.len());
            // SAFETY: the caller's promise.
            let sums = unsafe { unit.sums::<T>(&self.values, None, &centres) };
            for (moments, sums) in moments.iter_mut().zip(sums.chunks_exact(self.group)) {
                let [gap, square] = [0, 1].map(|at| sums.iter().map(|sums| sums[at]).sum::<f64>() / self.population);
                let variance = square - gap * gap;
                *moments = [moments[0] + gap, if variance < 0.0 { 0.0 } else { variance }];
            }
        }
        moments
    }
}

/// The factors of [`Unit::map`]. What rounding the mean loses matters if the mean dwarfs the spread.
#[inline]
fn factors<T: Real>(mean: f64, slope: f64, shift: f64, scale: f64) -> [T; 4] {
    let loss = mean - T::nearest(mean).as_f64();
    [mean, slope, if loss.abs() > 0.0 { shift - loss * slope } else { shift }, scale].map(T::nearest)
}

/// An optional operand of `len` contiguous elements.
fn vector<T: Element>(operand: Option<&Snapshot>, len: usize) -> Result<Option<&[T]>> {
    let Some(operand) = operand else { return Ok(None) };
    check(operand, operand.dtype() == T::DTYPE && operand.is_contiguous() && operand.numel() == len)?;
    Ok(Some(elements(operand)))
}

/// A fresh result, as contiguous rows of `len` elements.
fn results<T: Element>(operand: &Snapshot, rows: usize, len: usize) -> Result<Matrix<T>> {
    check(operand, operand.dtype() == T::DTYPE && operand.is_contiguous() && operand.numel() == rows * len)?;
    Ok(Matrix::row_major(operand.ptr().cast(), len))
}

/// Whether a variance was extreme.
pub fn forward(grouping: Grouping, eps: f64, call: &Call) -> Result<bool> {
    let layout = Layout::new(grouping, call.read(0), None, call.writes.get(1).copied())?;
    if layout.values.dtype() == DType::F64 {
        normalise::<f64>(&layout, eps, call)
    } else {
        normalise::<f32>(&layout, eps, call)
    }
}

fn normalise<T: Real + Element>(layout: &Layout, eps: f64, call: &Call) -> Result<bool> {
    let (weight, bias) = (vector::<T>(call.optional(1), layout.period)?, vector::<T>(call.optional(2), layout.period)?);
    let given = vector::<T>(call.optional(3), layout.groups())?.zip(vector::<T>(call.optional(4), layout.groups())?);
    let (statistics, is_extreme) = (results::<f64>(call.writes[0], 3, layout.groups())?, AtomicBool::new(false));
    // The gradient multiplies by the inverse of the variance.
    let ordinary = if size_of::<T>() == 4 { 1e-18..1e18 } else { 1e-100..1e100 };
    layout.for_units(&|unit, places| {
        let groups = places.start / layout.group..places.end / layout.group;
        let mut moments = match given {
            Some((means, variances)) => list_of(groups.clone().map(|at| [means[at].as_f64(), variances[at].as_f64()])),
            // SAFETY: the unit is the layout's.
            None => unsafe { layout.moments::<T>(unit) },
        };
        for (group, moments) in groups.zip(&mut moments) {
            let [mean, variance] = *moments;
            if given.is_none() && !ordinary.contains(&(variance + eps)) {
                return is_extreme.store(true, Relaxed);
            }
            moments[1] = (variance + eps).sqrt().recip();
            for (row, value) in [mean, moments[1], variance].into_iter().enumerate() {
                // SAFETY: there is a column for each group, and this one is our own.
                unsafe { statistics.at(row, group).write(value) };
            }
        }
        let Some(out) = &layout.out else { return };
        let (weights, biases) = (layout.parameter(weight, &places, 1.0), layout.parameter(bias, &places, 0.0));
        let factors = list_of((0..places.len()).map(|at| {
            let [mean, invstd] = moments[if layout.group == 1 { at } else { at / layout.group }];
            factors::<T>(mean, invstd * weights[at], biases[at], 0.0)
        }));
        // SAFETY: the operands have one shape, and this unit is our own.
        unsafe { unit.map(out, &layout.values, None, &factors) }
    });
    Ok(is_extreme.into_inner())
}

pub fn backward(grouping: Grouping, is_training: bool, call: &Call) -> Result<()> {
    let layout = Layout::new(grouping, call.read(0), Some(call.read(1)), call.writes.get(2).copied())?;
    let run = if layout.values.dtype() == DType::F64 { differentiate::<f64> } else { differentiate::<f32> };
    run(&layout, is_training, call)
}

fn differentiate<T: Real + Element>(layout: &Layout, is_training: bool, call: &Call) -> Result<()> {
    let (count, grad) = (layout.groups(), layout.grad.as_ref().expect("the pass has a gradient"));
    let statistics = vector::<f64>(Some(call.read(2)), 3 * count)?.unwrap_or_default();
    let (means, invstds, weight) =
        (&statistics[..count], &statistics[count..], vector::<T>(call.optional(3), layout.period)?);
    let (of_means, of_invstds) = (vector::<T>(call.optional(4), count)?, vector::<T>(call.optional(5), count)?);
    let (has_parameters, len) = (call.writes[0].numel() > 0, layout.sets * layout.channels);
    let [of_weight, of_bias] = [0, 1].map(|at| results::<T>(call.writes[at], usize::from(has_parameters), len));
    let (of_weight, of_bias) = (of_weight?, of_bias?);
    layout.for_units(&|unit, places| {
        let groups = places.start / layout.group..places.end / layout.group;
        let [centres, scales] =
            [means, invstds].map(|row| layout.by_channel(row[groups.clone()].iter().copied(), places.len()));
        let sums = match is_training || has_parameters {
            // SAFETY: the unit is the layout's.
            true => unsafe { unit.sums::<T>(&layout.values, Some(grad), &centres) },
            false => Vec::new(),
        };
        for ((place, [plain, centred]), scale) in places.clone().zip(&sums).zip(&scales).filter(|_| has_parameters) {
            // SAFETY: there is an element for each channel of each set, and this one is our own.
            unsafe {
                of_weight.at(0, place).write(T::nearest(centred * scale));
                of_bias.at(0, place).write(T::nearest(*plain));
            }
        }
        let Some(out) = &layout.out else { return };
        let weights = layout.parameter(weight, &places, 1.0);
        let mut list =
            list_of(weights.iter().zip(&scales).map(|(weight, scale)| factors::<T>(0.0, weight * scale, 0.0, 0.0)));
        if !is_training {
            // SAFETY: the operands have one shape, and this unit is our own.
            return unsafe { unit.map(out, grad, None, &list) };
        }
        for (at, group) in groups.enumerate() {
            let (own, invstd) = (at * layout.group..(at + 1) * layout.group, invstds[group]);
            let [plain, centred] = [0, 1].map(|sum| own.clone().map(|at| weights[at] * sums[at][sum]).sum::<f64>());
            let [of_mean, of_invstd] =
                [of_means, of_invstds].map(|grads| grads.map_or(0.0, |grads| grads[group].as_f64()));
            let slope = -(centred + of_invstd) * invstd * invstd * invstd / layout.population;
            let shift = (of_mean - plain * invstd) / layout.population;
            own.for_each(|at| list[at] = factors(means[group], slope, shift, weights[at] * invstd));
        }
        // SAFETY: as above.
        unsafe { unit.map(out, &layout.values, Some(grad), &list) }
    });
    Ok(())
}
