//! The passes for the output and for the input, by plain sums. A task fills a frame for one tile, and runs a kernel for
//! each phase of it. Each sum takes its terms in the same order however the work is cut.

use std::ops::Range;

use smallvec::SmallVec;

use super::array::{Array, CHANNEL, GROUP, IMAGE, SPACE};
use super::frame::{Frame, Phase, Tile, Tiling, results_of, spread};
use super::kernels::{Lanes, Point, Sums, for_rows, list_pixels};
use super::plan::Problem;
use super::{Shared, part, parts};
use crate::backend::cpu::chain::Epilogue;
use crate::backend::cpu::packed::{self, Packer};
use crate::backend::cpu::scratch::{Scratch, push};
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// The most channels of the result in a task, and the least that they are cut to for the sake of threads.
const MOST_CHANNELS: usize = 128;
const LEAST_CHANNELS: usize = 32;
const MANY_PLACES: usize = 512;
const FEW_TILES: usize = 6;

/// One phase along each axis, and the offsets of its terms.
struct Terms {
    phases: [Phase; 3],
    steps: Vec<isize>,
    /// Its first row in the packed filters.
    first: usize,
}

struct Pass {
    problem: Problem,
    lanes: Lanes,
    /// A value for each channel, and then a vector of zeros.
    bias: Array,
    /// The groups and the result's channels of a task.
    block: [usize; 2],
    tiling: Tiling,
    frame: Frame,
    terms: Vec<Terms>,
    /// Whether some results have no terms.
    has_gaps: bool,
    /// The rows and the width of a panel of packed filters.
    depth: usize,
    width: usize,
    /// Where sums wait to be delivered, at no address, and its elements. Without it they are stored where they belong.
    buffer: Option<(Array, usize)>,
}

/// One thread's memory.
struct Workspace {
    frame: *mut u8,
    buffer: *mut u8,
    points: Vec<Point>,
    /// The sizes that `points` were listed for.
    listed: [usize; 4],
}

/// # Safety
/// The problem's arrays are valid, its result is apart from the others, and `bias` is as [`Pass`] describes it. The
/// filters are those of `weight`.
pub unsafe fn solve(problem: Problem, bias: *mut u8, weight: &Snapshot, epilogue: Option<&Epilogue>) -> Result<()> {
    let pass = Pass::new(problem, bias);
    let ([_, groups, channels, ..], dtype) = (pass.problem.results.sizes, pass.problem.dtype);
    let (group_blocks, channel_blocks) = (groups.div_ceil(pass.block[0]), channels.div_ceil(pass.block[1]));
    let (tiles, blocks) = (pass.tiling.count(), group_blocks * channel_blocks);
    let block_of = |task: usize| {
        let groups = part(groups, pass.block[0], task % blocks / channel_blocks);
        [groups, part(channels, pass.block[1], task % channel_blocks)]
    };
    let block_bytes = pass.block[0] * pass.block[1].next_multiple_of(pass.width) * pass.depth * dtype.size();
    let pack_all = |memory: *mut u8| {
        let memory = Shared(memory);
        parallel::for_ranges(blocks, 2 * pass.problem.filters.len(), &|blocks| {
            // SAFETY: the caller's promise; each block has its own part of the memory.
            blocks.for_each(|at| unsafe { pass.pack(memory.at(at * block_bytes), &block_of(at)) })
        });
        true
    };
    // With a single tile each filter is used once, so it is packed just before, and stays in the cache.
    let form =
        packed::kept_or_new(weight, Packer::Convolution, &pass.packing(), blocks * block_bytes, tiles > 1, &pack_all)?;
    let shared = form.as_ref().map(|form| Shared(form.ptr()));
    let finisher = epilogue.and_then(|epilogue| epilogue.take(problem.results.row_len()));
    // Every piece fills the frames of the tiles that it touches, so with few tiles there are few pieces.
    let shares_frames = pass.lanes != Lanes::Groups && channel_blocks > 1 && tiles * group_blocks <= FEW_TILES;
    let pieces = if shares_frames { parallel::num_threads().min(tiles * blocks) } else { tiles * blocks };
    parallel::for_ranges(pieces, pass.problem.work(), &|own| {
        let bound = |piece: usize| if shares_frames { piece * tiles * blocks / pieces } else { piece };
        let tasks = bound(own.start)..bound(own.end);
        // SAFETY: it gets the results of this thread's tasks, once those are done.
        let mut finish = finisher.as_ref().map(|finisher| (finisher.width(), unsafe { finisher.worker() }));
        let bytes = |len: usize| len.saturating_mul(dtype.size()).min(usize::MAX / 4).next_multiple_of(64);
        let (framed, buffered) = (bytes(pass.frame.len), bytes(pass.buffer.map_or(0, |(_, len)| len)));
        let mut scratch = Scratch::new(framed + buffered + if shared.is_some() { 0 } else { block_bytes });
        let [frame, buffer, own] = [0, framed, framed + buffered].map(|at| scratch.ptr::<u8>().wrapping_add(at));
        let mut workspace = Workspace { frame, buffer, points: Vec::new(), listed: [0; 4] };
        let mut zeroed = None;
        for task in tasks.clone() {
            let (tile, block) = (pass.tiling.tile(task / blocks), block_of(task));
            let source = pass.problem.source.narrowed(GROUP, &block[0]);
            // SAFETY: the caller's promise; the scratch was sized for a task, and each has its own results.
            unsafe {
                if pass.lanes == Lanes::Groups {
                    pass.frame.fill(workspace.frame, source.narrowed(CHANNEL, &block[1]), &tile, &mut zeroed);
                } else if task == tasks.start || block[1].start == 0 {
                    pass.frame.fill(workspace.frame, source, &tile, &mut zeroed);
                }
                let filters = shared.as_ref().map_or(own, |shared| shared.at(task % blocks * block_bytes));
                if shared.is_none() {
                    pass.pack(filters, &block);
                }
                pass.compute(&mut workspace, filters, &tile, &block);
            }
            if let Some((width, finish)) = &mut finish {
                let results = results_of(pass.problem.results, &pass.problem.walks, &tile);
                results.narrowed(GROUP, &block[0]).narrowed(CHANNEL, &block[1]).for_rectangles(*width, finish);
            }
        }
    });
    Ok(())
}

impl Pass {
    fn new(problem: Problem, bias: *mut u8) -> Pass {
        let lanes = problem.lanes_of_result();
        let problem = problem.along(lanes);
        let Problem { walks, results, kernels, dtype, .. } = problem;
        let ([_, all_groups, all_channels, ..], inputs) = (results.sizes, problem.filters.sizes[CHANNEL]);
        let width = problem.panel_width(lanes);
        let even = |most: usize| all_channels.div_ceil(all_channels.div_ceil(most)).next_multiple_of(width);
        // Depthwise channels share nothing, so whole pixels are quicker to copy than parts of them.
        let most =
            if lanes == Lanes::Groups && problem.places() >= MANY_PLACES { 2 * MOST_CHANNELS } else { MOST_CHANNELS };
        let mut channels = even(most).min(all_channels);
        let framed = |channels: usize| if lanes == Lanes::Groups { channels } else { inputs };
        let wanted_tasks = if problem.work() < parallel::PARALLEL_WORK { 1 } else { 4 * parallel::num_threads() };
        let (groups, tiling) = problem.cut(lanes, [framed(channels), channels], 1, wanted_tasks);
        let groups = if channels < all_channels { 1 } else { groups };
        let blocks = wanted_tasks.div_ceil(tiling.count() * all_groups.div_ceil(groups));
        if groups == 1 {
            channels = even(all_channels.div_ceil(blocks).clamp(LEAST_CHANNELS, most)).min(all_channels);
        }
        let frame = Frame::new(&problem, lanes, tiling.extents, [groups, framed(channels)]);

        let ([zs, ys, xs], mut terms, mut depth) = (walks.map(|walk| walk.phases()), Vec::new(), 0);
        for &z in &zs {
            for phases in ys.iter().flat_map(|&y| xs.iter().map(move |&x| [z, y, x])) {
                let (steps, first) = (frame.steps(&phases, inputs), depth);
                depth += steps.len();
                push(&mut terms, Terms { phases, steps, first });
            }
        }
        let has_gaps = terms.len() < walks.iter().map(|walk| walk.result_step().min(walk.results())).product();

        let buffer = if lanes == Lanes::Pixels {
            // One phase of one group, laid out as the frame is, so that a vector may run on from row to row.
            let strides = [IMAGE, SPACE, SPACE + 1, SPACE + 2].map(|dim| frame.layout.strides[dim] as usize);
            let last: usize = strides.iter().zip(tiling.extents).map(|(stride, extent)| stride * (extent - 1)).sum();
            let (mut layout, plane) = (frame.layout, spread((last + kernels.lanes).next_multiple_of(kernels.lanes)));
            (layout.strides[GROUP], layout.strides[CHANNEL]) = ((channels * plane) as isize, plane as isize);
            Some((layout, groups * channels * plane))
        } else if results.dtype == dtype && results.strides[CHANNEL] == 1 && all_channels.is_multiple_of(kernels.lanes)
        {
            None
        } else {
            let sizes = results_of(results, &walks, &tiling.tile(0)).sizes;
            let pitch = spread(channels.next_multiple_of(kernels.lanes));
            let layout = Array::interleaved(std::ptr::null_mut(), dtype, sizes, pitch);
            Some((layout, layout.strides[IMAGE] as usize * sizes[IMAGE]))
        };
        let bias = Array { ptr: bias, dtype, strides: [0, all_channels as isize, 1, 0, 0, 0], ..results };
        Pass { problem, lanes, bias, block: [groups, channels], tiling, frame, terms, has_gaps, depth, width, buffer }
    }

    /// All that decides how the filters are packed.
    fn packing(&self) -> SmallVec<[usize; 32]> {
        let Array { sizes, strides, .. } = self.problem.filters;
        let taps = self.terms.iter().flat_map(|terms| terms.phases).flat_map(|x| [x.first_tap, x.tap_step, x.taps]);
        let layout = sizes.into_iter().chain(strides.map(|stride| stride as usize));
        self.block.into_iter().chain([self.width, self.depth]).chain(layout).chain(taps).collect()
    }

    /// Packs a block's filters: for each group its panels, and in each of those the rows of one phase after another.
    unsafe fn pack(&self, memory: *mut u8, [groups, channels]: &[Range<usize>; 2]) {
        let (dtype, width, panel) = (self.problem.dtype, self.width, self.width * self.depth);
        let padded = channels.len().next_multiple_of(width);
        // A panel that is one channel wide goes with all the others.
        for lanes in parts(0..channels.len(), if width == 1 { channels.len() } else { width }) {
            let memory = memory.wrapping_add(lanes.start * self.depth * dtype.size());
            if lanes.len() < width {
                // SAFETY: the caller's promise that the block fits. Wide panels are of one group.
                unsafe { memory.write_bytes(0, panel * dtype.size()) };
            }
            let filters =
                self.problem.filters.narrowed(GROUP, groups).narrowed(IMAGE, channels).narrowed(IMAGE, &lanes);
            for Terms { phases, first, .. } in &self.terms {
                let taps = |filters: Array, (dim, phase): (usize, &Phase)| {
                    filters.stepped(SPACE + dim, phase.first_tap, phase.tap_step, phase.taps)
                };
                let from = phases.iter().enumerate().fold(filters, taps);
                let mut to = Array::dense(memory.wrapping_add(first * width * dtype.size()), dtype, from.sizes);
                to.strides = to.strides.map(|stride| stride * width as isize);
                to.strides[IMAGE] = if width == 1 { panel as isize } else { 1 };
                to.strides[GROUP] = (padded * self.depth) as isize;
                // SAFETY: the caller's promise.
                unsafe { to.copy_from(&from) };
            }
        }
    }

    /// Fills the results of one tile and block, from its frame and its packed `filters`.
    unsafe fn compute(&self, workspace: &mut Workspace, filters: *mut u8, tile: &Tile, block: &[Range<usize>; 2]) {
        let (Problem { walks, kernels, dtype, .. }, layout) = (&self.problem, &self.frame.layout);
        let cut = |array: Array| array.narrowed(GROUP, &block[0]).narrowed(CHANNEL, &block[1]);
        let (results, bias) = (cut(results_of(self.problem.results, walks, tile)), cut(self.bias));
        let memory = workspace.buffer;
        let buffered =
            |like: Array| self.buffer.map_or(like, |(layout, _)| Array { ptr: memory, sizes: like.sizes, ..layout });
        // A vector of pixels holds one phase, so those are delivered one by one. Otherwise the buffer holds them all.
        let is_by_phases = self.lanes == Lanes::Pixels;
        let whole = if is_by_phases { results } else { buffered(results) };
        if self.has_gaps {
            // SAFETY: the caller's promise that these results are this task's.
            unsafe { whole.copy_from(&bias) };
        }
        for Terms { phases, steps, first } in &self.terms {
            let own = (0..3).fold(whole, |array, dim| {
                let (first, step) = (phases[dim].result, walks[dim].result_step());
                array.stepped(SPACE + dim, first, step, array.sizes[SPACE + dim].saturating_sub(first).div_ceil(step))
            });
            let target = if is_by_phases { buffered(own) } else { own };
            self.list_points(workspace, &target);
            let kernel = match self.lanes {
                Lanes::Channels => kernels.along_channels,
                Lanes::Groups => kernels.along_groups,
                Lanes::Pixels => kernels.along_pixels,
            };
            // SAFETY: the caller's promise; the points and steps are those of the frame and of these results.
            unsafe {
                kernel(&Sums {
                    frame: workspace.frame,
                    points: &workspace.points,
                    steps,
                    channels: block[1].len(),
                    factors: filters.add(first * self.width * dtype.size()),
                    panel_stride: self.width * self.depth,
                    width: self.width,
                    results: target.ptr,
                    channel_stride: target.strides[CHANNEL] as usize,
                    bias: Some(bias.ptr),
                    groups: block[0].len(),
                    group_strides: [
                        layout.strides[GROUP],
                        (block[1].len() * self.depth) as isize,
                        target.strides[GROUP],
                    ],
                })
            }
            if is_by_phases {
                // SAFETY: the kernel has written these elements of the buffer.
                unsafe { own.copy_from(&target) };
            }
        }
        if !is_by_phases && self.buffer.is_some() {
            // SAFETY: as above.
            unsafe { results.copy_from(&whole) };
        }
    }

    fn list_points(&self, Workspace { points, listed, .. }: &mut Workspace, target: &Array) {
        let ([images, _, _, depth, height, width], lanes) = (target.sizes, self.problem.kernels.lanes as isize);
        if std::mem::replace(listed, [images, depth, height, width]) == *listed {
            return;
        }
        if self.lanes != Lanes::Pixels {
            return list_pixels(points, &self.frame.layout, target);
        }
        // What lies between two rows is computed too, where a vector spans it, but never delivered.
        let mut next = 0;
        points.clear();
        for_rows(&self.frame.layout, target, |row| {
            next = next.max(row.from);
            while next < row.from + width as isize {
                push(points, Point { from: next, to: next });
                next += lanes;
            }
        });
    }
}
