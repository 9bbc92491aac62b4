//! The forward pass, for blocks of queries.

use super::tile::{KEYS, QUERIES, Queries, tiles};
use super::{Float, Heads, shift};
use crate::backend::cpu::gemm::{Shape, Vector, blocks, multiply_in_place};
use crate::backend::cpu::scratch::Scratch;
use crate::dtype::greater;
use crate::formula::simd::vectorised;
use crate::formula::vmath;
use crate::parallel;

pub fn forward<V: Vector<Element = T>, T: Float>(heads: &Heads) {
    let Heads { len, depth, width, .. } = *heads;
    let (parts, rows) = (len.div_ceil(QUERIES), heads.tile_rows());
    parallel::for_ranges(heads.count() * parts, heads.work(), &|tasks| {
        let mut scratch = Scratch::new(4 * rows * QUERIES * size_of::<T>());
        let [mut stage, mut mask_stage] = heads.stages::<T, 2>();
        for (head, first) in tasks.map(|task| (task / parts, task % parts * QUERIES)) {
            let count = QUERIES.min(len - first);
            let [scores, loaded, mixed, terms] = tiles::<T, 4>(&mut scratch, rows, count);
            let (mut tops, mut totals) = ([T::neg_infinity(); QUERIES], [T::zero(); QUERIES]);
            let block_of = |operand| heads.matrix(operand, head).at(0, first);
            let queries = Queries { range: first..first + count, loaded, mask: heads.mask.map(block_of) };
            let [all_keys, all_values] = [heads.keys, heads.values].map(|operand| heads.matrix(operand, head));
            // SAFETY: the head has these queries and keys, each tile and stage has room for them, and the results are
            // this task's.
            unsafe {
                loaded.load::<V>(stage.read(block_of(heads.queries), count, depth), count, depth);
                for (key, keys) in blocks(heads.visible_keys(first + count), KEYS) {
                    let scored = stage.read(all_keys.at(0, key), keys, depth);
                    queries.score::<V>(heads, [scores, terms], &mut mask_stage, scored, (key, keys));
                    vectorised(
                        #[inline(always)]
                        |isa| {
                            let mut fades = tops;
                            scores.down_columns(keys, &mut tops, |score, top| *top = greater(*score, *top));
                            let (mut shifts, mut sums) = (tops.map(shift), [T::zero(); QUERIES]);
                            scores.down_columns(keys, &mut shifts, |score, shift| *score = *score - *shift);
                            for score in scores.elements(keys) {
                                *score = vmath::exp(isa, *score);
                            }
                            scores.down_columns(keys, &mut sums, |weight, sum| *sum = *sum + *weight);
                            if key == 0 {
                                return totals = sums;
                            }
                            for query in 0..scores.width.min(QUERIES) {
                                fades[query] = vmath::exp(isa, fades[query] - shifts[query]);
                                totals[query] = totals[query] * fades[query] + sums[query];
                            }
                            mixed.down_columns(width, &mut fades, |sum, fade| *sum = *sum * *fade);
                        },
                    );
                    let values = stage.read(all_values.at(0, key), keys, width).transposed();
                    let shape = Shape { m: width, n: mixed.width, k: keys };
                    multiply_in_place::<V>(shape, T::ONE, key > 0, [mixed.matrix(), values, scores.matrix()]);
                }
                vectorised(
                    #[inline(always)]
                    |_| {
                        for total in &mut totals {
                            *total = if total.is_zero() { *total } else { total.recip() };
                        }
                        mixed.down_columns(width, &mut totals, |sum, share| *sum = *sum * *share);
                    },
                );
                mixed.store::<V>(&mut stage, block_of(heads.out), count, width);
                let statistics = block_of(heads.statistics);
                for query in 0..count {
                    statistics.at(0, query).ptr.cast::<[T; 2]>().write([shift(tops[query]), totals[query]]);
                }
            }
        }
    });
}
