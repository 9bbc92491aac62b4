//! The passes for the output and for the input, where the images are channels-last. Vectors run along the channels, and
//! each result has the bits that `passes` gives it.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::transforms::{POINTS, has_zero, of_filter, of_pixels, of_products};
use crate::backend::cpu::chain::Tail;
use crate::backend::cpu::conv::array::{Array, CHANNEL, IMAGE, SPACE};
use crate::backend::cpu::conv::plan::Problem;
use crate::backend::cpu::conv::{Shared, part, parts};
use crate::backend::cpu::gemm::{Block, FloatVector, MAX_LANES, Matrix, Shape, prefetch};
use crate::backend::cpu::packed::{self, Packer};
use crate::backend::cpu::scratch::{Memory, Scratch};
use crate::dtype::DType;
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// The tiles that are multiplied at a time, unless a few more would be all of them.
const TILES: usize = 48;
const MOST_TILES: usize = 64;
/// The result's channels that are multiplied at a time, at least.
const CHANNELS: usize = 32;

struct Pass {
    problem: Problem,
    inputs: usize,
    outputs: usize,
    /// The tiles down and across an image, and how far the first starts before the source.
    grid: [usize; 2],
    margins: [isize; 2],
    /// The result's channels of a task.
    group: usize,
    zeros: Shared<f32>,
    bias: Shared<f32>,
    tail: Tail,
}

/// A matrix of a row for each tile, at each of the 16 points.
#[derive(Clone, Copy)]
struct Points {
    first: Matrix<f32>,
    stride: usize,
}

impl Points {
    /// Spare lines keep the rows and the matrices out of each other's cache sets.
    fn new(tiles: usize, channels: usize) -> Points {
        let pitch = if channels.is_multiple_of(256) { channels + MAX_LANES } else { channels };
        Points { first: Matrix::row_major(std::ptr::null_mut(), pitch), stride: (tiles * pitch) | MAX_LANES }
    }

    fn bytes(self) -> usize {
        POINTS * self.stride * size_of::<f32>()
    }

    fn at(self, memory: *mut u8) -> Points {
        Points { first: Matrix { ptr: memory.cast(), ..self.first }, ..self }
    }

    #[inline(always)]
    fn matrix(self, point: usize) -> Matrix<f32> {
        Matrix { ptr: self.first.ptr.wrapping_add(point * self.stride), ..self.first }
    }
}

/// Solves the problem, unless a tap is 0 or the result is not finite. The filters are those of `weight`.
///
/// # Safety
/// The arrays are valid, and the processor has `V`'s instruction set. The source and the results are dense `float32`
/// images, apart from each other, with whole vectors of channels. The bias and the tail are those of the results.
pub unsafe fn try_solve<V: FloatVector>(
    problem: Problem,
    weight: &Snapshot,
    bias: Option<*mut f32>,
    tail: Tail,
) -> Result<bool> {
    let ([outputs, _, inputs, ..], [_, down, across]) = (problem.filters.sizes, problem.walks);
    let mut zeros = Memory::default();
    let zeros = zeros.zeroed(inputs.max(outputs)).as_mut_ptr();
    let margin = |padding: usize| if down.is_transposed { 2 - padding as isize } else { padding as isize };
    let pass = Pass {
        problem,
        inputs,
        outputs,
        grid: [down, across].map(|walk| walk.results().div_ceil(2)),
        margins: [down, across].map(|walk| margin(walk.axis.padding)),
        group: CHANNELS.max(V::TILE_COLS),
        zeros: Shared(zeros),
        bias: Shared(bias.unwrap_or(zeros)),
        tail,
    };
    let (tiles, groups) = (problem.source.sizes[IMAGE] * pass.grid[0] * pass.grid[1], outputs.div_ceil(pass.group));
    let blocks = if tiles <= MOST_TILES { 1 } else { tiles.div_ceil(TILES) };
    let (matrix_len, is_sound) = (inputs * pass.group, AtomicBool::new(true));
    let pack_all = |memory: *mut u8| {
        let memory = Shared(memory.cast::<f32>());
        parallel::run(groups, POINTS * inputs * outputs, &|group| {
            // SAFETY: the caller's promise, and the memory was sized for the filters.
            is_sound.fetch_and(unsafe { pass.pack::<V>(memory.at(group * POINTS * matrix_len), group) }, Relaxed);
        });
        is_sound.load(Relaxed)
    };
    // With a single block each filter is used once, so it is transformed just before.
    let (group_bytes, plan) = (POINTS * matrix_len * size_of::<f32>(), [down.is_transposed.into()]);
    let form = packed::kept_or_new(weight, Packer::WinogradPanels, &plan, groups * group_bytes, blocks > 1, &pack_all)?;
    let shared = form.as_ref().map(|form| Shared(form.ptr().cast::<f32>()));

    let bound = |block: usize| (tiles.div_ceil(2) * block / blocks * 2).min(tiles);
    let [pixels, products] = [inputs, pass.group].map(|channels| Points::new(tiles.min(MOST_TILES), channels));
    // Every piece transforms the pixels of the blocks that it touches.
    let pieces = (parallel::num_threads() * blocks.div_ceil(4).min(4)).min(blocks * groups);
    parallel::run(pieces, (4 * tiles).saturating_mul(inputs * outputs), &|piece| {
        let starts = [0, pixels.bytes(), pixels.bytes() + products.bytes()];
        let mut scratch = Scratch::new(starts[2] + if shared.is_some() { 0 } else { group_bytes });
        let starts = starts.map(|at| scratch.ptr::<u8>().wrapping_add(at));
        let (pixels, products) = (pixels.at(starts[0]), products.at(starts[1]));
        let tasks = blocks * groups * piece / pieces..blocks * groups * (piece + 1) / pieces;
        for task in tasks.clone().take_while(|_| is_sound.load(Relaxed)) {
            let (block, group) = (bound(task / groups)..bound(task / groups + 1), task % groups);
            let channels = part(outputs, pass.group, group);
            let filters = |matrix: usize| match &shared {
                Some(shared) => shared.at((group * POINTS + matrix) % (groups * POINTS) * matrix_len),
                None => starts[2].cast::<f32>().wrapping_add(matrix % POINTS * matrix_len),
            };
            // SAFETY: the caller's promise; the scratch holds a block, and each task has its own results.
            unsafe {
                if task == tasks.start || group == 0 {
                    pass.spread::<V>(pixels, block.clone());
                }
                if shared.is_none() && !pass.pack::<V>(filters(0), group) {
                    return is_sound.store(false, Relaxed);
                }
                let shape = Shape { m: block.len(), n: channels.len(), k: inputs };
                for point in 0..POINTS {
                    let panels = [filters(point).cast_const(), filters(point + 1)];
                    Block::new(shape, [products.matrix(point), pixels.matrix(point)], panels).multiply::<V>();
                }
                if !pass.collect::<V>(products, block, channels) {
                    is_sound.store(false, Relaxed);
                }
            }
        }
    });
    Ok(is_sound.into_inner())
}

impl Pass {
    /// Transforms the filters of a group into panels, for one point after another. Tells whether no tap is 0.
    unsafe fn pack<V: FloatVector>(&self, memory: *mut f32, group: usize) -> bool {
        let (channels, inputs) = (part(self.outputs, self.group, group), self.inputs);
        let mut scratch = Scratch::new(9 * inputs * V::TILE_COLS * size_of::<f32>());
        for lanes in parts(channels.clone(), V::TILE_COLS) {
            let (from, width) = (self.problem.filters.narrowed(IMAGE, &lanes), lanes.len());
            let strides = [1, 0, 9 * width, 0, 3 * width, width].map(|stride| stride as isize);
            let (taps, panel) = (scratch.ptr::<f32>(), memory.wrapping_add((lanes.start - channels.start) * inputs));
            // SAFETY: the caller's promise; the scratch holds a panel's taps, and `memory` the group's panels.
            unsafe {
                Array { ptr: taps.cast(), dtype: DType::F32, sizes: from.sizes, strides }.copy_from(&from);
                if has_zero(std::slice::from_raw_parts(taps, 9 * inputs * width)) {
                    return false;
                }
                V::compiled(
                    #[inline(always)]
                    move || {
                        for input in 0..inputs {
                            for lane in (0..width).step_by(V::LANES) {
                                let mut square = [[V::splat(0.0); 3]; 3];
                                for tap in 0..9 {
                                    let given = if self.problem.walks[1].is_transposed { 8 - tap } else { tap };
                                    square[tap / 3][tap % 3] = V::load(taps.add((9 * input + given) * width + lane));
                                }
                                let (square, to) = (of_filter(square), panel.add(input * V::TILE_COLS + lane));
                                for point in 0..POINTS {
                                    square[point / 4][point % 4].store(to.add(point * inputs * self.group));
                                }
                            }
                        }
                    },
                )
            }
        }
        true
    }

    /// Which pixel of `images` is at each place of a tile's square, which starts `margins` before its results.
    #[inline(always)]
    fn square<const N: usize>(&self, images: &Array, tile: usize, margins: [isize; 2]) -> [[Option<usize>; N]; N] {
        let ([down, across], [height, width]) = (self.grid, [images.sizes[SPACE + 1], images.sizes[SPACE + 2]]);
        let (image, corner) = (tile / across / down, [tile / across % down, tile % across]);
        let mut square = [[None; N]; N];
        for row in 0..N {
            for column in 0..N {
                let y = (2 * corner[0] + row).wrapping_add_signed(-margins[0]);
                let x = (2 * corner[1] + column).wrapping_add_signed(-margins[1]);
                square[row][column] = (y < height && x < width).then(|| (image * height + y) * width + x);
            }
        }
        square
    }

    /// Fills `points` with the transforms of each tile's pixels.
    unsafe fn spread<V: FloatVector>(&self, points: Points, tiles: Range<usize>) {
        let (source, channels) = (&self.problem.source, self.problem.source.sizes[CHANNEL]);
        // SAFETY: the caller's promise; only pixels that exist are read.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    for (row, tile) in tiles.enumerate() {
                        let (pixels, mut starts) =
                            (self.square::<4>(source, tile, self.margins), [self.zeros.0; POINTS]);
                        for at in 0..POINTS {
                            if let Some(pixel) = pixels[at / 4][at % 4] {
                                starts[at] = source.ptr.cast::<f32>().add(pixel * channels);
                            }
                        }
                        for channel in (0..channels / V::LANES).map(|vector| vector * V::LANES) {
                            let mut square = [[V::splat(0.0); 4]; 4];
                            for at in 0..POINTS {
                                square[at / 4][at % 4] = V::load(starts[at].add(channel));
                            }
                            let square = of_pixels(square);
                            for point in 0..POINTS {
                                square[point / 4][point % 4].store(points.matrix(point).at(row, 0).add(channel));
                            }
                        }
                    }
                },
            )
        }
    }

    /// Turns products into these channels of each tile's results. Tells whether all are finite.
    unsafe fn collect<V: FloatVector>(&self, points: Points, tiles: Range<usize>, channels: Range<usize>) -> bool {
        let (results, mut lanes) = (&self.problem.results, [0.0; MAX_LANES]);
        // SAFETY: the caller's promise; only pixels that exist are written.
        unsafe {
            V::compiled(
                #[inline(always)]
                || {
                    let (zero, mut witness, tail) = (V::splat(0.0), V::splat(0.0), self.tail);
                    let (first, pitch) = (results.ptr.cast::<f32>(), self.outputs);
                    for (row, tile) in tiles.clone().enumerate() {
                        let (pixels, mut rows) = (self.square::<2>(results, tile, [0; 2]), [0; 4]);
                        for at in 0..4 {
                            // One that does not exist stands on the first, which is stored after it.
                            rows[at] = pixels[at / 2][at % 2].or(pixels[0][0]).unwrap_or(0);
                        }
                        for column in (0..channels.len() / V::LANES).map(|vector| vector * V::LANES) {
                            let (channel, mut square) = (channels.start + column, [[zero; 4]; 4]);
                            for point in 0..POINTS {
                                square[point / 4][point % 4] = V::load(points.matrix(point).at(row, 0).add(column));
                            }
                            let ([[a, b], [c, d]], bias) = (of_products(square), V::load(self.bias.at(channel)));
                            witness = witness.plus(a.plus(b).times_plus(zero, c.plus(d).times(zero)));
                            let mut values = [[a.plus(bias)], [b.plus(bias)], [c.plus(bias)], [d.plus(bias)]];
                            tail.apply(&mut values, rows, channel);
                            for at in (0..4).rev() {
                                values[at][0].store(first.add(rows[at] * pitch + channel));
                                prefetch(first.wrapping_add((rows[at] + 4) * pitch + channel));
                                tail.prefetch(rows[at] + 4, channel);
                            }
                        }
                    }
                    witness.store(lanes.as_mut_ptr());
                },
            )
        }
        lanes.iter().all(|&lane| lane == 0.0)
    }
}
