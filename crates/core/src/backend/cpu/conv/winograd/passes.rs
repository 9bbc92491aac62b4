//! The three passes, where the images are planes. Vectors run along the tiles of a row.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Problem;
use super::transforms::{POINTS, both_ways, has_zero, of_filter, of_pixels, of_products};
use crate::backend::Role;
use crate::backend::cpu::conv::{Shared, part, parts};
use crate::backend::cpu::gemm::{
    GemmElement, MAX_LANES, Matrix, Shape, Vector, copy_block, gemm, multiply_in_place, prefetch,
};
use crate::backend::cpu::packed::{self, Packer};
use crate::backend::cpu::scratch::Scratch;
use crate::error::Result;
use crate::parallel;
use crate::storage::{Buffer, Device};

/// The tiles and the output channels that are multiplied at a time.
const TILES: usize = 64;
const CHANNELS: usize = 48;
const PITCH: usize = TILES + MAX_LANES;
/// The output channels at a time where each task transforms its own filters.
const OWN_CHANNELS: usize = 6;
/// The sums for the weight are cut into two to eight shares, which together hold about this many weights.
const SHARED_WEIGHTS: usize = 1 << 18;
/// The blocks of tiles whose sums for the weight are carried in single precision.
const NARROW_BLOCKS: usize = 64;

/// A batch of planes, and how far its first tile starts before them.
struct Images {
    data: Shared<f32>,
    channels: usize,
    sizes: [usize; 2],
    margins: [isize; 2],
}

/// Neighbouring tiles of one row, at most a vector of them.
struct Run {
    image: usize,
    corner: [usize; 2],
    /// Within the block.
    at: usize,
    len: usize,
}

/// The transforms of a block of tiles: a matrix of a row for each channel, at each of the 16 points.
#[derive(Clone, Copy)]
struct Points {
    ptr: *mut f32,
    pitch: usize,
    /// A spare line keeps the matrices out of each other's cache sets.
    stride: usize,
}

// SAFETY: it is only an address. The unsafe code that follows it answers for races.
unsafe impl Sync for Points {}

impl Points {
    fn len(rows: usize, pitch: usize) -> usize {
        POINTS * (rows * pitch + MAX_LANES)
    }

    fn new(ptr: *mut f32, rows: usize, pitch: usize) -> Points {
        Points { ptr, pitch, stride: Points::len(rows, pitch) / POINTS }
    }

    fn starting_at(self, row: usize) -> Points {
        Points { ptr: self.ptr.wrapping_add(row * self.pitch), ..self }
    }

    #[inline(always)]
    fn matrix(self, point: usize) -> Matrix<f32> {
        Matrix::row_major(self.ptr.wrapping_add(point * self.stride), self.pitch)
    }
}

impl Images {
    fn tiles(&self) -> [usize; 2] {
        self.sizes.map(|size| size.div_ceil(2))
    }

    /// The runs of a block of this batch's tiles.
    fn runs(&self, block: Range<usize>, lanes: usize) -> Vec<Run> {
        let ([down, across], mut runs, mut tile) = (self.tiles(), Vec::with_capacity(MAX_LANES), block.start);
        while tile < block.end {
            let (row, column) = (tile / across, tile % across);
            let len = (across - column).min(block.end - tile).min(lanes);
            runs.push(Run { image: row / down, corner: [2 * (row % down), 2 * column], at: tile - block.start, len });
            tile += len;
        }
        runs
    }

    /// Where the pixels at an offset from a run's first corner are in channel 0, and which of them exist.
    #[inline(always)]
    fn line(&self, run: &Run, offsets: [usize; 2]) -> (*mut f32, Range<usize>) {
        let [height, width] = self.sizes.map(|size| size as isize);
        let [row, column] = [0, 1].map(|dim| (run.corner[dim] + offsets[dim]) as isize - self.margins[dim]);
        let count = if (0..height).contains(&row) { 2 * run.len as isize } else { 0 };
        let start = self.data.at(run.image * self.channels * self.sizes[0] * self.sizes[1]);
        (
            start.wrapping_offset(row * width + column),
            (-column).clamp(0, count) as usize..(width - column).clamp(0, count) as usize,
        )
    }

    /// Fills `points` with the transforms of each tile's `N` x `N` pixels.
    #[inline(always)]
    unsafe fn spread<V: Vector<Element = f32>, const N: usize>(
        &self,
        points: Points,
        runs: &[Run],
        channels: Range<usize>,
        transform: impl Fn([[V; N]; N]) -> [[V; 4]; 4],
    ) {
        let (plane, lines) = (self.sizes[0] * self.sizes[1], self.lines::<V, N>(runs));
        for (at, channel) in channels.enumerate() {
            for (run, lines) in runs.iter().zip(&lines) {
                // SAFETY: only pixels that exist are read, and `points` has room for the block's tiles.
                unsafe {
                    let mut square = [[V::splat(0.0); N]; N];
                    for row in 0..N {
                        let (start, windows) = (lines[row].0.wrapping_add(channel * plane), lines[row].1);
                        for pair in 0..N / 2 {
                            [square[row][2 * pair], square[row][2 * pair + 1]] =
                                V::load_pairs(start.wrapping_add(2 * pair), windows[pair]);
                        }
                        prefetch(start.wrapping_add(2 * plane));
                        prefetch(start.wrapping_add(2 * plane + V::LANES));
                    }
                    let square = transform(square);
                    // The next run overwrites the surplus lanes, and a spare line ends each row.
                    for point in 0..POINTS {
                        square[point / 4][point % 4].store(points.matrix(point).at(at, run.at));
                    }
                }
            }
        }
    }

    /// For each run and each of its rows, where the pixels are, and which exist from its first and its third column.
    #[inline(always)]
    fn lines<V: Vector, const N: usize>(&self, runs: &[Run]) -> Vec<[(*mut f32, [u32; 2]); N]> {
        let line =
            |run, row| (self.line(run, [row, 0]).0, [0, 2].map(|column| V::window(self.line(run, [row, column]).1)));
        runs.iter().map(|run| std::array::from_fn(|row| line(run, row))).collect()
    }

    unsafe fn spread_inputs<V: Vector<Element = f32>>(&self, points: Points, runs: &[Run]) {
        // SAFETY: the caller's promise, which is that of `Problem`.
        unsafe {
            V::compiled(
                #[inline(always)]
                || {
                    self.spread::<V, 4>(
                        points,
                        runs,
                        0..self.channels,
                        #[inline(always)]
                        |square| of_pixels(square),
                    )
                },
            )
        }
    }

    /// Turns products into these outputs. Tells whether all are finite.
    unsafe fn collect<V: Vector<Element = f32>>(
        &self,
        points: Points,
        runs: &[Run],
        channels: Range<usize>,
        problem: &Problem,
    ) -> bool {
        let (plane, mut lanes) = (self.sizes[0] * self.sizes[1], [0.0; MAX_LANES]);
        // SAFETY: the caller's promise; only pixels that exist are written.
        unsafe {
            V::compiled(
                #[inline(always)]
                || {
                    let (zero, mut witness) = (V::splat(0.0), V::splat(0.0));
                    let lines = self.lines::<V, 2>(runs);
                    for (at, channel) in channels.clone().enumerate() {
                        for (run, lines) in runs.iter().zip(&lines) {
                            let (mut square, bias) = ([[zero; 4]; 4], V::splat(problem.bias(channel)));
                            for point in 0..POINTS {
                                square[point / 4][point % 4] =
                                    V::load_first(points.matrix(point).at(at, run.at), run.len);
                            }
                            let square = of_products(square);
                            for (&(start, [window, _]), [left, right]) in lines.iter().zip(square) {
                                V::store_pairs(
                                    [left.plus(bias), right.plus(bias)],
                                    start.wrapping_add(channel * plane),
                                    window,
                                );
                                witness = left.plus(right).times_plus(zero, witness);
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

/// Solves the problem, unless a tap is 0 or the result is not finite.
pub(super) unsafe fn try_solve<V: Vector<Element = f32>>(problem: &Problem, unknown: Role) -> Result<bool> {
    let [_, axes @ ..] = problem.window.0;
    // The gradient of the input is a convolution too, of the output's with mirrored filters.
    let margins = |role: Role| {
        axes.map(|axis| match (role, unknown) {
            (Role::Input, Role::Output | Role::Weight) => axis.padding as isize,
            (Role::Output, Role::Input) => 2 - axis.padding as isize,
            _ => 0,
        })
    };
    let [input, output] = [
        (Role::Input, &problem.input, problem.inputs, axes.map(|axis| axis.input)),
        (Role::Output, &problem.output, problem.outputs, axes.map(|axis| axis.output)),
    ]
    .map(|(role, data, channels, sizes)| Images { data: Shared(data.0), channels, sizes, margins: margins(role) });
    // SAFETY: the caller's promise.
    unsafe {
        match unknown {
            Role::Output => convolve::<V>(problem, &input, &output, false),
            Role::Input => convolve::<V>(problem, &output, &input, true),
            Role::Weight => correlate::<V>(problem, &input, &output),
        }
    }
}

fn host_floats(len: usize) -> Result<(std::sync::Arc<Buffer>, Shared<f32>)> {
    Buffer::new(len * size_of::<f32>(), Device::Cpu).map(|buffer| (buffer.clone(), Shared(buffer.ptr().cast())))
}

/// Transforms the filters that make each of the channels `rows` from `columns` others, into the first rows of
/// `filters`. Tells whether it could: it stops at a tap that is 0.
unsafe fn spread_filters<V: Vector<Element = f32>>(
    problem: &Problem,
    filters: Points,
    rows: Range<usize>,
    columns: usize,
    is_mirrored: bool,
) -> bool {
    let mut scratch = Scratch::new(9 * columns * size_of::<f32>());
    for (at, row) in rows.enumerate() {
        let mut taps = Matrix::row_major(problem.weight.at(row * 9 * columns), columns);
        // SAFETY: the weight has nine taps for each pair of channels; when mirrored, those of a row are a matrix.
        unsafe {
            if is_mirrored {
                taps = Matrix { row_stride: -taps.row_stride, ..taps.starting_at(8, 0) };
            } else {
                let given = std::mem::replace(&mut taps, Matrix::row_major(scratch.ptr(), columns));
                (0..9 * columns).step_by(V::LINE).for_each(|next| prefetch(given.at(9, next)));
                copy_block::<V>(Matrix::row_major(given.ptr, 9).transposed(), taps, 9, columns);
            }
            if has_zero(std::slice::from_raw_parts(problem.weight.at(row * 9 * columns), 9 * columns)) {
                return false;
            }
            V::compiled(
                #[inline(always)]
                || {
                    for column in (0..columns).step_by(V::LANES) {
                        let mut square = [[V::splat(0.0); 3]; 3];
                        for tap in 0..9 {
                            square[tap / 3][tap % 3] =
                                V::load_first(taps.at(tap, column), V::LANES.min(columns - column));
                        }
                        let square = of_filter(square);
                        for point in 0..POINTS {
                            square[point / 4][point % 4].store(filters.matrix(point).at(at, column));
                        }
                    }
                },
            )
        }
    }
    true
}

unsafe fn convolve<V: Vector<Element = f32>>(
    problem: &Problem,
    from: &Images,
    to: &Images,
    is_mirrored: bool,
) -> Result<bool> {
    let (tiles, pitch) =
        (problem.images * to.tiles().iter().product::<usize>(), from.channels.next_multiple_of(MAX_LANES) + MAX_LANES);
    // With a single block each filter is used once, so it is transformed just before, and stays in the cache.
    let (blocks, vectors) = (tiles.div_ceil(TILES), tiles.div_ceil(MAX_LANES));
    let is_sound = AtomicBool::new(true);
    let spread_all = |memory: *mut u8| {
        let all = Points::new(memory.cast(), to.channels, pitch);
        parallel::for_ranges(to.channels, POINTS * to.channels * pitch, &|rows| {
            // SAFETY: the caller's promise, and the memory was sized for the filters.
            if !unsafe { spread_filters::<V>(problem, all.starting_at(rows.start), rows, from.channels, is_mirrored) } {
                is_sound.store(false, Relaxed);
            }
        });
        is_sound.load(Relaxed)
    };
    let (bytes, plan) = (Points::len(to.channels, pitch) * size_of::<f32>(), [is_mirrored.into()]);
    let form = packed::kept_or_new(&problem.filters, Packer::Winograd, &plan, bytes, blocks > 1, &spread_all)?;
    let shared = form.as_ref().map(|form| Points::new(form.ptr().cast(), to.channels, pitch));
    let group = if blocks == 1 { OWN_CHANNELS } else { CHANNELS };
    // Blocks of equal size, in whole vectors.
    let (bound, groups) =
        (|block: usize| (vectors * block / blocks * MAX_LANES).min(tiles), to.channels.div_ceil(group));
    let width = PITCH.min((vectors + 1) * MAX_LANES);
    let lens =
        [(from.channels, width), (group, width), (OWN_CHANNELS, pitch)].map(|(rows, pitch)| Points::len(rows, pitch));
    // Every piece transforms the inputs of the blocks that it touches.
    let pieces = (parallel::num_threads() * blocks.div_ceil(2).min(8)).min(blocks * groups);
    parallel::run(pieces, problem.work(), &|piece| {
        let mut scratch = Scratch::new(lens.iter().sum::<usize>() * size_of::<f32>());
        let (start, mut runs) = (scratch.ptr::<f32>(), Vec::new());
        let (inputs, products) =
            (Points::new(start, from.channels, width), Points::new(start.wrapping_add(lens[0]), group, width));
        let own = Points::new(start.wrapping_add(lens[0] + lens[1]), OWN_CHANNELS, pitch);
        for task in blocks * groups * piece / pieces..blocks * groups * (piece + 1) / pieces {
            if !is_sound.load(Relaxed) {
                return;
            }
            let (block, channels) =
                (bound(task / groups)..bound(task / groups + 1), part(to.channels, group, task % groups));
            // SAFETY: the caller's promise; the scratch holds a block, and each task has its own outputs.
            unsafe {
                if runs.is_empty() || task % groups == 0 {
                    runs = to.runs(block.clone(), V::LANES);
                    from.spread_inputs::<V>(inputs, &runs);
                }
                if shared.is_none() && !spread_filters::<V>(problem, own, channels.clone(), from.channels, is_mirrored)
                {
                    return is_sound.store(false, Relaxed);
                }
                let filters = shared.map_or(own, |shared| shared.starting_at(channels.start));
                for point in 0..POINTS {
                    let shape = Shape { m: channels.len(), n: block.len(), k: from.channels };
                    multiply_in_place::<V>(
                        shape,
                        1.0,
                        false,
                        [products, filters, inputs].map(|points| points.matrix(point)),
                    );
                }
                if !to.collect::<V>(products, &runs, channels, problem) {
                    is_sound.store(false, Relaxed);
                }
            }
        }
    });
    Ok(is_sound.into_inner())
}

/// Adds the gradient of the weight to the totals, if all of it is finite.
unsafe fn correlate<V: Vector<Element = f32>>(problem: &Problem, input: &Images, output: &Images) -> Result<bool> {
    let (inputs, outputs) = (input.channels, output.channels);
    let tiles = problem.images * output.tiles().iter().product::<usize>();
    // The transposed inputs are packed for every product, which only many outputs repay.
    let (group, blocks) = (outputs.min(4 * CHANNELS), tiles.div_ceil(TILES));
    let shares = (1 << (SHARED_WEIGHTS / (9 * inputs * outputs)).clamp(2, 8).ilog2())
        .max(blocks.div_ceil(NARROW_BLOCKS))
        .min(blocks);
    let (groups, sums_len) = (outputs.div_ceil(group), Points::len(outputs, inputs));
    let (_memory, sums) = host_floats(shares * sums_len)?;
    let sums = |share: usize| Points::new(sums.at(share * sums_len), outputs, inputs);
    let (group, lens) = (outputs.div_ceil(groups), [inputs, group].map(|rows| Points::len(rows, PITCH)));
    parallel::run(shares * groups, problem.work(), &|task| {
        let (share, channels) = (task / groups, part(outputs, group, task % groups));
        let mut scratch = Scratch::new((lens[0] + lens[1]) * size_of::<f32>());
        let pixels = Points::new(scratch.ptr(), inputs, PITCH);
        let grads = Points::new(scratch.ptr::<f32>().wrapping_add(lens[0]), group, PITCH);
        for (index, block) in parts(tiles * share / shares..tiles * (share + 1) / shares, TILES).enumerate() {
            let (runs, shape) =
                (output.runs(block.clone(), V::LANES), Shape { m: channels.len(), n: inputs, k: block.len() });
            // SAFETY: the caller's promise; the scratch holds a block, and each task has its own sums.
            unsafe {
                input.spread_inputs::<V>(pixels, &runs);
                V::compiled(
                    #[inline(always)]
                    || {
                        output.spread::<V, 2>(
                            grads,
                            &runs,
                            channels.clone(),
                            #[inline(always)]
                            |square| {
                                both_ways(
                                    square,
                                    #[inline(always)]
                                    |[a, b]| [a, a.plus(b), a.minus(b), V::splat(0.0).minus(b)],
                                )
                            },
                        )
                    },
                );
                let own = sums(share);
                gemm(shape, POINTS, f32::ONE, index > 0, &|point| {
                    [
                        own.matrix(point).starting_at(channels.start, 0),
                        grads.matrix(point),
                        pixels.matrix(point).transposed(),
                    ]
                });
            }
        }
    });
    // SAFETY: every sum has been written.
    let row_of =
        |share, point, row| unsafe { std::slice::from_raw_parts(sums(share).matrix(point).at(row, 0), inputs) };
    let is_finite = AtomicBool::new(true);
    parallel::for_ranges(shares * POINTS, shares * sums_len, &|matrices| {
        for (matrix, row) in matrices.flat_map(|matrix| (0..outputs).map(move |row| (matrix, row))) {
            if !row_of(matrix / POINTS, matrix % POINTS, row).iter().fold(true, |all, sum| all & sum.is_finite()) {
                is_finite.store(false, Relaxed);
            }
        }
    });
    if !is_finite.into_inner() {
        return Ok(false);
    }
    parallel::for_ranges(outputs, (shares + 8) * sums_len, &|rows| {
        let mut totals = vec![0f64; POINTS * inputs];
        for row in rows {
            for (point, totals) in totals.chunks_exact_mut(inputs).enumerate() {
                totals.fill(0.0);
                for share in 0..shares {
                    totals.iter_mut().zip(row_of(share, point, row)).for_each(|(total, &sum)| *total += f64::from(sum));
                }
            }
            for column in 0..inputs {
                let square =
                    std::array::from_fn(|down| std::array::from_fn(|at| totals[(4 * down + at) * inputs + column]));
                let taps = both_ways(square, |[a, b, c, d]| [a + (b + c) / 2.0, (b - c) / 2.0, (b + c) / 2.0 + d]);
                for (tap, total) in taps.as_flattened().iter().enumerate() {
                    // SAFETY: the totals have nine taps for each pair of channels, and this row is this task's.
                    unsafe { *problem.totals.at((row * inputs + column) * 9 + tap) += total };
                }
            }
        }
    });
    Ok(true)
}
