//! The backward pass.
//!
//! A query's gradient is a sum over the keys, and a key's is one over the queries of every head that shares it. One
//! task for each head of keys finds both. Where that needs too much memory for sums, or leaves threads idle, blocks of
//! queries and spans of keys are tasks of their own. Either way the sums run in the same order, and give the same bits.

use std::ops::Range;
use std::slice;

use super::decode::{dot_products, mask_scores};
use super::tile::{KEYS, QUERIES, Queries, tiles};
use super::{Float, Heads, LEAST_QUERIES};
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::gemm::{Matrix, Shape, Vector, blocks, multiply_in_place};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::formula::simd::vectorised;
use crate::formula::vmath;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::Snapshot;

/// The most that all threads hold of the unrounded gradients of whole heads, and that each holds of a span.
const HEAD_SUMS_BYTES: usize = 8 << 20;
const SPAN_SUMS_BYTES: usize = 512 << 10;
const TILES: usize = 6;

/// Fills the gradients of the queries, keys and values. The last two have the same batch dimensions.
pub fn backward<V: Vector<Element = T>, T: Float>(heads: &Heads, grad: &Snapshot, gradients: [&Snapshot; 3]) {
    let shared = &gradients[1].sizes[..heads.batch.len()];
    let (groups, threads, work) = (shared.iter().product(), parallel::num_threads(), heads.work().saturating_mul(3));
    let key_bytes = (heads.depth + heads.width) * size_of::<T>();
    let sums_fit = heads.out.dtype() == T::DTYPE || heads.keys_len <= HEAD_SUMS_BYTES / key_bytes / threads.min(groups);
    let is_whole = sums_fit && (2 * groups > threads || work < 32 * PARALLEL_WORK);
    let span = if is_whole { heads.keys_len } else { (SPAN_SUMS_BYTES / key_bytes / KEYS).clamp(1, 8) * KEYS };
    let (spans, parts) = (heads.keys_len.div_ceil(span), heads.len.div_ceil(QUERIES));
    let worker = || Worker::<T> {
        heads,
        grad,
        scratch: Scratch::new(TILES * heads.tile_rows() * QUERIES * size_of::<T>()),
        stages: heads.stages(),
    };
    parallel::for_ranges(groups * spans, work, &|tasks| {
        let (mut worker, widths) = (worker(), [heads.depth, heads.width]);
        let mut stages = widths.map(|width| Stage::<T>::new(span * width));
        for (group, first) in tasks.map(|task| (task / spans, task % spans * span)) {
            let keys = first..heads.keys_len.min(first + span);
            let targets = [1, 2].map(|at| heads.matrix(gradients[at], member(heads, shared, group, 0)).at(0, first));
            let sums = [0, 1].map(|at| stages[at].rows_for(targets[at], widths[at]));
            // SAFETY: the heads have these keys, whose gradients are this task's, as are those of a whole group's
            // queries. The stages have room for a span.
            unsafe {
                for (sums, width) in sums.into_iter().zip(widths) {
                    (0..keys.len()).for_each(|key| sums.at(key, 0).write_bytes(0, width));
                }
                for head in (0..heads.count() / groups).map(|at| member(heads, shared, group, at)) {
                    for query in (0..heads.len).step_by(QUERIES) {
                        worker.block::<V>(head, query, keys.clone(), is_whole.then_some(gradients[0]), Some(sums));
                    }
                }
                (0..2).for_each(|at| write_back(sums[at], targets[at], keys.len(), widths[at]));
            }
        }
    });
    if !is_whole {
        parallel::for_ranges(heads.count() * parts, work, &|tasks| {
            let mut worker = worker();
            for (head, query) in tasks.map(|task| (task / parts, task % parts * QUERIES)) {
                // SAFETY: the head has these queries, whose gradients are this task's.
                unsafe { worker.block::<V>(head, query, 0..heads.keys_len, Some(gradients[0]), None) }
            }
        });
    }
}

/// One of the heads of queries that a head of keys serves, in a batch of keys of the `shared` sizes.
fn member(heads: &Heads, shared: &[usize], mut group: usize, mut at: usize) -> usize {
    let (mut head, mut step) = (0, 1);
    for (&size, &own) in heads.batch.iter().zip(shared).rev() {
        let members = size / own;
        head += (group % own * members + at % members) * step;
        (group, at, step) = (group / own, at / members, step * size);
    }
    head
}

/// The slope of a key that is masked out may have overflowed.
#[inline(always)]
fn weighted<T: Float>(slope: T, weight: T) -> T {
    if weight.is_zero() { weight } else { slope * weight }
}

struct Worker<'a, T> {
    heads: &'a Heads<'a>,
    grad: &'a Snapshot,
    scratch: Scratch,
    stages: [Stage<T>; 4],
}

impl<T: Float> Worker<'_, T> {
    /// Takes the block of queries from `first` on past some keys. It fills their part of `of_queries`, which needs all
    /// the keys, and adds to `sums`, which are rows for the gradients of those keys and of their values.
    ///
    /// # Safety
    /// The head has these queries and keys, and what is written is the caller's.
    unsafe fn block<V: Vector<Element = T>>(
        &mut self,
        head: usize,
        first: usize,
        keys: Range<usize>,
        of_queries: Option<&Snapshot>,
        sums: Option<[Matrix<T>; 2]>,
    ) {
        let (heads, [stage, query_stage, grad_stage, key_stage]) = (self.heads, &mut self.stages);
        let (depth, width, count) = (heads.depth, heads.width, QUERIES.min(heads.len - first));
        let visible = keys.start..keys.end.min(heads.visible_keys(first + count));
        if visible.is_empty() {
            return;
        } else if heads.len < LEAST_QUERIES {
            // SAFETY: the caller's promise.
            return unsafe { self.few_queries::<V>(head, visible, of_queries, sums) };
        }
        let [weights, slopes, loaded, given, of_loaded, terms] =
            tiles::<T, TILES>(&mut self.scratch, heads.tile_rows(), count);
        let block_of = |operand| heads.matrix(operand, head).at(0, first);
        let scored = Queries { range: first..first + count, loaded, mask: heads.mask.map(block_of) };
        let [all_keys, all_values] = [heads.keys, heads.values].map(|operand| heads.matrix(operand, head));
        let [mut shifts, mut shares, mut offsets] = [[T::zero(); QUERIES]; 3];
        let (statistics, scale, n) = (block_of(heads.statistics), T::nearest(heads.scale), weights.width);
        // SAFETY: the caller's promise, and each tile and stage has room for a block.
        unsafe {
            let queries = query_stage.read_rows(block_of(heads.queries), count, depth);
            let grad = grad_stage.read_rows(block_of(self.grad), count, width);
            loaded.load::<V>(queries, count, depth);
            given.load::<V>(grad, count, width);
            slopes.load::<V>(stage.read(block_of(heads.out), count, width), count, width);
            for query in 0..count {
                [shifts[query], shares[query]] = statistics.at(0, query).ptr.cast::<[T; 2]>().read();
            }
            let multiply = |a: &mut [T], b: &[T]| a.iter_mut().zip(b).for_each(|(a, &b)| *a = *a * b);
            vectorised(
                #[inline(always)]
                |_| {
                    multiply(slopes.elements(width), given.elements(width));
                    slopes.down_columns(width, &mut offsets, |term, sum| *sum = *sum + *term);
                },
            );
            for (step, m) in blocks(visible.len(), KEYS) {
                let key = visible.start + step;
                let keys = key_stage.read(all_keys.at(0, key), m, depth);
                scored.score::<V>(heads, [weights, terms], stage, keys, (key, m));
                let operands = [slopes.matrix(), stage.read(all_values.at(0, key), m, width), given.matrix()];
                multiply_in_place::<V>(Shape { m, n, k: width }, T::ONE, false, operands);
                vectorised(
                    #[inline(always)]
                    |isa| {
                        weights.down_columns(m, &mut shifts, |score, shift| *score = *score - *shift);
                        for score in weights.elements(m) {
                            *score = vmath::exp(isa, *score);
                        }
                        weights.down_columns(m, &mut shares, |weight, share| *weight = *weight * *share);
                        slopes.down_columns(m, &mut offsets, |slope, offset| *slope = *slope - *offset);
                        for (slope, &weight) in slopes.elements(m).iter_mut().zip(&*weights.elements(m)) {
                            *slope = weighted(*slope, weight);
                        }
                    },
                );
                let (weights, slopes) = (weights.matrix(), slopes.matrix());
                if let Some([of_keys, of_values]) = sums.map(|sums| sums.map(|sum| sum.starting_at(step, 0))) {
                    multiply_in_place::<V>(Shape { m, n: width, k: count }, T::ONE, true, [of_values, weights, grad]);
                    multiply_in_place::<V>(Shape { m, n: depth, k: count }, scale, true, [of_keys, slopes, queries]);
                }
                if of_queries.is_some() {
                    let operands = [of_loaded.matrix(), keys.transposed(), slopes];
                    multiply_in_place::<V>(Shape { m: depth, n, k: m }, scale, step > 0, operands);
                }
            }
            if let Some(of_queries) = of_queries {
                of_loaded.store::<V>(stage, block_of(of_queries), count, depth);
            }
        }
    }

    /// `block` for a head whose queries would leave most of a tile empty. Here vectors run along the keys.
    unsafe fn few_queries<V: Vector<Element = T>>(
        &mut self,
        head: usize,
        keys: Range<usize>,
        of_queries: Option<&Snapshot>,
        sums: Option<[Matrix<T>; 2]>,
    ) {
        let (heads, [stage, query_stage, grad_stage, key_stage]) = (self.heads, &mut self.stages);
        let Heads { len, depth, width, .. } = *heads;
        let (all, scale) = (Matrix::row_major(self.scratch.ptr::<T>(), heads.tile_rows()), T::nearest(heads.scale));
        let [weights, slopes, offsets, totals] = [0, 1, 2, 3].map(|at| all.starting_at(at * len, 0));
        let [all_keys, all_values, statistics] =
            [heads.keys, heads.values, heads.statistics].map(|x| heads.matrix(x, head));
        // SAFETY: the caller's promise, and the scratch has far more rows than these.
        unsafe {
            let queries = query_stage.read_rows(heads.matrix(heads.queries, head), len, depth);
            let grad = grad_stage.read_rows(heads.matrix(self.grad, head), len, width);
            let out = stage.read_rows(heads.matrix(heads.out, head), len, width);
            dot_products(Shape { m: len, n: len, k: width }, T::ONE, [offsets, grad, out]);
            for (step, count) in blocks(keys.len(), KEYS) {
                let key = keys.start + step;
                let (keys, shape) =
                    (key_stage.read_rows(all_keys.at(0, key), count, depth), |k| Shape { m: len, n: count, k });
                dot_products(shape(depth), scale, [weights, queries, keys]);
                dot_products(
                    shape(width),
                    T::ONE,
                    [slopes, grad, stage.read_rows(all_values.at(0, key), count, width)],
                );
                for query in 0..len {
                    let [weights, slopes] = [weights, slopes].map(|x| slice::from_raw_parts_mut(x.at(query, 0), count));
                    let [shift, share] = statistics.at(0, query).ptr.cast::<[T; 2]>().read();
                    let offset = *offsets.at(query, query);
                    mask_scores(heads, stage, weights, [head, query, key]);
                    vectorised(
                        #[inline(always)]
                        |isa| {
                            for (weight, slope) in weights.iter_mut().zip(slopes) {
                                *weight = vmath::exp(isa, *weight - shift) * share;
                                *slope = weighted(*slope - offset, *weight);
                            }
                        },
                    );
                }
                if let Some([of_keys, of_values]) = sums.map(|sums| sums.map(|sum| sum.starting_at(step, 0))) {
                    let shape = |n| Shape { m: count, n, k: len };
                    multiply_in_place::<V>(shape(width), T::ONE, true, [of_values, weights.transposed(), grad]);
                    multiply_in_place::<V>(shape(depth), scale, true, [of_keys, slopes.transposed(), queries]);
                }
                if of_queries.is_some() {
                    multiply_in_place::<V>(
                        Shape { m: len, n: depth, k: count },
                        scale,
                        step > 0,
                        [totals, slopes, keys],
                    );
                }
            }
            if let Some(of_queries) = of_queries {
                let totals = Grid::packed(totals.ptr.cast(), T::DTYPE, heads.tile_rows());
                heads.matrix(of_queries, head).copy_from(totals, depth, len);
            }
        }
    }
}
