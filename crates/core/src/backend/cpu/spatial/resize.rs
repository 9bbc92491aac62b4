//! Separable filters, and their transposes. A block of planes takes a pass for each axis while it is in the cache.
//!
//! Every pass adds whole lines of contiguous elements. Where those are short, as along a plane's rows, some rows are
//! transposed first. Each sum has the same terms in the same order either way, so layout and blocks do not matter.

use std::ops::Range;

use smallvec::SmallVec;

use super::lines::Table;
use super::planes::{Block, LANES, Planes, Room, Tiling, check, merge_batches, overlapping_blocks, transfer};
use super::taps::{Sum, outermost, plane_sizes};
use crate::backend::cpu::grid::Grid;
use crate::backend::{Filter, Resampled};
use crate::dtype::DType;
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// Longer sums are taken in double precision.
const SHORT_SUM: usize = 128;

/// The sums along one axis of a block.
struct Pass<'a> {
    dim: usize,
    table: &'a Table,
    sums: &'a [Sum],
    source: Range<usize>,
}

impl Pass<'_> {
    fn skips_lines(&self) -> bool {
        4 * self.sums.iter().map(|sum| sum.weights.len()).sum::<usize>() <= 3 * self.source.len()
    }
}

/// A task's working memory, in the dtype of the sums.
struct Worker {
    dtype: DType,
    stages: [Room; 2],
    panels: [Room; 2],
}

impl Worker {
    /// Takes a block of this shape, which is of planes, the three axes and channels, through every pass.
    ///
    /// # Safety
    /// The blocks lie within their operands, and have the elements of the shape before and after the passes.
    unsafe fn run(&mut self, target: Block, source: Block, mut shape: [usize; 5], passes: &[Pass]) {
        let (dtype, mut from) = (self.dtype, source.grid);
        let product = |sizes: &[usize]| sizes.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        // SAFETY: the caller's promise, and each stage has room for the shape of the moment.
        unsafe {
            for (step, pass) in passes.iter().enumerate() {
                let (outer, inner) = (product(&shape[..=pass.dim]), product(&shape[pass.dim + 2..]));
                let turns = inner < LANES && outer >= LANES;
                let is_usable = |block: Block| block.is_packed() && (turns || block.grid.dtype == dtype);
                if step == 0 && !is_usable(source) {
                    from = Grid::packed(self.stages[1].bytes(product(&shape), dtype), dtype, source.width);
                    let (stage, interleaved) = (Block { grid: from, ..source }, shape[4] > 1);
                    // Lines that no sum reads are not converted.
                    if !turns && outer == shape[0] && inner >= 4 * LANES && pass.skips_lines() {
                        let pixels = inner / shape[4];
                        for sum in pass.sums.iter().filter(|sum| !sum.weights.is_empty()) {
                            let start = (sum.first - pass.source.start) * pixels;
                            let part =
                                |block: Block| block.pixels(start..start + sum.weights.len() * pixels, interleaved);
                            transfer(part(stage).grid, part(source).grid, part(source).width, part(source).height);
                        }
                    } else {
                        transfer(from, source.grid, source.width, source.height);
                    }
                }
                shape[pass.dim + 1] = pass.sums.len();
                let to = match step + 1 == passes.len() && is_usable(target) {
                    true => target.grid,
                    false => Grid::packed(self.stages[step % 2].bytes(product(&shape), dtype), dtype, target.width),
                };
                match turns {
                    true => self.add_turned(pass, to, from, [outer, inner]),
                    false => pass.table.add_lines(pass.sums, &pass.source, [to.ptr, from.ptr], [outer, inner]),
                }
                from = to;
            }
            if from.ptr != target.grid.ptr {
                transfer(target.grid, from, target.width, target.height);
            }
        }
    }

    /// Lengthens short lines with those of the next sets.
    ///
    /// # Safety
    /// As for [`Table::add_lines`], in any dtypes, with at least [`LANES`] sets.
    unsafe fn add_turned(&mut self, pass: &Pass, to: Grid, from: Grid, [outer, inner]: [usize; 2]) {
        let (old, new, dtype) = (pass.source.len() * inner, pass.sums.len() * inner, self.dtype);
        let (from, to) = (Grid::packed(from.ptr, from.dtype, old), Grid::packed(to.ptr, to.dtype, new));
        let step =
            if (old + new).saturating_mul(dtype.size()) <= 2048 || dtype == DType::U8 { 4 * LANES } else { 2 * LANES };
        let [read, written] =
            [(0, old), (1, new)].map(|(at, len)| self.panels[at].bytes(len.saturating_mul(step), dtype));
        // Bytes are transposed in larger squares.
        for (first, sets) in overlapping_blocks(outer, step, if dtype == DType::U8 { 2 * LANES } else { LANES }) {
            // SAFETY: the caller's promise, and the panels have room for these sets.
            unsafe {
                transfer(Grid::packed(read, dtype, sets), from.at(0, first).transposed(), sets, old);
                pass.table.add_lines(pass.sums, &pass.source, [written, read], [1, inner * sets]);
                transfer(to.at(0, first), Grid::packed(written, dtype, sets).transposed(), new, sets);
            }
        }
    }
}

pub fn resize(axes: &[Resampled; 3], is_transposed: bool, out: &Snapshot, input: &Snapshot) -> Result<()> {
    let (mut from, mut pixels) = (Planes::of(input)?, plane_sizes(axes));
    let (mut old, mut new) = (axes.map(|axis| axis.input), axes.map(|axis| axis.output));
    if is_transposed {
        (old, new, pixels) = (new, old, [pixels[1], pixels[0]]);
    }
    let (own, mut to) = (from.dtype(), from.beside(out, pixels[1], from.dtype())?);
    let is_same = |dim: usize| matches!(axes[dim].filter, Filter::Same) && old[dim] == new[dim];
    check(input, from.sizes[2] == pixels[0] && (own.is_float() || own == DType::U8))?;
    // About how many terms a sum has.
    let terms = |dim: usize| {
        let taps = axes[dim].span(axes[dim].output / 2).len();
        if is_transposed { taps.saturating_mul(old[dim]) / new[dim] } else { taps }
    };
    let most_terms = (0..3).map(terms).fold(1, usize::max);
    let dtype = match own {
        DType::U8 => own,
        _ if most_terms > SHORT_SUM => DType::F64,
        _ => own.computed(),
    };
    // The last axis is the slowest to resample, so it goes while the images are at their smallest. Bytes are rounded
    // after each axis, so their order is fixed.
    let is_early = |dim: usize| own != DType::U8 && new[dim] <= old[dim];
    let order = (0..3).filter(|&dim| is_early(dim)).chain((0..3).rev().filter(|&dim| !is_early(dim)));
    let order: SmallVec<[usize; 3]> = order.filter(|&dim| !is_same(dim)).collect();

    let interleaved = if pixels[0] > pixels[1] { from.is_interleaved() } else { to.is_interleaved() };
    if !interleaved {
        merge_batches([Some(&mut from), Some(&mut to)]);
    }
    let ([batch, channels, _], lead) = (from.sizes, outermost(axes));
    let planes = match () {
        () if interleaved => channels,
        () if lead == 2 || from.is_interleaved() || to.is_interleaved() => 2 * LANES,
        () => 1,
    };
    // A band has enough rows to transpose, and if its own pass is late, enough that few are shared with the next.
    let rows = if lead == 1 && !(interleaved && channels >= LANES) { 2 * LANES } else { 1 };
    let band = match is_early(lead) {
        true => rows,
        false => rows
            .max(terms(lead) * if own == DType::U8 { 16 } else { 4 })
            .saturating_mul(new[lead])
            .div_ceil(old[lead])
            .max(rows),
    };
    let tiling = Tiling::new([batch, channels, pixels[0].max(pixels[1])], new[lead], planes, band);
    // The table of a very long axis would outweigh the images, so each band makes its own.
    let is_long = tiling.has_bands() && new[lead].max(old[lead]) > 1 << 14 && own != DType::U8;
    let table_of = |dim: usize, band| Table::new(&axes[dim], is_transposed, band, dtype);
    let tables = [0, 1, 2].map(|dim| (!(is_same(dim) || dim == lead && is_long)).then(|| table_of(dim, None)));
    let slices = [pixels[0] / old[lead], pixels[1] / new[lead]];
    let work = (from.numel() + to.numel()).saturating_mul(2).max(to.numel().saturating_mul(most_terms) / 2);
    parallel::for_ranges(tiling.count(), work, &|tasks| {
        let mut worker = Worker { dtype, stages: Default::default(), panels: Default::default() };
        let mut own_table = None::<(usize, Table)>;
        for (band, image, channels) in tasks.map(|task| tiling.task(task)) {
            if is_long && !is_same(lead) && own_table.as_ref().is_none_or(|(start, _)| *start != band.start) {
                own_table = Some((band.start, table_of(lead, Some(band.clone()))));
            }
            let pass = |&dim: &usize| match (&tables[dim], &own_table) {
                (Some(table), _) if dim == lead && tiling.has_bands() => {
                    let sums = &table.sums[band.clone()];
                    Pass { dim, table, sums, source: Sum::source(sums) }
                }
                (Some(table), _) | (None, Some((_, table))) => {
                    Pass { dim, table, sums: &table.sums, source: table.source.clone() }
                }
                (None, None) => unreachable!("an axis that changes has a table"),
            };
            let passes: SmallVec<[Pass; 3]> = order.iter().map(pass).collect();
            let read = passes.iter().find(|pass| pass.dim == lead).map_or(&band, |pass| &pass.source);
            let (outer, inner) = if interleaved { (1, channels.len()) } else { (channels.len(), 1) };
            let mut shape = [outer, old[0], old[1], old[2], inner];
            shape[lead + 1] = read.len();
            let source = from.block(image, &channels, &(read.start * slices[0]..read.end * slices[0]), interleaved);
            let target = to.block(image, &channels, &(band.start * slices[1]..band.end * slices[1]), interleaved);
            // SAFETY: the operands have the axes' sizes, and each task has its own block of the result.
            unsafe { worker.run(target, source, shape, &passes) }
        }
    });
    Ok(())
}
