//! Copies that convert nothing, and so can work on their operands where they lie.

use std::ops::Range;

use super::Walk;
use crate::backend::Source;
use crate::backend::cpu::cast::copy_bytes;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::small::repeat;
use crate::geometry::{Dims, Geometry, dims_of};
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::{LoopNest, Snapshot};

/// Up to this many bytes lie in the cache together, in whatever order they are moved.
const CACHED_BYTES: usize = 64 << 10;
/// A transpose with both sides this long goes through a stage, whose rows do not compete for the cache's sets.
const STAGED_SIDE: usize = 16;

/// A range of one dimension.
pub type Band = (usize, Range<usize>);

/// The sizes of a band of an operand, or of all of it, and its first element.
#[inline]
pub fn part_of(operand: &Snapshot, band: Option<&Band>) -> (Dims, *mut u8) {
    let mut sizes = dims_of(operand.sizes());
    let Some(&(dim, ref range)) = band else { return (sizes, operand.ptr()) };
    assert!(range.end <= sizes[dim]);
    sizes[dim] = range.len();
    let skipped = (range.start as isize).wrapping_mul(operand.strides[dim]);
    (sizes, operand.ptr().wrapping_offset(skipped.wrapping_mul(operand.dtype().size() as isize)))
}

/// Copies everything, or a `band` of operands of one shape. False if that is left to `map`, which converts dtypes and
/// streams the longest runs; then nothing has happened.
pub fn try_copy(out: &Snapshot, source: Source, band: Option<&Band>) -> bool {
    let (dtype, (sizes, first), single, mut number) = (out.dtype(), part_of(out, band), Geometry::default(), 0u128);
    let (size, numel) = (dtype.size(), sizes.iter().product::<usize>());
    let is_cached = numel.saturating_mul(size) <= CACHED_BYTES;
    let is_run = |operand: &Snapshot| operand.numel() == numel && operand.is_contiguous();
    let (layout, start) = match source {
        _ if numel == 0 => return true,
        Source::Tensor(values) if values.dtype() != dtype => return false,
        Source::Tensor(values) if is_run(values) && is_run(out) => {
            if is_cached {
                // SAFETY: both are `numel` contiguous elements.
                unsafe { copy_bytes(first, values.ptr(), numel * size) };
            }
            return is_cached;
        }
        Source::Tensor(values) => (&**values, part_of(values, band).1),
        Source::Number(value) => {
            let slot = (&raw mut number).cast::<u8>();
            // SAFETY: the slot is as large, and as aligned, as any element.
            unsafe { repeat(slot, value, dtype, 1) };
            (&single, slot)
        }
    };
    let plan = LoopNest::new(&sizes, &[(out, size), (layout, size)]);
    let row = plan.axis(0);
    let transposed = if is_cached { None } else { Walk::transposed_depth(&plan) };
    let (walk, copy): (_, unsafe fn(Grid, Grid, usize, usize)) = match transposed {
        Some(down) if row.size.min(plan.axes[down].size) >= STAGED_SIDE => {
            // Nearly square, unless one side is short.
            let (area, side) = (CACHED_BYTES / size, if size <= 4 { 128 } else { 64 });
            let height = plan.axes[down].size.min(area / row.size.min(side));
            (Walk::with_sides(&plan, down, area / height, height), transpose_staged)
        }
        _ => (Walk::new(&plan), Grid::copy_from),
    };
    let grids = [walk.grid(0, first, dtype), walk.grid(1, start, dtype)];
    let work = if numel >= PARALLEL_WORK && out.may_overlap_itself() { 0 } else { numel };
    parallel::for_ranges(walk.count(), work, &|rectangles| {
        // SAFETY: the walk was planned from the operands.
        walk.for_each(rectangles, &mut |at, width, height| unsafe {
            copy(grids[0].shifted(at[0]), grids[1].shifted(at[1]), width, height)
        })
    });
    true
}

/// # Safety
/// As for [`Grid::copy_from`].
unsafe fn transpose_staged(to: Grid, from: Grid, width: usize, height: usize) {
    let bytes = width * to.dtype.size();
    if from.pitch.unsigned_abs() != to.dtype.size() && from.pitch.unsigned_abs() < from.step.unsigned_abs() {
        // Columns with gaps are packed first, so that each is read as a stream, and can then be turned in vectors.
        let mut scratch = Scratch::new(height * bytes);
        let columns = Grid::packed(scratch.ptr(), to.dtype, height);
        // SAFETY: the caller's promise, and the stage holds the rectangle.
        return unsafe {
            columns.copy_from(from.transposed(), height, width);
            transpose_staged(to, columns.transposed(), width, height)
        };
    }
    if to.is_packed(width, height) && bytes < 512 {
        // SAFETY: the caller's promise.
        return unsafe { to.copy_from(from, width, height) };
    }
    let pitch = if bytes.is_multiple_of(256) { bytes + 64 } else { bytes };
    let mut scratch = Scratch::new(height * pitch);
    let stage = Grid { pitch: pitch as isize, ..Grid::packed(scratch.ptr(), to.dtype, width) };
    // SAFETY: the caller's promise, and the stage holds the rectangle.
    unsafe {
        stage.copy_from(from, width, height);
        to.copy_from(stage, width, height);
    }
}
