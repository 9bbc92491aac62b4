//! The forward pass for a few queries, which is bound by reading the keys and values.
//!
//! Vectors run along the keys. The heads that share a key are scored together, so that it is read once.

use std::ops::Range;
use std::slice;

use super::{Float, Heads, masked, read_mask, shift};
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::gemm::{Matrix, Shape, blocks, multiply_by_dots, multiply_in_place};
use crate::backend::cpu::scratch::Scratch;
use crate::dtype::greater;
use crate::formula::reduce::fold_lanes;
use crate::formula::simd::vectorised;
use crate::formula::vmath;
use crate::parallel;

/// The most queries that are scored together.
const MOST_ROWS: usize = 32;
/// The elements in a tile of keys or values, and the most keys in it.
const TILE: usize = 16 << 10;
const MOST_KEYS: usize = 256;
const KEYS_AT_ONCE: usize = 8;
/// Fewer groups of heads than this have their keys cut into spans, which threads can share.
const LEAST_TASKS: usize = 16;
const LEAST_SPAN: usize = 1024;

/// For each query, a row of its weighted sum of values, then its greatest score, then its sum of weights.
type State<T> = Matrix<T>;

pub fn decode<T: Float>(heads: &Heads) {
    let group = group_size(heads);
    let (groups, rows, keys) = (heads.count() / group, group * heads.len, heads.visible_keys(heads.len));
    let span = keys.div_ceil((LEAST_TASKS / groups).min(keys / LEAST_SPAN).max(1));
    let (spans, pitch) = (keys.div_ceil(span), heads.width + 2);
    let work = (heads.count() * heads.len).saturating_mul(keys).saturating_mul((heads.depth + heads.width) / 2 + 8);
    let mut kept = Stage::<T>::new(groups * spans * rows * pitch);
    let states = (spans > 1).then(|| kept.room(pitch));
    parallel::for_ranges(groups * spans, work, &|tasks| {
        let (mut worker, mut own) = (Worker::new(heads, group), Stage::new(rows * pitch));
        for task in tasks {
            let (head, first) = (task / spans * group, task % spans * span);
            let state = states.map_or_else(|| own.room(pitch), |states| states.starting_at(task * rows, 0));
            // SAFETY: the group has these keys, and the state is this task's, as are the results if there is one span.
            unsafe {
                worker.attend(head, first..keys.min(first + span), state);
                if spans == 1 {
                    worker.finish(head, state, 1);
                }
            }
        }
    });
    if let Some(states) = states {
        let mut worker = Worker::new(heads, group);
        // SAFETY: the tasks have filled the states of every span.
        (0..groups)
            .for_each(|at| unsafe { worker.finish(at * group, states.starting_at(at * spans * rows, 0), spans) });
    }
}

/// How many consecutive heads are scored together. They have the same keys and values.
fn group_size(heads: &Heads) -> usize {
    let Some((&size, outer)) = heads.batch.split_last() else { return 1 };
    let sharing = [heads.keys, heads.values].map(|operand| size / operand.sizes[outer.len()]);
    let fits = |group: &usize| sharing.iter().all(|sharing| sharing.is_multiple_of(*group));
    (2..=sharing[0].min(MOST_ROWS / heads.len)).rfind(fits).unwrap_or(1)
}

struct Worker<'a, T> {
    heads: &'a Heads<'a>,
    group: usize,
    /// The keys in a tile.
    step: usize,
    /// A group's queries, and then their scores.
    scratch: Scratch,
    stage: Stage<T>,
}

impl<'a, T: Float> Worker<'a, T> {
    fn new(heads: &'a Heads<'a>, group: usize) -> Self {
        let step = (TILE / heads.depth.max(heads.width)).min(MOST_KEYS);
        let scratch = Scratch::new(group * heads.len * (heads.depth + step) * size_of::<T>());
        Worker { heads, group, step, scratch, stage: Stage::new(TILE) }
    }

    /// Fills the state of the group that starts at `head`, from some of its keys.
    ///
    /// # Safety
    /// It has these keys, at least one, and the state has a row for each of its queries.
    unsafe fn attend(&mut self, head: usize, keys: Range<usize>, state: State<T>) {
        let (heads @ &Heads { len, depth, width, .. }, stage) = (self.heads, &mut self.stage);
        let (rows, queries) = (self.group * len, Matrix::row_major(self.scratch.ptr::<T>(), depth));
        let scores = Matrix::row_major(queries.at(rows, 0), self.step);
        let [all_keys, all_values] = [heads.keys, heads.values].map(|operand| heads.matrix(operand, head));
        let value_lines =
            if all_values.has_contiguous_rows(width) { (width * all_values.dtype.size()).div_ceil(64) } else { 0 };
        // SAFETY: the caller's promise; the scratch and the stage were sized for these tiles.
        unsafe {
            for member in 0..self.group {
                let own = stage.read_rows(heads.matrix(heads.queries, head + member), len, depth);
                for (query, row) in (member * len..).take(len).enumerate() {
                    queries.at(row, 0).copy_from_nonoverlapping(own.at(query, 0), depth);
                    state.at(row, 0).write_bytes(0, width + 2);
                    state.at(row, width).write(T::neg_infinity());
                }
            }
            for (key, count) in blocks(keys.len(), self.step).map(|(at, count)| (keys.start + at, count)) {
                let scored = stage.read_rows(all_keys.at(0, key), count, depth);
                for (at, n) in blocks(count, KEYS_AT_ONCE) {
                    // The values arrive while the keys are scored. Loads start the core's own stream, as hints do not.
                    for own in (key + at..key + at + n).map(|key| all_values.at(0, key).ptr) {
                        (0..value_lines).for_each(|line| _ = own.add(64 * line).read_volatile());
                    }
                    let operands = [scores.starting_at(0, at), queries, scored.starting_at(at, 0)];
                    dot_products(Shape { m: rows, n, k: depth }, T::nearest(heads.scale), operands);
                }
                for row in 0..rows {
                    let scores = slice::from_raw_parts_mut(scores.at(row, 0), count);
                    mask_scores(heads, stage, scores, [head + row / len, row % len, key]);
                    weigh(scores, slice::from_raw_parts_mut(state.at(row, 0), width + 2));
                }
                let operands = [state, scores, stage.read_rows(all_values.at(0, key), count, width)];
                with_vector!(T, multiply_in_place(Shape { m: rows, n: width, k: count }, T::ONE, true, operands));
            }
        }
    }

    /// Merges the states of a group's spans, which follow each other, into its results.
    ///
    /// # Safety
    /// `attend` has filled them, and the results are the caller's to write.
    unsafe fn finish(&mut self, head: usize, states: State<T>, spans: usize) {
        let (heads @ &Heads { len, width, .. }, rows) = (self.heads, self.group * self.heads.len);
        for row in 0..rows {
            let [out, statistics] = [heads.out, heads.statistics].map(|x| heads.matrix(x, head + row / len));
            let (out, statistics) = (out.at(0, row % len), statistics.at(0, row % len));
            // SAFETY: the caller's promise, and the stage has room for a row.
            unsafe {
                let parts = (0..spans).map(|span| slice::from_raw_parts(states.at(span * rows + row, 0), width + 2));
                let top = shift(parts.clone().map(|part| part[width]).fold(T::neg_infinity(), greater));
                let tile = self.stage.rows_for(out, width);
                tile.ptr.write_bytes(0, width);
                let (sums, mut total) = (slice::from_raw_parts_mut(tile.ptr, width), T::zero());
                for part in parts {
                    let fade = if spans == 1 { T::ONE } else { (part[width] - top).exp() };
                    sums.iter_mut().zip(part).for_each(|(sum, &term)| *sum = *sum + term * fade);
                    total = total + part[width + 1] * fade;
                }
                let share = if total.is_zero() { total } else { total.recip() };
                sums.iter_mut().for_each(|sum| *sum = *sum * share);
                write_back(tile, out, 1, width);
                statistics.ptr.cast::<[T; 2]>().write([top, share]);
            }
        }
    }
}

/// Fills `out` with the scaled products of some contiguous rows with others. The backward pass must find the very scores
/// that the forward pass did, however the two group them.
///
/// # Safety
/// The matrices have this shape, which is not empty.
pub unsafe fn dot_products<T: Float>(Shape { m, n, k }: Shape, scale: T, [out, few, many]: [Matrix<T>; 3]) {
    // SAFETY: the caller's promise, and the vector is one that the processor has.
    unsafe {
        with_vector!(T, multiply_by_dots(Shape { m: n, n: m, k }, scale, [out.transposed(), many, few.transposed()]))
    }
}

/// Masks a query's scores, which start at `key`.
///
/// # Safety
/// The head has this query and these keys, and the stage has room for as many terms.
#[inline]
pub unsafe fn mask_scores<T: Float>(
    heads: &Heads,
    stage: &mut Stage<T>,
    scores: &mut [T],
    [head, query, key]: [usize; 3],
) {
    let count = scores.len();
    if let Some(mask) = heads.mask.map(|mask| heads.matrix(mask, head).at(key, query)) {
        // SAFETY: the caller's promise.
        let terms = unsafe { slice::from_raw_parts(read_mask(stage, mask, 1, count).ptr, count) };
        scores.iter_mut().zip(terms).for_each(|(score, &term)| *score = masked(*score, term));
    }
    scores[heads.visible_keys(query + 1).saturating_sub(key).min(count)..].fill(T::neg_infinity());
}

/// Turns a query's next scores into weights, and brings its state to their scale.
fn weigh<T: Float>(scores: &mut [T], state: &mut [T]) {
    let [sums @ .., top, total] = state else { unreachable!("a state ends in these") };
    vectorised(
        #[inline(always)]
        |isa| {
            let before = *top;
            *top = greater(fold_lanes(scores, T::neg_infinity(), |score| score, greater), before);
            let origin = shift(*top);
            for score in scores.iter_mut() {
                *score = vmath::exp(isa, *score - origin);
            }
            let fade = vmath::exp(isa, before - origin);
            *total = *total * fade + fold_lanes(scores, T::zero(), |weight| weight, |a, b| a + b);
            for sum in sums {
                *sum = *sum * fade;
            }
        },
    )
}
