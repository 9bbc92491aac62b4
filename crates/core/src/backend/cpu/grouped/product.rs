//! Products with a grouped weight. Each group's sum is an exact integer, and the groups are added in order, so a row's result
//! has the same bits whichever kernel finds it.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::mem::MaybeUninit;
use std::ops::Range;

use super::inputs::{self, Group};
use super::lanes::Words;
use super::{GROUP, LANES, Weight, multiply_add, words_of};
use crate::backend::Packing;
use crate::backend::cpu::gemm::{Matrix, Vector, blocks, prefetch};
use crate::backend::cpu::scratch::Scratch;
use crate::parallel;
use crate::strided::Snapshot;

/// With more rows it pays to widen the codes once for all of them.
const FEW_ROWS: usize = 6;
/// One row takes a tile from each of so many parts of the weight at a time, since a core reads several streams faster.
const STREAMS: usize = 4;
const AHEAD_BYTES: usize = 512;
/// The rows and the tiles whose sums are in registers together.
const ROWS: usize = 4;
const TILES: usize = 2;
/// The groups that are widened at a time, which stay in the first-level cache.
const PANEL_GROUPS: usize = 12;
/// The rows that pass over them. Their groups stay in the second-level cache, unless they are very long.
const MOST_ROWS: usize = 128;
const INPUT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
struct Product {
    weight: Weight,
    out: Matrix<f32>,
    /// For each row of the input, all its groups.
    groups: *mut Group,
    bias: Option<*const f32>,
}

// SAFETY: it is only addresses, and each task writes its own part of the result.
unsafe impl Sync for Product {}

/// # Safety
/// The operands are those of [`Grouped::Product`](crate::backend::Grouped::Product).
pub unsafe fn product(out: &Snapshot, input: &Snapshot, weight: Weight, bias: Option<&Snapshot>) {
    let (Packing { rows: width, cols, .. }, tiles) = (weight.packing, weight.packing.tiles());
    let row_bytes = weight.packing.groups() * size_of::<Group>();
    let (m, most_rows) = (input.numel() / cols, (INPUT_BYTES / row_bytes).clamp(MOST_ROWS / 4, MOST_ROWS));
    let step = m.div_ceil(m.div_ceil(most_rows).max(1)).next_multiple_of(ROWS).max(1);
    let mut scratch = Scratch::new(step * row_bytes);
    let (groups, bias) = (scratch.ptr(), bias.map(|bias| bias.ptr().cast_const().cast()));
    let whole = &Product { weight, out: Matrix::row_major(out.ptr().cast(), width), groups, bias };
    let rows_in = Matrix::<f32>::row_major(input.ptr().cast(), cols);
    let round = if weight.packing.bits == 4 { inputs::round::<4> } else { inputs::round::<8> };
    let work = |rows: usize| (width * cols).saturating_mul(rows + 3) / 4;
    let (parts, unit) = if m == 1 { (STREAMS, 1) } else { (1, TILES) };
    let gap = tiles.div_ceil(parts);
    if m <= FEW_ROWS {
        parallel::note_weight(weight.tile(0), parts, gap * weight.tile_bytes);
    }
    // A token's products are many and brief, and giving up the host's lock for each could cost more than they do.
    let _host_lock = (work(m) < parallel::BRIEF_WORK).then(parallel::keep_host_lock);
    parallel::blocking(work(m), &|| {
        for (first, count) in blocks(m, step) {
            let (input, product) =
                (rows_in.starting_at(first, 0), &Product { out: whole.out.starting_at(first, 0), ..*whole });
            // SAFETY: the caller's promise; the scratch has room for these rows, and each task has its own.
            parallel::for_ranges(count, 4 * count * cols, &|rows| unsafe { round(product.groups, input, rows, cols) });
            // One copy holds all that a worker needs, since each cache line that it follows may have to come from this core.
            let product = *product;
            parallel::for_ranges(gap.div_ceil(unit), work(count), &move |units| {
                let own = units.start * unit..gap.min(units.end * unit);
                // SAFETY: the caller's promise, and each task has its own columns.
                unsafe { with_words!(product.weight, multiply(&product, count, own, parts)) }
            });
        }
    });
}

/// # Safety
/// The product has these rows, and these tiles in each of its `parts`. Their results are the caller's to write.
unsafe fn multiply<W: Words, const BITS: usize>(product: &Product, rows: usize, tiles: Range<usize>, parts: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if parts == STREAMS {
            return product.stream::<W, BITS, 1, STREAMS>(0, tiles);
        }
        for strip in tiles.clone().step_by(TILES).map(|tile| tile..tiles.end.min(tile + TILES)) {
            if rows == 1 || rows > FEW_ROWS {
                product.through_panels::<W, BITS>(rows, strip);
                continue;
            }
            for (row, count) in blocks(rows, if rows == 4 { 2 } else { 3 }) {
                match count {
                    2 => product.stream::<W, BITS, 2, 1>(row, strip.clone()),
                    _ => product.stream::<W, BITS, 3, 1>(row, strip.clone()),
                }
            }
        }
    }
}

/// The widened blocks of a strip of tiles, for one group.
struct Slice<W: Words> {
    words: [[W; TILES]; GROUP / 2],
    scales: [W::Floats; TILES],
}

/// Every method needs rows and tiles that the product has, and `W`'s instruction set.
impl Product {
    /// Multiplies `COUNT` rows by the codes as they arrive from memory, for these tiles of each of `SIDES` parts.
    unsafe fn stream<W: Words, const BITS: usize, const COUNT: usize, const SIDES: usize>(
        &self,
        first: usize,
        tiles: Range<usize>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            W::Floats::compiled(
                #[inline(always)]
                move || {
                    let (weight, groups, bytes) =
                        (self.weight, self.weight.packing.groups(), Packing::block_bytes(BITS));
                    let (count, gap) = (weight.packing.tiles(), weight.packing.tiles().div_ceil(SIDES));
                    for tile in tiles {
                        let mut blocks = [weight.block(0, 0); SIDES];
                        for side in 0..SIDES {
                            blocks[side] = weight.block((tile + side * gap).min(count - 1), 0);
                        }
                        let (mut totals, mut inputs) =
                            ([[W::Floats::splat(0.0); SIDES]; COUNT], self.groups.add(first * groups));
                        for _ in 0..groups {
                            let mut sums = [[W::splat(0); SIDES]; COUNT];
                            for row in 0..COUNT {
                                sums[row] = [W::splat((*inputs.add(row * groups)).offset); SIDES];
                            }
                            for quarter in 0..4 {
                                for side in 0..SIDES {
                                    if BITS == 8 || quarter % 2 == 0 {
                                        prefetch(blocks[side].wrapping_add(AHEAD_BYTES + quarter * LANES * BITS));
                                    }
                                    let words = words_of::<W, BITS>(blocks[side], quarter);
                                    for at in 0..BITS / 2 {
                                        for row in 0..COUNT {
                                            let input = (*inputs.add(row * groups)).word(quarter * BITS / 2 + at);
                                            sums[row][side] =
                                                multiply_add::<W, BITS>(sums[row][side], words[at], input);
                                        }
                                    }
                                }
                            }
                            for side in 0..SIDES {
                                let scales = W::scales(blocks[side]);
                                for row in 0..COUNT {
                                    let scales = scales.times(W::Floats::splat((*inputs.add(row * groups)).scale));
                                    totals[row][side] = sums[row][side].floats().times_plus(scales, totals[row][side]);
                                }
                                blocks[side] = blocks[side].add(bytes);
                            }
                            inputs = inputs.add(1);
                        }
                        for side in (0..SIDES).filter(|side| tile + side * gap < count) {
                            for row in 0..COUNT {
                                self.store::<W>(totals[row][side], first + row, tile + side * gap);
                            }
                        }
                    }
                },
            )
        }
    }

    /// Multiplies up to [`MOST_ROWS`] rows by a strip of tiles. A spare row or tile repeats the last.
    unsafe fn through_panels<W: Words, const BITS: usize>(&self, rows: usize, strip: Range<usize>) {
        // SAFETY: the caller's promise. Slices and totals are written before they are read.
        unsafe {
            W::Floats::compiled(
                #[inline(always)]
                move || {
                    let mut panel = MaybeUninit::<[Slice<W>; PANEL_GROUPS]>::uninit();
                    let mut totals = MaybeUninit::<[[W::Floats; TILES]; MOST_ROWS]>::uninit();
                    let (panel, totals) =
                        (panel.as_mut_ptr().cast::<Slice<W>>(), totals.as_mut_ptr().cast::<[W::Floats; TILES]>());
                    totals.write_bytes(0, rows.next_multiple_of(ROWS));
                    let groups = self.weight.packing.groups();
                    for (start, len) in blocks(groups, groups.div_ceil(groups.div_ceil(PANEL_GROUPS))) {
                        for side in 0..TILES {
                            for at in 0..len {
                                let block = self.weight.block((strip.start + side).min(strip.end - 1), start + at);
                                for line in 0..Packing::block_bytes(BITS).div_ceil(64) {
                                    prefetch(block.wrapping_add(TILES * self.weight.tile_bytes + 64 * line));
                                }
                                (&raw mut (*panel.add(at)).scales[side]).write(W::scales(block));
                                for quarter in 0..4 {
                                    let words = words_of::<W, BITS>(block, quarter);
                                    for word in 0..BITS / 2 {
                                        (&raw mut (*panel.add(at)).words[quarter * BITS / 2 + word][side])
                                            .write(words[word]);
                                    }
                                }
                            }
                        }
                        self.add_panel::<W, BITS>(std::slice::from_raw_parts(panel, len), start, rows, totals);
                    }
                    for row in 0..rows {
                        for side in 0..strip.len() {
                            self.store::<W>((*totals.add(row))[side], row, strip.start + side);
                        }
                    }
                },
            )
        }
    }

    /// Adds the terms of the groups from `start` on to the totals, which have room for whole bands of rows.
    unsafe fn add_panel<W: Words, const BITS: usize>(
        &self,
        panel: &[Slice<W>],
        start: usize,
        rows: usize,
        totals: *mut [W::Floats; TILES],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            W::Floats::compiled(
                #[inline(always)]
                move || {
                    for first in (0..rows).step_by(ROWS) {
                        let mut inputs = [self.groups; ROWS];
                        for row in 0..ROWS {
                            inputs[row] =
                                self.groups.add((first + row).min(rows - 1) * self.weight.packing.groups() + start);
                        }
                        for (at, slice) in panel.iter().enumerate() {
                            let mut sums = [[W::splat(0); TILES]; ROWS];
                            for row in 0..ROWS {
                                sums[row] = [W::splat((*inputs[row].add(at)).offset); TILES];
                            }
                            for quarter in 0..4 {
                                for word in quarter * BITS / 2..(quarter + 1) * BITS / 2 {
                                    for row in 0..ROWS {
                                        let input = (*inputs[row].add(at)).word(word);
                                        for side in 0..TILES {
                                            sums[row][side] = multiply_add::<W, BITS>(
                                                sums[row][side],
                                                slice.words[word][side],
                                                input,
                                            );
                                        }
                                    }
                                }
                            }
                            for row in 0..ROWS {
                                let scale = W::Floats::splat((*inputs[row].add(at)).scale);
                                for side in 0..TILES {
                                    let total = &mut (*totals.add(first + row))[side];
                                    *total =
                                        sums[row][side].floats().times_plus(slice.scales[side].times(scale), *total);
                                }
                            }
                        }
                    }
                },
            )
        }
    }

    #[inline(always)]
    unsafe fn store<W: Words>(&self, totals: W::Floats, row: usize, tile: usize) {
        let (to, lanes) = (self.out.at(row, tile * LANES), LANES.min(self.weight.packing.rows - tile * LANES));
        // SAFETY: the caller's promise, and only the result's own lanes are touched.
        unsafe {
            let scaled = totals.times(self.weight.row_scale_vector::<W>(tile));
            let results = match self.bias {
                Some(bias) => scaled.plus(W::Floats::load_first(bias.add(tile * LANES), lanes)),
                None => scaled,
            };
            // A masked store is slow on some processors.
            if lanes == LANES { results.store(to) } else { results.store_first(to, lanes) }
        }
    }
}
