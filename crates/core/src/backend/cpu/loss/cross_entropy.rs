//! The losses against a class or a distribution. No log-probability is stored: the backward pass finds each from its sample's statistics.

use std::hint::select_unpredictable;
use std::slice;

use super::rows::{Block, Float, MOST_SAMPLES, Pass, Row};
use super::total::sum;
use super::{read_one, write_one};
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::fused::update;
use crate::backend::cpu::gemm::{Matrix, blocks, prefetch};
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath;

/// Below this many classes, vectors run along the samples however those lie.
const FEW_CLASSES: usize = 96;
/// The terms of a long row that are held at once.
const TERMS: usize = 1024;
/// Along the samples, this many classes' terms are added in their own precision, and those sums in double.
const GROUP: usize = 8;

type PerSample<T> = [T; MOST_SAMPLES];

/// The gradient holds zeros.
pub fn likelihood<T: Float>(pass: &Pass<T>, ignored: i64) {
    pass.for_blocks(MOST_SAMPLES, 16, &|blocks| {
        for block in blocks {
            // Each element is in a cache line of its own, and a short loop has more of them on their way at once.
            let wanted = block.grids[2 * pass.gradients];
            for at in 0..block.count {
                prefetch(wanted.at((pass.labels[block.sample(at)] as usize).min(pass.classes), at).ptr);
            }
            for at in 0..block.count {
                let Some((class, weight)) = pass.target(block.sample(at), ignored) else { continue };
                // SAFETY: the sample is this task's, and has this class.
                unsafe {
                    let value = pass.value(block.sample(at));
                    match pass.gradients {
                        0 => *value = -weight * read_one(block.grids[0].at(class, at)),
                        _ => write_one(block.grids[2].at(class, at), -weight * *value),
                    }
                }
            }
        }
    });
}

/// `statistics` has a row for each sample. The backward pass needs it.
pub fn cross_entropy<T: Float>(pass: &Pass<T>, ignored: i64, smoothing: f64, statistics: Option<Matrix<T>>) {
    let (classes, len, (run, grid)) = (pass.classes, pass.block_len(), pass.run_of_samples());
    let by_class = run >= 8 && (classes < FEW_CLASSES || grid.pitch.unsigned_abs() < grid.step.unsigned_abs());
    let mean_weight = pass.weights.filter(|_| smoothing > 0.0).map_or(1.0, |weights| sum(weights) / classes as f64);
    let loss = CrossEntropy { pass, ignored, smoothing, mean_weight, statistics, by_class };
    pass.for_blocks(len, (classes + 4).saturating_mul(6), &|blocks| {
        let [mut given, mut found] = [(); 2].map(|()| Stage::<T>::new(len * classes));
        for block in blocks {
            let [scores, _, gradient, _] = block.grids.map(|grid| if by_class { grid.transposed() } else { grid });
            let (height, width) = if by_class { (classes, block.count) } else { (block.count, classes) };
            // SAFETY: the block's samples are this task's, and the stages have room for them.
            unsafe {
                let scores = Lines { matrix: given.read_rows(scores, height, width), width };
                if pass.gradients == 0 {
                    loss.forward(&block, scores);
                    continue;
                }
                let matrix = found.rows_for(gradient, width);
                loss.backward(&block, scores, Lines { matrix, width });
                write_back(matrix, gradient, height, width);
            }
        }
    });
}

#[inline(always)]
fn weigh<T: Float>(values: &mut [T], weights: Option<&[T]>) {
    if let Some(weights) = weights.map(|weights| &weights[..values.len()]) {
        update(values, |value, at| value * weights[at]);
    }
}

/// For long rows. The backward pass finds a row's statistics again, while that is in cache.
pub fn of_probabilities<T: Float>(pass: &Pass<T>, smoothing: f64) {
    let plain = CrossEntropy { pass, ignored: 0, smoothing: 0.0, mean_weight: 1.0, statistics: None, by_class: false };
    let (kept, even) = (T::nearest(1.0 - smoothing), T::nearest(smoothing / pass.classes as f64));
    pass.for_rows::<T>(
        true,
        8,
        #[inline(always)]
        |isa, Row { scores, partner, gradients, value, spare, .. }| {
            let ((top, total, _), len) = (plain.sum_row(scores), scores.len());
            let (log_total, shares, partner) =
                (T::nearest(vmath::log1p(isa, total)), &mut spare[..len], &partner[..len]);
            update(shares, |_, at| partner[at] * kept + even);
            weigh(shares, pass.weights);
            let [Some(of_scores), of_partner] = gradients else {
                update(shares, |share, at| share * (log_total - (scores[at] - top)));
                return *value = sum(shares);
            };
            let (grad, whole) = (T::nearest(*value), T::nearest(sum(shares)));
            update(
                &mut of_scores[..len],
                #[inline(always)]
                |_, at| (vmath::exp(isa, scores[at] - top - log_total) * whole - shares[at]) * grad,
            );
            if let Some(of_partner) = of_partner {
                update(&mut of_partner[..len], |_, at| (log_total - (scores[at] - top)) * kept * grad);
                weigh(of_partner, pass.weights);
            }
        },
    );
}

/// A block's elements, in a contiguous line for each class or else for each sample.
#[derive(Clone, Copy)]
struct Lines<T> {
    matrix: Matrix<T>,
    width: usize,
}

impl<T: Copy> Lines<T> {
    #[inline(always)]
    unsafe fn line<'a>(self, at: usize) -> &'a [T] {
        // SAFETY: the caller has this line.
        unsafe { slice::from_raw_parts(self.matrix.at(at, 0), self.width) }
    }

    #[inline(always)]
    unsafe fn line_mut<'a>(self, at: usize) -> &'a mut [T] {
        // SAFETY: the caller has this line to itself.
        unsafe { slice::from_raw_parts_mut(self.matrix.at(at, 0), self.width) }
    }
}

/// Its unsafe methods need a block of this thread's, and its lines.
struct CrossEntropy<'a, T> {
    pass: &'a Pass<'a, T>,
    ignored: i64,
    smoothing: f64,
    mean_weight: f64,
    statistics: Option<Matrix<T>>,
    by_class: bool,
}

/// An exponential, unless it is that of a maximum. Counting those apart keeps the digits of a total barely above 1.
#[inline(always)]
fn lesser_term<T: Float>(isa: Isa, excess: T) -> T {
    select_unpredictable(excess.is_zero(), T::zero(), vmath::exp(isa, excess))
}

impl<T: Float> CrossEntropy<'_, T> {
    #[inline(always)]
    fn element(&self, lines: Lines<T>, at: usize, class: usize) -> *mut T {
        if self.by_class { lines.matrix.at(class, at) } else { lines.matrix.at(at, class) }
    }

    #[inline(always)]
    fn weight(&self, class: usize) -> T {
        self.pass.weights.map_or(T::one(), |weights| weights[class])
    }

    unsafe fn forward(&self, block: &Block, scores: Lines<T>) {
        let (pass, count) = (self.pass, block.count);
        // The greatest scores, the sums of exponentials less 1, and the weighted sums of scores, both from there.
        let mut tops: PerSample<T> = [T::neg_infinity(); _];
        let [mut totals, mut spreads]: [PerSample<f64>; 2] = [[0.0; _]; 2];
        let (tops, totals, spreads) = (&mut tops[..count], &mut totals[..count], &mut spreads[..count]);
        // SAFETY: the caller's promise.
        unsafe {
            if self.by_class {
                self.sum_by_class(scores, tops, totals, spreads);
            } else {
                for at in (0..count).filter(|&at| pass.target(block.sample(at), self.ignored).is_some()) {
                    (tops[at], totals[at], spreads[at]) = self.sum_row(scores.line(at));
                }
            }
            vectorised(
                #[inline(always)]
                |isa| {
                    for total in totals.iter_mut() {
                        *total = vmath::log1p(isa, *total);
                    }
                },
            );
            for (at, sample) in (0..count).map(|at| (at, block.sample(at))) {
                if let Some(statistics) = self.statistics {
                    statistics.at(sample, 0).cast::<[T; 2]>().write([tops[at], T::nearest(totals[at])]);
                }
                let Some((class, weight)) = pass.target(sample, self.ignored) else { continue };
                let mut loss =
                    weight * (totals[at] - ((*self.element(scores, at, class)).as_f64() - tops[at].as_f64()));
                if self.smoothing > 0.0 {
                    let spread = self.mean_weight * totals[at] - spreads[at] / pass.classes as f64;
                    loss = (1.0 - self.smoothing) * loss + self.smoothing * spread;
                }
                *pass.value(sample) = loss;
            }
        }
    }

    unsafe fn sum_by_class(&self, scores: Lines<T>, tops: &mut [T], totals: &mut [f64], spreads: &mut [f64]) {
        let (classes, count) = (self.pass.classes, tops.len().min(MOST_SAMPLES));
        let [mut terms, mut maxima, mut excesses]: [PerSample<T>; 3] = [[T::zero(); _]; 3];
        vectorised(
            #[inline(always)]
            |isa| {
                // SAFETY: the caller's promise.
                let line = |class: usize| unsafe { slice::from_raw_parts(scores.matrix.at(class, 0), count) };
                let (tops, totals, spreads) = (&mut tops[..count], &mut totals[..count], &mut spreads[..count]);
                let (terms, maxima, excesses) = (&mut terms[..count], &mut maxima[..count], &mut excesses[..count]);
                // NaN is passed over here, and shows in the sums.
                for class in 0..classes {
                    let line = line(class);
                    update(tops, |top, at| top.max(line[at]));
                }
                for (first, len) in blocks(classes, GROUP) {
                    for class in first..first + len {
                        let (line, weight) = (line(class), self.weight(class));
                        for at in 0..count {
                            let excess = line[at] - tops[at];
                            maxima[at] = maxima[at] + select_unpredictable(excess.is_zero(), T::one(), T::zero());
                            terms[at] = terms[at] + lesser_term(isa, excess);
                        }
                        if self.smoothing > 0.0 {
                            update(excesses, |sum, at| sum + weight * (line[at] - tops[at]));
                        }
                    }
                    update(totals, |total, at| total + std::mem::replace(&mut terms[at], T::zero()).as_f64());
                    update(spreads, |total, at| total + std::mem::replace(&mut excesses[at], T::zero()).as_f64());
                }
                update(totals, |total, at| maxima[at].as_f64() - 1.0 + total);
            },
        );
    }

    /// The greatest score, the sum of exponentials less 1, and the weighted sum of scores, both from there.
    #[inline(never)]
    fn sum_row(&self, row: &[T]) -> (T, f64, f64) {
        let mut room = std::mem::MaybeUninit::<[T; TERMS]>::uninit();
        vectorised(
            #[inline(always)]
            |isa| {
                let (top, mut maxima, mut total, mut spread) = (T::extreme(row, true), 0.0, 0.0, 0.0);
                for (first, scores) in (0..).step_by(TERMS).zip(row.chunks(TERMS)) {
                    // SAFETY: the room holds a chunk, and is written before it is read.
                    let terms = unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast::<T>(), scores.len()) };
                    let mut count = 0u32;
                    for (term, &score) in terms.iter_mut().zip(scores) {
                        count += u32::from((score - top).is_zero());
                        *term = lesser_term(isa, score - top);
                    }
                    (maxima, total) = (maxima + f64::from(count), total + sum(terms));
                    if self.smoothing > 0.0 {
                        for (term, &score) in terms.iter_mut().zip(scores) {
                            *term = score - top;
                        }
                        for (term, &weight) in
                            terms.iter_mut().zip(self.pass.weights.map_or(&[][..], |all| &all[first..]))
                        {
                            *term = *term * weight;
                        }
                        spread += sum(terms);
                    }
                }
                (top, maxima - 1.0 + total, spread)
            },
        )
    }

    unsafe fn backward(&self, block: &Block, scores: Lines<T>, gradient: Lines<T>) {
        let (pass, count, classes) = (self.pass, block.count, self.pass.classes);
        let statistics = self.statistics.expect("the forward pass kept them");
        // A score's gradient is its probability times the factor, less its weight times the spread.
        let [mut tops, mut logs, mut factors, mut spreads]: [PerSample<T>; 4] = [[T::zero(); _]; 4];
        let mut is_counted: PerSample<u32> = [0; _];
        // SAFETY: the caller's promise.
        unsafe {
            for (at, sample) in (0..count).map(|at| (at, block.sample(at))) {
                let Some((_, weight)) = pass.target(sample, self.ignored) else { continue };
                let grad = *pass.value(sample);
                [tops[at], logs[at]] = statistics.at(sample, 0).cast::<[T; 2]>().read();
                factors[at] = T::nearest(grad * ((1.0 - self.smoothing) * weight + self.smoothing * self.mean_weight));
                (spreads[at], is_counted[at]) = (T::nearest(grad * self.smoothing / classes as f64), 1);
            }
            vectorised(
                #[inline(always)]
                |isa| {
                    let count = count.min(MOST_SAMPLES);
                    for class in 0..if self.by_class { classes } else { 0 } {
                        let (out, line) = (&mut gradient.line_mut(class)[..count], &scores.line(class)[..count]);
                        let weight = if self.smoothing > 0.0 { self.weight(class) } else { T::zero() };
                        for at in 0..count {
                            let share = vmath::exp(isa, line[at] - tops[at] - logs[at]);
                            let slope = share * factors[at] - weight * spreads[at];
                            out[at] = select_unpredictable(is_counted[at] == 0, T::zero(), slope);
                        }
                    }
                    for at in 0..if self.by_class { 0 } else { count } {
                        let (out, top, log, factor) = (gradient.line_mut(at), tops[at], logs[at], factors[at]);
                        if is_counted[at] == 0 {
                            out.fill(T::zero());
                            continue;
                        }
                        let (spread, weights) = (spreads[at], pass.weights.filter(|_| self.smoothing > 0.0));
                        let even = if weights.is_none() && self.smoothing > 0.0 { spread } else { T::zero() };
                        for (slope, &score) in out.iter_mut().zip(scores.line(at)) {
                            *slope = vmath::exp(isa, score - top - log) * factor - even;
                        }
                        for (slope, &weight) in out.iter_mut().zip(weights.unwrap_or(&[])) {
                            *slope = *slope - weight * spread;
                        }
                    }
                },
            );
            for (at, sample) in (0..count).map(|at| (at, block.sample(at))) {
                if let Some((class, weight)) = pass.target(sample, self.ignored) {
                    let slope = &mut *self.element(gradient, at, class);
                    *slope = *slope - T::nearest(*pass.value(sample) * ((1.0 - self.smoothing) * weight));
                }
            }
        }
    }
}
