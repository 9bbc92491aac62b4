//! The values that a grouped weight stands for.

use std::ops::Range;

use super::lanes::Words;
use super::{GROUP, LANES, Weight, group_scale, multiply_add, place, words_of};
use crate::backend::Packing;
use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::{Matrix, Vector, blocks};
use crate::parallel;
use crate::strided::Snapshot;

/// A row out of range is clamped, since another thread may have changed it after any check.
///
/// # Safety
/// The operands are those of [`Grouped::Unpack`](crate::backend::Grouped::Unpack) with a list.
pub unsafe fn rows(out: &Snapshot, weight: Weight, list: &Snapshot) {
    let (list, to, Packing { bits, rows, cols }) = (elements::<i64>(list), Matrix::<f32>::of(out), weight.packing);
    parallel::for_ranges(list.len(), 8 * out.numel(), &|own| {
        for (at, row) in own.map(|at| (at, (list[at] as usize).min(rows - 1))) {
            let (tile, lane) = (row / LANES, row % LANES);
            for (start, count) in blocks(cols, GROUP) {
                // SAFETY: the caller's promise, and each task has its own rows of the result.
                unsafe {
                    let block = weight.block(tile, start / GROUP);
                    let (scale, row_scale) = (group_scale(block, lane), weight.row_scales(tile)[lane]);
                    for column in 0..count {
                        let (offset, shift) = place(bits, lane, column);
                        let code = *block.add(offset) >> shift;
                        let byte = if bits == 4 { Packing::LEVELS[usize::from(code & 15)] } else { code };
                        to.at(at, start + column)
                            .write((i32::from(byte) - Packing::zero(bits)) as f32 * scale * row_scale);
                    }
                }
            }
        }
    });
}

/// # Safety
/// The operands are those of [`Grouped::Unpack`](crate::backend::Grouped::Unpack) with no list.
pub unsafe fn tiles(out: &Snapshot, weight: Weight, first: usize) {
    let (to, tiles) = (Matrix::<f32>::of(out), first..first + out.sizes[1] / LANES);
    parallel::for_ranges(weight.packing.groups(), out.numel(), &|groups| {
        // SAFETY: the caller's promise, and each task has its own rows of the result.
        unsafe { with_words!(weight, transposed(to, weight, tiles.clone(), groups)) }
    });
}

unsafe fn transposed<W: Words, const BITS: usize>(
    to: Matrix<f32>,
    weight: Weight,
    tiles: Range<usize>,
    groups: Range<usize>,
) {
    // SAFETY: as for `tiles`, and the processor has `W`'s instruction set.
    unsafe {
        W::Floats::compiled(
            #[inline(always)]
            move || {
                let offset = W::splat(-Packing::zero(BITS));
                for start in (groups.start * GROUP..weight.packing.cols.min(groups.end * GROUP)).step_by(8) {
                    for tile in tiles.clone() {
                        let block = weight.block(tile, start / GROUP);
                        let (words, scales) = (words_of::<W, BITS>(block, start / 8 % 4), W::scales(block));
                        let row_scales = weight.row_scale_vector::<W>(tile);
                        for at in 0..8.min(weight.packing.cols - start) {
                            // A product with a single 1 picks a column.
                            let (word, shift) = (at * BITS / 16, at * BITS % 16 * 2);
                            let levels = multiply_add::<W, BITS>(offset, words[word], 1 << shift).floats();
                            levels
                                .times(scales)
                                .times(row_scales)
                                .store(to.at(start + at, (tile - tiles.start) * LANES));
                        }
                    }
                }
            },
        )
    }
}
