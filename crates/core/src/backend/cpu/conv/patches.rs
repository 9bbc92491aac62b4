//! Convolution as matrix products. A tile of patches has a row for each tap of a block of channels, and a column for
//! each of some outputs. Shapes alone decide how it is cut, so threads do not change the sums.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::convolve::Problem;
use super::runs::{self, Run, Runs};
use super::{part, parts};
use crate::backend::cpu::gemm::{GemmElement, Matrix, Panels, Shape, Vector, gemm, multiply_panels};
use crate::backend::cpu::scratch::Scratch;
use crate::error::Result;
use crate::parallel;

/// The rows of a tile, unless one channel has more taps.
const ROWS: usize = 1024;
/// The width of the product's widest panel. It reads a tile of that width in place, and also one that fits `L1_BYTES`.
const PANEL_BYTES: usize = 256;
const L1_BYTES: usize = 32 << 10;
/// The rows and the least columns of a tile for the output, which stays in the second-level cache.
const OUTPUT_ROWS: usize = 512;
const OUTPUT_COLUMNS: usize = 128;
/// Threads share one tile's output channels only in parts of at least this many, since each packs it again.
const LEAST_OUTPUTS: usize = 24;
/// The rows and columns of a tile for the weight, whose products run along the columns.
const WEIGHT_ROWS: usize = 320;
const WEIGHT_COLUMNS: usize = 256;
/// The tiles that are summed before the wide totals take over.
const NARROW_TILES: usize = 32;
/// The input is cut by channels until there are this many tasks, or a tile has only so many rows.
const INPUT_TASKS: usize = 8;
const LEAST_ROWS: usize = 48;

/// How a problem is cut.
#[derive(Clone, Copy)]
struct Tiling {
    channels: usize,
    blocks: usize,
    columns: usize,
    /// The width of the panels that the columns lie in, if they are not whole rows.
    panel: Option<usize>,
}

impl Tiling {
    fn new<T: GemmElement>(problem: &Problem<T>, rows: usize) -> Tiling {
        let channels = problem.inputs.div_ceil(problem.inputs.div_ceil((rows / problem.taps).max(1)));
        let panels = (L1_BYTES / PANEL_BYTES / (channels * problem.taps)).clamp(1, 16);
        let (blocks, columns) = (problem.inputs.div_ceil(channels), panels * PANEL_BYTES / size_of::<T>());
        Tiling { channels, blocks, columns, panel: None }
    }

    /// Runs `tasks`, each with a workspace that has room for `spare` further elements.
    fn run<V: Vector>(
        self,
        problem: &Problem<V::Element>,
        (tasks, spare): (usize, usize),
        task: &(dyn Fn(&mut Workspace<V>, usize) + Sync),
    ) -> Result<()> {
        let columns = self.columns.min(problem.images * problem.positions).next_multiple_of(V::LINE.max(V::TILE_COLS));
        // Packing overruns by less than a vector, into a spare row.
        let patches = (self.channels * problem.taps + 1).saturating_mul(columns);
        let (outputs, image) = (problem.outputs * columns, problem.groups * problem.inputs * problem.pixels);
        let bytes = patches.saturating_add(outputs + spare).saturating_mul(size_of::<V::Element>());
        let exhausted = AtomicBool::new(false);
        let run = |tasks: Range<usize>| {
            let Some(mut scratch) = Scratch::try_new(bytes) else { return exhausted.store(true, Relaxed) };
            let start: *mut V::Element = scratch.ptr();
            let mut workspace = Workspace {
                problem,
                runs: Runs::new(&problem.window, image).in_panels(self.panel),
                panel: self.panel,
                patches: start,
                outputs: start.wrapping_add(patches),
                spare: start.wrapping_add(patches + outputs),
            };
            tasks.for_each(|index| task(&mut workspace, index));
        };
        // Only the outermost region gets threads, so a lone task leaves them to its products.
        if tasks == 1 {
            run(0..1)
        } else {
            parallel::for_ranges(tasks, problem.work(), &run)
        }
        ensure!(!exhausted.into_inner(), OutOfMemory, "not enough memory for {bytes} bytes of working space");
        Ok(())
    }
}

/// One thread's memory. Its unsafe methods take a group, channels and a tile that are in the problem and the tiling.
struct Workspace<'a, V: Vector> {
    problem: &'a Problem<V::Element>,
    runs: Runs,
    panel: Option<usize>,
    patches: *mut V::Element,
    /// Stands in for the outputs of a tile that spans several images, which are no matrix where they lie.
    outputs: *mut V::Element,
    spare: *mut V::Element,
}

impl<V: Vector> Workspace<'_, V> {
    fn plane(&self, group: usize, channel: usize) -> *mut V::Element {
        self.problem.input.at((group * self.problem.inputs + channel) * self.problem.pixels)
    }

    /// Copies the input into the patches.
    unsafe fn pack(&mut self, group: usize, channels: Range<usize>, tile: Range<usize>) -> Panels<V::Element> {
        let (first, patches, columns) = (self.plane(group, channels.start), self.patches, tile.len());
        let (pixels, taps, step) = (self.problem.pixels, self.problem.taps, self.problem.step());
        let (is_whole, width) = (self.panel.is_none(), self.panel.unwrap_or(columns));
        let (area, stride, runs) = (taps * width, (channels.len() * taps + 1) * width, self.runs.of(tile));
        let is_padded = runs.iter().map(|run| run.len).sum::<usize>() < taps * columns;
        // SAFETY: the runs lie within the planes and the tile. Each panel is written in order, so the zeros after a
        // run fall on what is yet to be written, or on its spare row.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    for channel in 0..channels.len() {
                        let (plane, rows) = (first.add(channel * pixels), patches.add(channel * area));
                        for panel in 0..if is_padded { columns.div_ceil(width) } else { 0 } {
                            runs::fill::<V>(rows.add(panel * stride), area, GemmElement::ZERO);
                        }
                        for &Run { tap, at, from, len } in runs {
                            let at = if is_whole { at } else { at / V::TILE_COLS * stride + at % V::TILE_COLS };
                            runs::copy_padded::<V>(rows.add(tap * width + at), plane.add(from), step, len);
                        }
                    }
                },
            )
        }
        Panels { first: Matrix::row_major(patches, width), stride }
    }

    /// Adds the patches to the input.
    unsafe fn unpack(&mut self, group: usize, channels: Range<usize>, tile: Range<usize>) {
        let (first, patches, columns) = (self.plane(group, channels.start), self.patches, tile.len());
        let (pixels, area, step) = (self.problem.pixels, self.problem.taps * columns, self.problem.step());
        let runs = self.runs.of(tile);
        // SAFETY: the runs lie within the planes and the tile.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    // Neighbouring taps overlap, and a load would wait for such a store if it came straight after.
                    for &Run { tap, at, from, len } in runs {
                        for channel in 0..channels.len() {
                            let row = patches.add(channel * area + tap * columns + at);
                            runs::spread::<V>(first.add(channel * pixels + from), row, step, len, GemmElement::ONE);
                        }
                    }
                },
            )
        }
    }

    /// The outputs of a group from one position of the batch to the end of its image.
    fn outputs_from(&self, group: usize, start: usize) -> Matrix<V::Element> {
        let Problem { groups, outputs, positions, .. } = *self.problem;
        let first = (start / positions * groups + group) * outputs * positions + start % positions;
        Matrix::row_major(self.problem.output.at(first), positions)
    }

    fn spans_images(&self, tile: &Range<usize>) -> bool {
        tile.start % self.problem.positions + tile.len() > self.problem.positions
    }

    /// The outputs of a tile, or their stand-in.
    fn outputs(&self, group: usize, tile: &Range<usize>) -> Matrix<V::Element> {
        match self.spans_images(tile) {
            true => Matrix::row_major(self.outputs, tile.len()),
            false => self.outputs_from(group, tile.start),
        }
    }

    /// Copies the stand-in, if the tile has one, to the outputs or from them.
    unsafe fn exchange(&self, group: usize, rows: Range<usize>, tile: &Range<usize>, stores: bool) {
        let (positions, mut start) = (self.problem.positions, tile.start);
        while self.spans_images(tile) && start < tile.end {
            let len = (positions - start % positions).min(tile.end - start);
            let stand_in = self.outputs(group, tile).starting_at(0, start - tile.start);
            let actual = self.outputs_from(group, start);
            let (to, from) = if stores { (actual, stand_in) } else { (stand_in, actual) };
            for row in rows.clone() {
                // SAFETY: this part of the tile is within one image.
                unsafe { to.at(row, 0).copy_from_nonoverlapping(from.at(row, 0), len) };
            }
            start += len;
        }
    }
}

unsafe fn multiply<T: GemmElement>(shape: Shape, accumulate: bool, operands: [Matrix<T>; 3]) {
    // SAFETY: the caller's promise, which is that of `gemm`.
    unsafe { gemm(shape, 1, T::ONE, accumulate, &|_| operands) }
}

pub unsafe fn output<V: Vector>(problem: &Problem<V::Element>) -> Result<()> {
    let Problem { groups, inputs, outputs, taps, .. } = *problem;
    let (tiling, all) = (Tiling::new(problem, OUTPUT_ROWS), problem.images * problem.positions);
    let tiling = Tiling { columns: tiling.columns.max(OUTPUT_COLUMNS), panel: Some(V::TILE_COLS), ..tiling };
    // Tiles of equal size, in whole cache lines.
    let (tiles, lines) = (all.div_ceil(tiling.columns), all.div_ceil(V::LINE));
    let bound = |tile: usize| ((lines as u128 * tile as u128 / tiles as u128) as usize * V::LINE).min(all);
    // With few tiles, each thread takes some of the output channels of all of them.
    let (blocks, threads) = (tiles * groups, parallel::num_threads());
    let is_few = blocks < 4 * threads && problem.work() >= parallel::PARALLEL_WORK;
    let shares = if is_few { threads.min(outputs / LEAST_OUTPUTS).min((4 * threads).div_ceil(blocks)) } else { 1 };
    let height = outputs.div_ceil(shares.max(1));
    // SAFETY: the caller's promise; each task has its own outputs.
    tiling.run::<V>(problem, (blocks * outputs.div_ceil(height), 0), &|workspace, task| unsafe {
        let (rows, tile, group) = (part(outputs, height, task / blocks), task % blocks / groups, task % groups);
        let (tile, channel) = (bound(tile)..bound(tile + 1), group * outputs + rows.start);
        let results = workspace.outputs(group, &tile).starting_at(rows.start, 0);
        let filters = Matrix::row_major(problem.weight.at(channel * inputs * taps), inputs * taps);
        for channels in parts(0..inputs, tiling.channels) {
            let (first, shape) =
                (channels.start * taps, Shape { m: rows.len(), n: tile.len(), k: channels.len() * taps });
            let bias = problem.bias.as_ref().filter(|_| channels.end == inputs).map(|bias| bias.at(channel));
            let (operands, patches) =
                ([results, filters.starting_at(0, first)], workspace.pack(group, channels, tile.clone()));
            multiply_panels::<V>(shape, GemmElement::ONE, first > 0, operands, patches, bias);
        }
        workspace.exchange(group, rows, &tile, true);
    })
}

pub unsafe fn input<V: Vector>(problem: &Problem<V::Element>) -> Result<()> {
    let Problem { images, groups, inputs, outputs, pixels, taps, positions, .. } = *problem;
    // Small images go together, to fill the tiles.
    let together = (4 * PANEL_BYTES / size_of::<V::Element>()).div_ceil(positions);
    let sets = images.div_ceil(together);
    let rows = inputs * taps / INPUT_TASKS.div_ceil(sets * groups);
    let tiling = Tiling::new(problem, rows.clamp(LEAST_ROWS, ROWS));
    // SAFETY: the caller's promise; each task has its own planes of the input.
    tiling.run::<V>(problem, (sets * groups * tiling.blocks, 0), &|workspace, task| unsafe {
        let (images, group) = (part(images, together, task / tiling.blocks / groups), task / tiling.blocks % groups);
        let channels = part(inputs, tiling.channels, task % tiling.blocks);
        for image in images.clone() {
            for channel in channels.clone() {
                let plane = workspace.plane(image * groups + group, channel);
                let bias = problem.bias(group * inputs + channel);
                (0..pixels).for_each(|pixel| plane.add(pixel).write(bias));
            }
        }
        let filters = Matrix::row_major(problem.weight.at((group * inputs + channels.start) * taps * outputs), outputs);
        for tile in parts(images.start * positions..images.end * positions, tiling.columns) {
            workspace.exchange(group, 0..outputs, &tile, false);
            let (patches, given) = (Matrix::row_major(workspace.patches, tile.len()), workspace.outputs(group, &tile));
            multiply(Shape { m: channels.len() * taps, n: tile.len(), k: outputs }, false, [patches, filters, given]);
            workspace.unpack(group, channels.clone(), tile);
        }
    })
}

pub unsafe fn weight<V: Vector>(problem: &Problem<V::Element>) -> Result<()> {
    let Problem { groups, inputs, outputs, taps, shares, .. } = *problem;
    let tiling = Tiling { columns: WEIGHT_COLUMNS, ..Tiling::new(problem, WEIGHT_ROWS) };
    let tasks = (shares * groups * tiling.blocks, outputs * tiling.channels * taps);
    // SAFETY: the caller's promise; each task has its own totals.
    tiling.run::<V>(problem, tasks, &|workspace, task| unsafe {
        let (share, group) = (task / tiling.blocks / groups, task / tiling.blocks % groups);
        let channels = part(inputs, tiling.channels, task % tiling.blocks);
        let rows = channels.len() * taps;
        let first = share * problem.weights() + (group * outputs * inputs + channels.start) * taps;
        let totals = Matrix::row_major(problem.totals.at(first), inputs * taps);
        // The product transposes the operand that runs along the rows of its result, so that should be the smaller.
        let sums = match (V::LANES..rows).contains(&outputs) {
            true => Matrix::row_major(workspace.spare, outputs).transposed(),
            false => Matrix::row_major(workspace.spare, rows),
        };
        for stretch in parts(problem.share(problem.images * problem.positions, share), NARROW_TILES * tiling.columns) {
            for (index, tile) in parts(stretch, tiling.columns).enumerate() {
                workspace.exchange(group, 0..outputs, &tile, false);
                let (given, shape) = (workspace.outputs(group, &tile), Shape { m: outputs, n: rows, k: tile.len() });
                let patches = workspace.pack(group, channels.clone(), tile).first;
                multiply(shape, index > 0, [sums, given, patches.transposed()]);
            }
            for output in 0..outputs {
                for row in 0..rows {
                    *totals.at(output, row) = (*totals.at(output, row)).plus((*sums.at(output, row)).widen());
                }
            }
        }
    })
}
