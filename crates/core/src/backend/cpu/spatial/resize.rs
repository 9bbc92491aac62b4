//! Separable filters, and their transposes. A block of planes takes a pass for each axis while it is in the cache.
//!
//! Every pass adds whole lines of contiguous elements. Where those are short, as along a plane's rows, some rows are
//! transposed first. Each sum has the same terms in the same order either way, so layout and blocks do not matter.

use std::ops::Range;

use smallvec::SmallVec;

use super::planes::{Block, LANES, Planes, Room, Tiling, check, merge_batches, overlapping_blocks, transfer};
use super::taps::{Sum, Taps, outermost, plane_sizes};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::list_of;
use crate::backend::{Filter, Resampled};
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::madd;
use crate::parallel;
use crate::strided::Snapshot;

/// Longer sums are taken in double precision.
const SHORT_SUM: usize = 128;

/// What sums are taken in. `i32` is fixed point, for bytes.
trait Term: Element {
    const ZERO: Self;
    fn plus_product(self, isa: Isa, value: Self, weight: Self) -> Self;
    fn divided(self, divisor: Self) -> Self;
}

macro_rules! float_terms {
    ($($type:ty),+) => {$(
        impl Term for $type {
            const ZERO: Self = 0.0;

            #[inline(always)]
            fn plus_product(self, isa: Isa, value: Self, weight: Self) -> Self {
                madd(isa, value, weight, self)
            }
            #[inline(always)]
            fn divided(self, divisor: Self) -> Self {
                self / divisor
            }
        }
    )+};
}
float_terms!(f32, f64);

impl Term for i32 {
    const ZERO: Self = 0;

    #[inline(always)]
    fn plus_product(self, _: Isa, value: i32, weight: i32) -> i32 {
        self.wrapping_add(value.wrapping_mul(weight))
    }
    /// The divisor is a power of two, of at least 2.
    #[inline(always)]
    fn divided(self, divisor: i32) -> i32 {
        self.wrapping_add(divisor >> 1).wrapping_shr(divisor.trailing_zeros()).clamp(0, 255)
    }
}

/// The sums of one pass, with their weights rounded.
struct Table {
    sums: Vec<Sum>,
    weights: Weights,
    /// The old pixels that a line holds.
    source: Range<usize>,
}

enum Weights {
    Single(Vec<f32>),
    Double(Vec<f64>),
    Fixed(Vec<i32>),
}

impl Table {
    /// For the whole axis, unless `band` is given.
    fn new(axis: &Resampled, is_transposed: bool, band: Option<Range<usize>>, dtype: DType) -> Table {
        let (old, new) = if is_transposed { (axis.output, axis.input) } else { (axis.input, axis.output) };
        let mut taps = if is_transposed { Taps::transposed } else { Taps::new }(axis, band.clone().unwrap_or(0..new));
        let source = if band.is_some() { Sum::source(&taps.sums) } else { 0..old };
        let weights = match dtype {
            DType::F32 => Weights::Single(list_of(taps.weights.iter().map(|&weight| weight as f32))),
            DType::F64 => Weights::Double(taps.weights),
            _ => {
                // As many bits of fraction as leave each weight within an `int16`, and the sums within an `int32`.
                let greatest = taps.weights.iter().fold(0.0, |greatest, &weight| weight.max(greatest));
                let one =
                    (2..=22).map(|bits| f64::from(1 << bits)).rfind(|one| one * greatest < 32767.5).unwrap_or(2.0);
                taps.sums.iter_mut().for_each(|sum| sum.divisor = one);
                Weights::Fixed(list_of(
                    taps.weights.iter().map(|&weight| (weight * one + 0.5f64.copysign(weight)) as i32),
                ))
            }
        };
        Table { sums: taps.sums, weights, source }
    }

    /// From `outer` sets of the source's lines of `inner` elements, to as many sets with a line for each of `sums`.
    ///
    /// # Safety
    /// Both hold that many packed elements of the weights' type.
    unsafe fn add_lines(&self, sums: &[Sum], source: &Range<usize>, [to, from]: [*mut u8; 2], shape: [usize; 2]) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.weights {
                Weights::Single(weights) => add_lines(sums, weights, source, to.cast(), from.cast(), shape),
                Weights::Double(weights) => add_lines(sums, weights, source, to.cast(), from.cast(), shape),
                Weights::Fixed(weights) => add_lines(sums, weights, source, to.cast(), from.cast(), shape),
            }
        }
    }
}

/// # Safety
/// As for [`Table::add_lines`], and the sums read only lines of the source.
unsafe fn add_lines<T: Term>(
    sums: &[Sum],
    weights: &[T],
    source: &Range<usize>,
    to: *mut T,
    from: *const T,
    [outer, inner]: [usize; 2],
) {
    #[inline(always)]
    unsafe fn add<T: Term, const N: usize>(
        isa: Isa,
        to: *mut T,
        from: *const T,
        pitch: usize,
        terms: (&[T], Option<T>),
    ) {
        let (mut totals, mut from) = ([T::ZERO; N], from);
        for &weight in terms.0 {
            // SAFETY: the caller's promise.
            let values = unsafe { from.cast::<[T; N]>().read() };
            for lane in 0..N {
                totals[lane] = totals[lane].plus_product(isa, values[lane], weight);
            }
            from = from.wrapping_add(pitch);
        }
        if let Some(divisor) = terms.1 {
            for total in &mut totals {
                *total = total.divided(divisor);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[T; N]>().write(totals) }
    }
    let (origin, len) = (source.start, source.len());
    vectorised(
        #[inline(always)]
        move |isa| {
            let mut to = to;
            for set in 0..outer {
                for sum in sums {
                    let from = from.wrapping_add((set * len + sum.first).wrapping_sub(origin).wrapping_mul(inner));
                    let divisor =
                        if sum.divisor == 1.0 { None } else { Some(T::from_scalar(Scalar::Float(sum.divisor))) };
                    let (terms, mut at) = ((&weights[sum.weights.clone()], divisor), 0);
                    // SAFETY: the caller's promise. The last vector overlaps the one before it, to stay in the line.
                    unsafe {
                        while at + 4 * LANES <= inner {
                            add::<T, { 4 * LANES }>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                            at += 4 * LANES;
                        }
                        if at + 2 * LANES <= inner {
                            add::<T, { 2 * LANES }>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                            at += 2 * LANES;
                        }
                        while at < inner {
                            if inner >= LANES {
                                at = at.min(inner - LANES);
                                add::<T, LANES>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                                at += LANES;
                            } else {
                                add::<T, 1>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                                at += 1;
                            }
                        }
                        to = to.add(inner);
                    }
                }
            }
        },
    )
}

/// The sums along one axis of a block.
struct Pass<'a> {
    dim: usize,
    table: &'a Table,
    sums: &'a [Sum],
    source: Range<usize>,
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
                    transfer(from, source.grid, source.width, source.height);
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
        let step = if old + new <= 512 { 4 * LANES } else { 2 * LANES };
        let [read, written] =
            [(0, old), (1, new)].map(|(at, len)| self.panels[at].bytes(len.saturating_mul(step), dtype));
        for (first, sets) in overlapping_blocks(outer, step) {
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
        DType::U8 => DType::I32,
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
        false => rows.max(4 * terms(lead)).saturating_mul(new[lead]).div_ceil(old[lead]).max(rows),
    };
    let tiling = Tiling::new([batch, channels, pixels[0].max(pixels[1])], new[lead], planes, band);
    // The table of a very long axis would outweigh the images, so each band makes its own.
    let is_long = tiling.has_bands() && new[lead].max(old[lead]) > 1 << 14 && own != DType::U8;
    let table_of = |dim: usize, band| Table::new(&axes[dim], is_transposed, band, dtype);
    let tables = [0, 1, 2].map(|dim| (!(is_same(dim) || dim == lead && is_long)).then(|| table_of(dim, None)));
    let slices = [pixels[0] / old[lead], pixels[1] / new[lead]];
    let work = (from.numel() + to.numel()).saturating_mul(2);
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
