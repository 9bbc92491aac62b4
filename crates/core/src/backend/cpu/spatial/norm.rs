//! Batch, group, instance and weight normalisation. A unit of channels takes all its passes in turn, so that the later ones
//! find it in the cache.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::groups::Unit;
use super::planes::{BLOCK, Block, Planes, Room, check, merge_batches};
use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::grid::Grid;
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
/// The same for interleaved channels, each of which takes room in the cache for its sums.
const LEAST_COLUMNS: usize = 1 << 10;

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
    /// Otherwise the mean counts as 0, and the population as 1.
    is_centred: bool,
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
            Grouping::Batch | Grouping::Lengths => (1, period, 1, batch * pixels),
        };
        check(images, dtype.is_float() && group > 0 && period.is_multiple_of(group))?;
        let is_flat =
            |planes: &Planes| pixels == 1 || period == 1 || planes.grid.pitch == planes.grid.step * pixels as isize;
        let is_short = !matches!(grouping, Grouping::Channels(_)) && pixels < SHORT_PLANE && pixels <= 8 * batch;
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
            Some(repeat) => channels.div_ceil((channels * repeat / LEAST_COLUMNS).max(1)),
            None => (BLOCK * group / population).max(LEAST_RUN / pixels).max(if is_turned { 16 } else { 1 }),
        };
        let (step, is_centred) = (step.next_multiple_of(group).min(channels), !matches!(grouping, Grouping::Lengths));
        let population = if is_centred { population as f64 } else { 1.0 };
        Ok(Layout { values, grad, out, interleaved, sets, channels, period, group, population, is_centred, step })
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
                        &Unit {
                            images,
                            channels,
                            pixels: self.values.sizes[2],
                            interleaved: self.interleaved,
                            is_centred: self.is_centred,
                        },
                        places,
                    );
                }
            })
        });
    }

    /// A parameter's value for each of these channels.
    fn parameter<T: Real>(&self, values: Option<&[T]>, places: &Range<usize>, default: f64) -> Vec<f64> {
        let (mut list, mut at) = (vec![default; places.len()], places.start % self.period);
        if let Some(values) = values {
            for value in &mut list {
                *value = values[at].as_f64();
                at = if at + 1 == self.period { 0 } else { at + 1 };
            }
        }
        list
    }

    /// The mean and variance of each group of a unit.
    ///
    /// # Safety
    /// The unit is one of this layout's, and `values` has it.
    unsafe fn moments<T: Real + Element>(&self, unit: &Unit, values: &Planes) -> Vec<[f64; 2]> {
        let (count, repeat) = (unit.channels.len() / self.group, self.interleaved.unwrap_or(1));
        let (mut means, mut moments) = (vec![0.0; count], vec![[0.0; 2]; count]);
        let (Grid { step, pitch, .. }, start) = (values.grid, unit.channels.start * repeat);
        let between_groups = pitch * (self.group * repeat) as isize;
        if self.is_centred {
            let grid =
                Grid { pitch: between_groups, ..values.block(unit.images.start, &(start..start), &(0..0), false).grid };
            // SAFETY: these are the first elements of the groups.
            unsafe { Block { grid, width: 1, height: count }.copy_to(Matrix::row_major(means.as_mut_ptr(), 1)) };
        }
        // Planes that follow one another are summed as one.
        let joined = if self.interleaved.is_none() && pitch == step * unit.pixels as isize { self.group } else { 1 };
        let values = Planes { grid: Grid { pitch: pitch * joined as isize, ..values.grid }, ..*values };
        let (channels, group) = (unit.channels.start / joined..unit.channels.end / joined, self.group / joined);
        let unit = Unit { images: unit.images.clone(), channels, pixels: unit.pixels * joined, ..*unit };
        // About one of its own values, a group's squares exceed its scatter at most as many times as it has elements.
        // Double precision has room for that loss if the values are single. Otherwise a second pass is about the mean.
        for _ in 0..if self.is_centred { size_of::<T>() / 4 } else { 1 } {
            // SAFETY: the caller's promise.
            let sums = unsafe { unit.sums::<T>(&values, None, &repeated(&means, group)) };
            for at in 0..count {
                let [gaps, squares] = weighted_total(&sums[at * group..][..group], |_| 1.0);
                let gap = if self.is_centred { gaps / self.population } else { 0.0 };
                let variance = squares / self.population - gap * gap;
                means[at] += gap;
                moments[at] = [means[at], if variance < 0.0 { 0.0 } else { variance }];
            }
        }
        moments
    }
}

fn repeated(values: &[f64], times: usize) -> Vec<f64> {
    let mut list = Vec::with_capacity(values.len() * times);
    match times {
        1 => list.extend_from_slice(values),
        _ => values.iter().for_each(|&value| list.resize(list.len() + times, value)),
    }
    list
}

#[inline(always)]
fn weighted_total(sums: &[[f64; 2]], weight: impl Fn(usize) -> f64) -> [f64; 2] {
    let mut total = [0.0; 2];
    for (at, [first, second]) in sums.iter().enumerate() {
        total = [total[0] + weight(at) * first, total[1] + weight(at) * second];
    }
    total
}

/// The factors of [`Unit::map`]. What rounding the mean loses matters if the mean dwarfs the spread.
#[inline(always)]
fn factors<T: Real>(mean: f64, slope: f64, shift: f64, scale: f64) -> [T; 4] {
    let loss = mean - T::nearest(mean).as_f64();
    let shift = if loss.abs() > 0.0 { shift - loss * slope } else { shift };
    [T::nearest(mean), T::nearest(slope), T::nearest(shift), T::nearest(scale)]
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
        let mut room = Room::default();
        let is_read_once = given.is_some() || layout.out.is_none();
        // SAFETY: the unit is the layout's.
        let values = &if is_read_once { layout.values } else { unsafe { unit.staged::<T>(&layout.values, &mut room) } };
        let moments = match given {
            Some((means, variances)) => groups.clone().map(|at| [means[at].as_f64(), variances[at].as_f64()]).collect(),
            // SAFETY: the unit is the layout's.
            None => unsafe { layout.moments::<T>(unit, values) },
        };
        let (weights, biases) = (layout.parameter(weight, &places, 1.0), layout.parameter(bias, &places, 0.0));
        let mut list = Vec::with_capacity(places.len());
        for (at, &[mean, variance]) in moments.iter().enumerate() {
            if given.is_none() && !ordinary.contains(&(variance + eps)) {
                return is_extreme.store(true, Relaxed);
            }
            let (invstd, column) = ((variance + eps).sqrt().recip(), statistics.starting_at(0, groups.start + at));
            // SAFETY: there is a column for each group, and this one is our own.
            unsafe { (*column.at(0, 0), *column.at(1, 0), *column.at(2, 0)) = (mean, invstd, variance) };
            for channel in at * layout.group..(at + 1) * layout.group {
                list.push(factors::<T>(mean, invstd * weights[channel], biases[channel], 0.0));
            }
        }
        if let Some(out) = &layout.out {
            // SAFETY: the operands have one shape, and this unit is our own.
            unsafe { unit.map(out, values, None, &list) }
        }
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
        let (centres, scales) =
            (repeated(&means[groups.clone()], layout.group), repeated(&invstds[groups.clone()], layout.group));
        let [of_values, of_grad] = &mut <[Room; 2]>::default();
        let (values, grad) = &match is_training {
            // SAFETY: the unit is the layout's.
            true => unsafe { (unit.staged::<T>(&layout.values, of_values), unit.staged::<T>(grad, of_grad)) },
            false => (layout.values, *grad),
        };
        let sums = match is_training || has_parameters {
            // SAFETY: the unit is the layout's.
            true => unsafe { unit.sums::<T>(values, Some(grad), &centres) },
            false => Vec::new(),
        };
        for at in 0..if has_parameters { places.len() } else { 0 } {
            // SAFETY: there is an element for each channel of each set, and this one is our own.
            unsafe {
                of_weight.at(0, places.start + at).write(T::nearest(sums[at][1] * scales[at]));
                of_bias.at(0, places.start + at).write(T::nearest(sums[at][0]));
            }
        }
        let Some(out) = &layout.out else { return };
        let weights = layout.parameter(weight, &places, 1.0);
        let mut list = Vec::with_capacity(places.len());
        if !is_training {
            list.extend((0..places.len()).map(|at| factors::<T>(0.0, weights[at] * scales[at], 0.0, 0.0)));
            // SAFETY: the operands have one shape, and this unit is our own.
            return unsafe { unit.map(out, grad, None, &list) };
        }
        for group in groups {
            let (own, invstd) = (list.len()..list.len() + layout.group, invstds[group]);
            let [plain, centred] = weighted_total(&sums[own.clone()], |at| weights[own.start + at]);
            let of = |grads: Option<&[T]>| grads.map_or(0.0, |grads| grads[group].as_f64());
            let slope = -(centred + of(of_invstds)) * invstd * invstd * invstd / layout.population;
            let shift = if layout.is_centred { (of(of_means) - plain * invstd) / layout.population } else { 0.0 };
            for at in own {
                list.push(factors(means[group], slope, shift, weights[at] * invstd));
            }
        }
        // SAFETY: as above.
        unsafe { unit.map(out, values, Some(grad), &list) }
    });
    Ok(())
}
