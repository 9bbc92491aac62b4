//! The pass for the weight, whose sums run over pixels. Shapes and strides alone cut them into tiles and shares, so
//! threads do not change the bits.

use std::ops::Range;

use super::array::{Array, CHANNEL, GROUP, IMAGE, SPACE};
use super::frame::{Frame, Tile, Tiling, results_of};
use super::kernels::{Lanes, Point, Sums, for_rows, list_pixels};
use super::plan::Problem;
use super::{part, parts};
use crate::backend::cpu::gemm::GemmElement;
use crate::backend::cpu::scratch::{Memory, Scratch, list_of, push};
use crate::dtype::Element;
use crate::error::Result;
use crate::parallel;
use crate::storage::{Buffer, Device};

/// A task has up to this many weights for each of this many output channels, unless one channel has more taps.
const ROWS: usize = 288;
const OUTPUTS: usize = 128;
/// Dot products end by adding up their lanes, which takes this many places to repay.
const DOT_PLACES: usize = 512;
/// The tiles that are summed before the wide totals take over.
const NARROW_TILES: usize = 32;
/// The tiles are cut into shares until there are this many tasks, if each keeps enough places and work, and their
/// sums together are not too many.
const TASKS: usize = 32;
const SHARE_PLACES: usize = 256;
const SHARE_WORK: usize = 1 << 16;
const SHARED_SUMS: usize = 1 << 20;

struct Pass {
    problem: Problem,
    lanes: Lanes,
    /// The outputs, groups and inputs of a task.
    block: [usize; 3],
    tiling: Tiling,
    frame: Frame,
    /// The offset in the frame of each weight of one output.
    steps: Vec<isize>,
    width: usize,
}

/// One thread's memory.
struct Workspace {
    frame: Scratch,
    zeroed: Option<[usize; 3]>,
    grads: Memory,
    points: Vec<Point>,
    /// The offsets of a tile's pixels in the frame, and the sizes that they and `points` were listed for.
    pixels: Vec<isize>,
    listed: [usize; 4],
}

/// # Safety
/// The problem's arrays are valid, its filters are apart from the others, and its kernels are those of `T`.
pub unsafe fn solve<T: GemmElement<Wide: Element> + Element>(problem: Problem) -> Result<()> {
    let pass = Pass::new(problem);
    let (filters, tiles) = (pass.problem.filters, pass.tiling.count());
    let counts = [IMAGE, GROUP, CHANNEL].map(|dim| filters.sizes[dim].div_ceil(pass.block[dim]));
    let (blocks, len) = (counts.iter().product::<usize>(), filters.len());
    let worth = (problem.places() / SHARE_PLACES).min(problem.work() / SHARE_WORK / blocks).min(SHARED_SUMS / len);
    // A power of two divides evenly among the usual numbers of threads.
    let shares = 1 << worth.min(TASKS.div_ceil(blocks)).clamp(1, tiles).ilog2();
    let memory = (shares > 1).then(|| Buffer::new(shares * len * size_of::<T>(), Device::Cpu)).transpose()?;
    let of_share = |share: usize| match &memory {
        Some(memory) => Array::dense(memory.ptr().wrapping_add(share * len * size_of::<T>()), T::DTYPE, filters.sizes),
        None => filters,
    };
    parallel::for_ranges(shares * blocks, problem.work(), &|tasks| {
        let (mut workspace, mut narrow, mut wide) = (pass.workspace(), Memory::default(), Memory::default());
        for task in tasks {
            let (share, at) = (task / blocks, task % blocks);
            let at = [at % counts[IMAGE], at / counts[IMAGE] / counts[CHANNEL], at / counts[IMAGE] % counts[CHANNEL]];
            let block = [IMAGE, GROUP, CHANNEL].map(|dim| part(filters.sizes[dim], pass.block[dim], at[dim]));
            let target = (0..3).fold(of_share(share), |array, dim| array.narrowed(dim, &block[dim]));
            let (layout, len, weights) = pass.sums_for(&target);
            let (sums, tiles) = (narrow.zeroed::<T>(len), tiles * share / shares..tiles * (share + 1) / shares);
            let totals = wide.zeroed::<T::Wide>(if tiles.len() > NARROW_TILES { len } else { 0 });
            for stretch in parts(tiles, NARROW_TILES) {
                let layout = Array { ptr: sums.as_mut_ptr().cast(), ..layout };
                for tile in stretch {
                    // SAFETY: the caller's promise, and the sums were sized for the block.
                    unsafe { pass.add_tile(&mut workspace, &layout, &weights, &pass.tiling.tile(tile), &block) };
                }
                for (total, sum) in totals.iter_mut().zip(&mut *sums) {
                    *total = total.plus(std::mem::replace(sum, <T as GemmElement>::ZERO).widen());
                }
            }
            sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::narrow(*total));
            // SAFETY: the caller's promise; this block of this share is this task's.
            unsafe { target.copy_from(&Array { ptr: sums.as_mut_ptr().cast(), ..layout }) };
        }
    });
    if let Some(memory) = &memory {
        parallel::for_ranges(len, shares * len, &|weights| {
            for weights in parts(weights, 256) {
                let mut totals = [<T::Wide as GemmElement>::ZERO; 256];
                // SAFETY: every share has been written, and these weights are this task's.
                let sums = |share: usize| unsafe {
                    std::slice::from_raw_parts_mut(
                        memory.ptr().cast::<T>().add(share * len + weights.start),
                        weights.len(),
                    )
                };
                for share in 0..shares {
                    totals.iter_mut().zip(sums(share)).for_each(|(total, sum)| *total = total.plus(sum.widen()));
                }
                sums(0).iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::narrow(total));
            }
        });
        // SAFETY: the caller's promise.
        unsafe { filters.copy_from(&of_share(0)) };
    }
    Ok(())
}

impl Pass {
    fn new(problem: Problem) -> Pass {
        let lanes = problem.lanes_of_weight();
        let problem = problem.along(lanes);
        let ([outputs, _, inputs, ..], width) = (problem.filters.sizes, problem.panel_width(lanes));
        let even = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)));
        let outputs = even(outputs, OUTPUTS).next_multiple_of(width).min(outputs);
        let inputs = even(inputs, ROWS / (problem.terms() / inputs));
        let framed = if lanes == Lanes::Groups { outputs } else { inputs };
        let tasks = (problem.work() / SHARE_WORK).clamp(1, TASKS / 4);
        let (groups, tiling) = problem.cut(lanes, [framed, outputs], DOT_PLACES, tasks);
        let frame = Frame::new(&problem, lanes, tiling.extents, [groups, framed]);
        let steps = frame.steps(&problem.walks.map(|walk| walk.phases()[0]), inputs);
        Pass { problem, lanes, block: [outputs, groups, inputs], tiling, frame, steps, width }
    }

    fn workspace(&self) -> Workspace {
        let (frame, mut grads) =
            (Scratch::new(self.frame.len.saturating_mul(self.problem.dtype.size())), Memory::default());
        let channels = self.block[GROUP] * self.block[IMAGE].next_multiple_of(self.width);
        let places = if self.reads_in_place() { 0 } else { self.tiling.extents.iter().product() };
        grads.zeroed::<u8>(channels * places * self.problem.dtype.size());
        Workspace { frame, zeroed: None, grads, points: Vec::new(), pixels: Vec::new(), listed: [0; 4] }
    }

    /// Whether the kernel can read the output's gradient where it lies.
    fn reads_in_place(&self) -> bool {
        let Array { dtype, strides, .. } = self.problem.results;
        self.lanes == Lanes::Pixels && dtype == self.problem.dtype && strides[SPACE + 2] == 1 && strides[CHANNEL] >= 0
    }

    /// The layout of a block's sums, at no address, their number, and for vectors of channels the point of each row.
    fn sums_for(&self, target: &Array) -> (Array, usize, Vec<Point>) {
        let mut layout = Array::dense(std::ptr::null_mut(), self.problem.dtype, target.sizes);
        if self.lanes == Lanes::Pixels {
            return (layout, target.len(), Vec::new());
        }
        let (rows, pitch) = (layout.strides[GROUP] as usize, target.sizes[IMAGE].next_multiple_of(self.width));
        layout.strides = layout.strides.map(|stride| stride * pitch as isize);
        layout.strides[IMAGE] = 1;
        let points =
            self.steps[..rows].iter().enumerate().map(|(row, &from)| Point { from, to: (row * pitch) as isize });
        (layout, rows * pitch, list_of(points))
    }

    /// Adds a tile's terms to the `sums` of a block.
    unsafe fn add_tile(
        &self,
        workspace: &mut Workspace,
        sums: &Array,
        weights: &[Point],
        tile: &Tile,
        [outputs, groups, inputs]: &[Range<usize>; 3],
    ) {
        let Problem { walks, source, results, kernels, dtype, .. } = self.problem;
        let Workspace { frame, zeroed, grads, points, pixels, listed } = workspace;
        let source = source
            .narrowed(GROUP, groups)
            .narrowed(CHANNEL, if self.lanes == Lanes::Groups { outputs } else { inputs });
        let given = results_of(results, &walks, tile).narrowed(GROUP, groups).narrowed(CHANNEL, outputs);
        let (frame, memory) = (Array { ptr: frame.ptr(), ..self.frame.layout }, grads.contents::<u8>().as_mut_ptr());
        let [images, _, _, depth, height, width] = given.sizes;
        let is_listed = std::mem::replace(listed, [images, depth, height, width]) == *listed;
        // SAFETY: the caller's promise, and the workspace was sized for a tile of a block.
        unsafe {
            self.frame.fill(frame.ptr, source, tile, zeroed);
            if self.lanes == Lanes::Pixels {
                let mut grads = given;
                if !self.reads_in_place() {
                    let sizes = [self.block[GROUP], self.block[IMAGE], images, depth, height, width];
                    let dense = Array::dense(memory, dtype, sizes).swapped(0, 2).swapped(1, 2);
                    grads = Array { sizes: given.sizes, ..dense };
                    grads.copy_from(&given);
                }
                if !is_listed {
                    points.clear();
                    for_rows(&frame, &grads, |row| push(points, row));
                }
                return (kernels.dots)(&Sums {
                    frame: frame.ptr,
                    points,
                    steps: &self.steps[..sums.strides[GROUP] as usize],
                    channels: outputs.len(),
                    factors: grads.ptr,
                    panel_stride: grads.strides[CHANNEL] as usize,
                    width,
                    results: sums.ptr,
                    channel_stride: sums.strides[IMAGE] as usize,
                    bias: None,
                    groups: groups.len(),
                    group_strides: [&frame, &grads, sums].map(|array| array.strides[GROUP]),
                });
            }
            // The kernel of the other passes serves, with weights as its points and pixels as its steps.
            if !is_listed {
                list_pixels(points, &frame, &given);
                *pixels = list_of(points.iter().map(|point| point.from));
            }
            for lanes in parts(0..outputs.len(), self.width) {
                let (from, panel) = (given.narrowed(CHANNEL, &lanes), lanes.start * pixels.len() * dtype.size());
                Array::interleaved(memory.add(panel), dtype, from.sizes, self.width).copy_from(&from);
            }
            let kernel = if self.lanes == Lanes::Groups { kernels.along_groups } else { kernels.along_channels };
            kernel(&Sums {
                frame: frame.ptr,
                points: weights,
                steps: pixels,
                channels: outputs.len(),
                factors: memory,
                panel_stride: pixels.len() * self.width,
                width: self.width,
                results: sums.ptr,
                channel_stride: 1,
                bias: None,
                groups: 1,
                group_strides: [0; 3],
            })
        }
    }
}
