//! The iteration engine: feeds a contiguous kernel from operands of any layout and dtype, tile by tile.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::Grid;
use super::line;
use super::scratch::Scratch;
use crate::backend::Source;
use crate::backend::small::repeat;
use crate::dtype::{DType, Element, with_element};
use crate::formula::kernel::{Kernel, MAX_INPUTS};
use crate::geometry::Geometry;
use crate::parallel;
use crate::strided::{LoopNest, MAX_OPERANDS, Offsets, Snapshot};

/// Elements in a tile: a few staged operands fit the first-level cache together.
pub const TILE: usize = 2048;
/// The odd lines keep stages out of each other's sets.
pub(super) const STAGE_BYTES: usize = TILE * size_of::<u128>() + 320;
/// Shorter rows are packed side by side, since a call for each would cost more than the copy.
const LONG_ROW: usize = 32;
/// The same for a kernel that pads each row to whole blocks.
const LONG_BLOCKED_ROW: usize = 256;
/// A tile over a transposed operand is this high, so that it uses whole cache lines of that operand.
const TRANSPOSED_HEIGHT: usize = 32;
/// Up to this many elements, planning and staging would cost more than even a scalar loop.
const TINY: usize = 64;

/// Cuts the two innermost loops of a plan into rectangles.
pub struct Tiling {
    pub plan: LoopNest,
    width: usize,
    height: usize,
    across: usize,
    down: usize,
}

impl Tiling {
    /// The plan must not be empty.
    #[inline]
    pub fn new(mut plan: LoopNest) -> Tiling {
        let inner = plan.axis(0);
        let mut width = inner.size.min(TILE);
        if plan.axes.len() > 1 {
            let outer = 1..plan.axes.len();
            let transposed = (0..MAX_OPERANDS).find_map(|operand| {
                let stride = |depth: &usize| plan.axes[*depth].strides[operand].unsigned_abs();
                outer.clone().filter(|depth| (1..stride(&0)).contains(&stride(depth))).min_by_key(stride)
            });
            if let Some(depth) = transposed {
                plan.axes.swap(1, depth);
                width = width.min(TILE / plan.axes[1].size.min(TRANSPOSED_HEIGHT));
            } else if inner.size * plan.axes[1].size < LONG_ROW {
                let longest = outer.max_by_key(|&depth| plan.axes[depth].size).unwrap_or(1);
                plan.axes.swap(1, longest);
            }
        }
        let rows = plan.axis(1).size;
        if inner.size * rows <= TILE {
            return Tiling { plan, width: inner.size, height: rows, across: 1, down: 1 };
        }
        let height = rows.min(TILE / width);
        Tiling { width, height, across: inner.size.div_ceil(width), down: rows.div_ceil(height), plan }
    }

    /// Takes larger tiles, for operands that all have long contiguous rows and need no stage. A tile stays low enough
    /// for the short end of a row to be staged after all.
    fn enlarge(&mut self) {
        let (len, rows) = (self.plan.axis(0).size, self.plan.axis(1).size);
        self.width = len.min(8 * TILE);
        self.height = (8 * TILE / self.width).min(TILE / LONG_ROW).min(rows);
        (self.across, self.down) = (len.div_ceil(self.width), rows.div_ceil(self.height));
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.across * self.down * self.plan.steps(2)
    }

    /// An operand as a grid whose origin is its first element.
    #[inline]
    pub fn grid(&self, operand: usize, ptr: *mut u8, dtype: DType) -> Grid {
        Grid { ptr, step: self.plan.axis(0).strides[operand], pitch: self.plan.axis(1).strides[operand], dtype }
    }

    /// Visits tiles, giving each one's offsets, width and height.
    #[inline]
    pub fn for_each(&self, tiles: Range<usize>, mut visit: impl FnMut(Offsets, usize, usize)) {
        let (inner, outer) = (self.plan.axis(0), self.plan.axis(1));
        for tile in tiles {
            let (column, row, rest) = match tile {
                0 => (0, 0, 0),
                _ => (tile % self.across, tile / self.across % self.down, tile / self.across / self.down),
            };
            let (column, row, mut offsets) = (column * self.width, row * self.height, self.plan.offsets(2, rest));
            for (operand, offset) in offsets.iter_mut().enumerate() {
                *offset += column as isize * inner.strides[operand] + row as isize * outer.strides[operand];
            }
            visit(offsets, self.width.min(inner.size - column), self.height.min(outer.size - row));
        }
    }
}

/// Whether a kernel can run over this operand as it lies.
#[inline(always)]
fn is_ready(tensor: &Snapshot, dtype: DType, numel: usize) -> bool {
    tensor.dtype() == dtype && tensor.numel() == numel && tensor.is_contiguous()
}

#[inline]
pub fn map(kernel: Kernel, cost: usize, out: &Snapshot, inputs: &[Source]) {
    assert_eq!(inputs.len(), kernel.inputs.len());
    let numel = out.numel();
    if numel > TINY || numel > 0 && !map_tiny(&kernel, out, inputs, numel) {
        map_tiles(kernel, cost, out, inputs, numel);
    }
}

/// Runs the kernel once, with no plan, if the operands allow that.
#[inline(always)]
fn map_tiny(kernel: &Kernel, out: &Snapshot, inputs: &[Source], numel: usize) -> bool {
    if out.dtype() != kernel.output || !out.is_contiguous() {
        return false;
    }
    let mut repeated = [const { MaybeUninit::<[u128; TINY]>::uninit() }; MAX_INPUTS];
    let mut starts = [std::ptr::null(); MAX_INPUTS];
    for (((input, &dtype), room), start) in inputs.iter().zip(kernel.inputs).zip(&mut repeated).zip(&mut starts) {
        *start = match *input {
            Source::Tensor(tensor) if is_ready(tensor, dtype, numel) => tensor.ptr(),
            Source::Tensor(_) => return false,
            Source::Number(value) => {
                // SAFETY: the room holds `TINY` elements of any dtype.
                unsafe { repeat(room.as_mut_ptr().cast(), value, dtype, numel) };
                room.as_mut_ptr().cast()
            }
        };
    }
    // SAFETY: each operand is `numel` contiguous elements of the kernel's dtype.
    unsafe { (kernel.run)(out.ptr(), starts, numel) };
    true
}

/// Whether to write the result past the caches, if it is contiguous.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn streams(kernel: &Kernel, out: &Snapshot, inputs: &[Source], numel: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    if numel >= 64 * TILE && out.dtype() == kernel.output && out.ptr().addr().is_multiple_of(64) {
        let mut tensors = inputs.iter().filter_map(|input| input.tensor());
        let read = tensors.clone().map(|x| x.span().map_or(0, |span| span.len()) * x.dtype().size());
        return super::streaming::pays(numel.saturating_mul(kernel.output.size()), read.fold(0, usize::saturating_add))
            && !tensors.any(|x| x.may_overlap(out));
    }
    false
}

fn map_tiles(kernel: Kernel, cost: usize, out: &Snapshot, inputs: &[Source], numel: usize) {
    let mut all_ready = is_ready(out, kernel.output, numel);
    let single = Geometry::default();
    let mut numbers = [0u128; MAX_INPUTS];
    let mut layouts = [(&**out, out.dtype().size()); MAX_OPERANDS];
    let mut grids = [Grid::flat(out); MAX_OPERANDS];
    for (i, ((input, &dtype), number)) in inputs.iter().zip(kernel.inputs).zip(&mut numbers).enumerate() {
        (layouts[i + 1], grids[i + 1]) = match *input {
            Source::Tensor(tensor) => {
                all_ready &= is_ready(tensor, dtype, numel) && tensor.ptr() != out.ptr();
                ((&**tensor, tensor.dtype().size()), Grid::flat(tensor))
            }
            Source::Number(value) => {
                all_ready = false;
                let slot = (&raw mut *number).cast::<u8>();
                // SAFETY: a slot is as large, and as aligned, as any element.
                with_element!(dtype, T => unsafe { slot.cast::<T>().write(T::from_scalar(value)) });
                ((&single, 0), Grid::packed(slot, dtype, 0))
            }
        };
    }
    let work = numel.saturating_mul(cost);
    let streams = streams(&kernel, out, inputs, numel);
    // Ranges start on cache lines of the output, so that no two threads share one.
    let elements = |lines: Range<usize>| 64 * lines.start..numel.min(64 * lines.end);
    if all_ready && !streams {
        return parallel::for_ranges(numel.div_ceil(64), work, &|lines| {
            let range = elements(lines);
            let starts = std::array::from_fn(|i| grids[i + 1].at(range.start, 0).ptr.cast_const());
            // SAFETY: each operand is `numel` contiguous elements of the kernel's dtype.
            unsafe { (kernel.run)(grids[0].at(range.start, 0).ptr, starts, range.len()) }
        });
    }

    let count = inputs.len() + 1;
    let work = if work >= parallel::PARALLEL_WORK && out.may_overlap_itself() { 0 } else { work };
    let plan = LoopNest::new(out.sizes(), &layouts[..count]);
    if plan.axes.len() == 1 {
        for (grid, step) in grids.iter_mut().zip(plan.axis(0).strides) {
            grid.step = step;
        }
        let streams = streams && grids[..count].iter().all(|grid| grid.step == 0 || grid.has_contiguous_rows(2));
        // SAFETY: the loop was planned from these operands, which are snapshots.
        return parallel::for_ranges(numel.div_ceil(64), work, &|lines| unsafe {
            line::run(&kernel, &grids[..count], elements(lines), streams)
        });
    }
    let mut tiling = Tiling::new(plan);
    for (operand, grid) in grids[..count].iter_mut().enumerate() {
        *grid = tiling.grid(operand, grid.ptr, grid.dtype);
    }
    if kernel.is_blocked && numel <= TILE && tiling.count() > 1 && out.dtype() == kernel.output && out.is_dense() {
        // SAFETY: the tiling's plan was made from these operands, which are snapshots.
        return unsafe { run_as_one(&kernel, &tiling, &grids[..count], numel) };
    }
    let is_constant_along_rows = |i: usize| grids[i].step == 0 && grids[i].dtype == kernel.inputs[i - 1];
    let run_broadcast = kernel.run_broadcast.filter(|_| (2..count).all(is_constant_along_rows));
    let kernel = Kernel { run_broadcast, ..kernel };
    let lies_ready = |(i, grid): (usize, &Grid)| {
        let dtype = if i == 0 { kernel.output } else { kernel.inputs[i - 1] };
        i > 1 && kernel.run_broadcast.is_some()
            || grid.dtype == dtype
                && grid.has_contiguous_rows(2)
                && (i == 0 || inputs[i - 1].tensor().is_some_and(|x| !x.may_overlap(out)))
    };
    let has_long_rows = !kernel.is_blocked && tiling.plan.axis(0).size >= LONG_ROW;
    if numel >= 64 * TILE && has_long_rows && grids[..count].iter().enumerate().all(lies_ready) {
        tiling.enlarge();
    }
    // SAFETY: the tiling's plan was made from these operands, which are snapshots.
    parallel::for_ranges(tiling.count(), work, &|tiles| unsafe { run_tiles(&kernel, &tiling, &grids[..count], tiles) });
}

/// Stages each input whole and runs the kernel once, since it would pad each small tile to whole blocks.
///
/// # Safety
/// `operands`, the output first, are the origins of the operands that `tiling` was planned for. The output is `numel`
/// dense elements of the kernel's dtype, which fit a tile.
unsafe fn run_as_one(kernel: &Kernel, tiling: &Tiling, operands: &[Grid], numel: usize) {
    let (mut scratch, out) = (Scratch::new(MAX_OPERANDS * STAGE_BYTES), operands[0]);
    let mut starts = [std::ptr::null(); MAX_INPUTS];
    for (i, (input, &dtype)) in operands[1..].iter().zip(kernel.inputs).enumerate() {
        let like_out = |bytes: isize| (bytes >> out.dtype.size().ilog2()) * dtype.size() as isize;
        let ptr = scratch.ptr::<u8>().wrapping_add(i * STAGE_BYTES);
        let stage = Grid { ptr, step: like_out(out.step), pitch: like_out(out.pitch), dtype };
        // SAFETY: each tile lies within the input, and within a stage that is laid out as the output is.
        tiling.for_each(0..tiling.count(), |offsets, width, height| unsafe {
            stage.shifted(like_out(offsets[0])).copy_from(input.shifted(offsets[i + 1]), width, height)
        });
        starts[i] = ptr.cast_const();
    }
    // SAFETY: the caller's promise, and the tiles have filled each stage.
    unsafe { (kernel.run)(out.ptr, starts, numel) }
}

/// # Safety
/// `operands`, the output first, are the origins of the operands that `tiling` was planned for. The kernel has a
/// `run_broadcast` only if every input but the first is of its dtype, and constant along rows.
unsafe fn run_tiles(kernel: &Kernel, tiling: &Tiling, operands: &[Grid], tiles: Range<usize>) {
    let mut scratch = Scratch::new(MAX_OPERANDS * STAGE_BYTES);
    let stages: *mut u8 = scratch.ptr();
    let long_row = if kernel.is_blocked { LONG_BLOCKED_ROW } else { LONG_ROW };
    // A broadcast input often shows the same elements to tile after tile.
    let mut staged = [(std::ptr::null_mut(), 0, 0); MAX_OPERANDS];
    tiling.for_each(tiles, |offsets, width, height| {
        let out = operands[0].shifted(offsets[0]);
        let mut views = [out; MAX_OPERANDS];
        let broadcasts = kernel.run_broadcast.filter(|_| width >= LONG_ROW);
        let mut packed = broadcasts.is_none();
        for (i, operand) in operands.iter().enumerate() {
            let (grid, dtype) =
                (operand.shifted(offsets[i]), if i == 0 { kernel.output } else { kernel.inputs[i - 1] });
            if i > 1 && broadcasts.is_some() {
                views[i] = grid;
                continue;
            }
            let usable = grid.is_packed(width, height) || width >= long_row && grid.has_contiguous_rows(width);
            // The compiler's vector loop is guarded by a check that its output overlaps no input.
            let aliased = i > 0 && grid.ptr == views[0].ptr;
            if usable && grid.dtype == dtype && !aliased {
                views[i] = grid;
                packed &= grid.is_packed(width, height);
                continue;
            }
            views[i] = Grid::packed(stages.wrapping_add(i * STAGE_BYTES), dtype, width);
            let (ptr, staged_width, staged_height) = staged[i];
            let covers = staged_width == width || staged_width > width && height == 1;
            if i > 0 && !(ptr == grid.ptr && covers && staged_height == height) {
                staged[i] = (grid.ptr, width, height);
                // SAFETY: the tile lies within the operand, and fits its stage.
                unsafe { views[i].copy_from(grid, width, height) };
            }
        }
        let (calls, len) = if packed { (1, width * height) } else { (height, width) };
        for row in 0..calls {
            let start = |operand: usize| views[operand].at(0, row).ptr.cast_const();
            let inputs = [start(1), start(2), start(3), start(4)];
            // SAFETY: every view has contiguous rows of the kernel's dtype, and no gaps between them if `packed`.
            // Those that are broadcast have an element for each row.
            unsafe { broadcasts.unwrap_or(kernel.run)(views[0].at(0, row).ptr, inputs, len) };
        }
        if views[0].ptr != out.ptr {
            // SAFETY: the tile lies within the output.
            unsafe { out.copy_from(views[0], width, height) };
        }
    });
}
