//! Copies that convert nothing, and so can work on their operands where they lie.

use super::Walk;
use crate::backend::Source;
use crate::backend::cpu::cast::copy_bytes;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::small::repeat;
use crate::geometry::Geometry;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::{LoopNest, Snapshot};

/// Up to this many bytes lie in the cache together, in whatever order they are moved.
const CACHED_BYTES: usize = 64 << 10;
/// A transpose with both sides this long goes through a stage, whose rows do not compete for the cache's sets.
const STAGED_SIDE: usize = 16;
/// No cache keeps a result of this size beside its source, so it is written straight to memory.
pub const STREAMED_BYTES: usize = 24 << 20;
/// Shorter rows have too many partial cache lines for that.
const LEAST_STREAMED_ROW: usize = 1 << 10;

/// False if the dtypes differ, and then nothing has happened.
#[inline]
pub fn try_copy(out: &Snapshot, source: Source) -> bool {
    try_copy_to(out, source, out.numel().saturating_mul(out.dtype().size()) >= STREAMED_BYTES)
}

/// [`try_copy`] to a result, or a part of one, that `is_huge` or not.
pub fn try_copy_to(out: &Snapshot, source: Source, is_huge: bool) -> bool {
    let (dtype, numel, single, mut number) = (out.dtype(), out.numel(), Geometry::default(), 0u128);
    let (size, is_cached) = (dtype.size(), numel.saturating_mul(dtype.size()) <= CACHED_BYTES);
    let (layout, start) = match source {
        _ if numel == 0 => return true,
        Source::Tensor(values) if values.dtype() != dtype => return false,
        Source::Tensor(values)
            if is_cached && !is_huge && values.numel() == numel && values.is_contiguous() && out.is_contiguous() =>
        {
            // SAFETY: both are `numel` contiguous elements.
            unsafe { copy_bytes(out.ptr(), values.ptr(), numel * size) };
            return true;
        }
        Source::Tensor(values) => (&**values, values.ptr()),
        Source::Number(value) => {
            let slot = (&raw mut number).cast::<u8>();
            // SAFETY: the slot is as large, and as aligned, as any element.
            unsafe { repeat(slot, value, dtype, 1) };
            (&single, slot)
        }
    };
    let plan = LoopNest::new(out.sizes(), &[(out, size), (layout, size)]);
    let row = plan.axis(0);
    let transposed = if is_cached { None } else { Walk::transposed_depth(&plan) };
    let (walk, copy): (_, unsafe fn(Grid, Grid, usize, usize)) = match transposed {
        Some(down) if row.size.min(plan.axes[down].size) >= STAGED_SIDE => {
            // Nearly square, unless one side is short.
            let (area, side) = (CACHED_BYTES / size, if size <= 4 { 128 } else { 64 });
            let height = plan.axes[down].size.min(area / row.size.min(side));
            (Walk::with_sides(&plan, down, area / height, height), transpose_staged)
        }
        #[cfg(target_arch = "x86_64")]
        None if is_huge && row.strides[0] == size as isize && row.size * size >= LEAST_STREAMED_ROW => {
            (Walk::new(&plan), stream)
        }
        _ => (Walk::new(&plan), Grid::copy_from),
    };
    let grids = [walk.grid(0, out.ptr(), dtype), walk.grid(1, start, dtype)];
    let work = if numel >= PARALLEL_WORK && out.may_overlap_itself() { 0 } else { numel };
    parallel::for_ranges(walk.count(), work, &|rectangles| {
        // SAFETY: the walk was planned from the operands, and its rows are contiguous in a result that is streamed.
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

/// Writes whole cache lines past the caches, which saves reading those that they replace.
///
/// # Safety
/// As for [`Grid::copy_from`], with one dtype, and `to` has contiguous rows.
#[cfg(target_arch = "x86_64")]
unsafe fn stream(to: Grid, from: Grid, width: usize, height: usize) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    // Short, so that reading and writing overlap.
    let mut room = std::mem::MaybeUninit::<[__m128i; 64]>::uninit();
    let (size, stage) = (to.dtype.size(), Grid::packed(room.as_mut_ptr().cast(), to.dtype, 0));
    let (line, step) = (64 / size, size_of_val(&room) / size);
    // SAFETY: the ends and the whole lines between them cover each row, and a step fits the stage. The fence orders
    // the stores before any other access.
    unsafe {
        for row in 0..height {
            let (to, from) = (to.at(0, row), from.at(0, row));
            let gap = to.ptr.addr().wrapping_neg() % 64;
            let first = if gap.is_multiple_of(size) { width.min(gap / size) } else { width };
            let end = first + (width - first) / line * line;
            to.copy_from(from, first, 1);
            for column in (first..end).step_by(step) {
                let (count, mut source) = (step.min(end - column), from.at(column, 0));
                if from.step != to.step {
                    stage.copy_from(source, count, 1);
                    source = stage;
                }
                let (to, from) = (to.at(column, 0).ptr.cast::<__m128i>(), source.ptr.cast::<__m128i>());
                for i in 0..count * size / 16 {
                    _mm_stream_si128(to.add(i), _mm_loadu_si128(from.add(i)));
                }
            }
            to.at(end, 0).copy_from(from.at(end, 0), width - end, 1);
        }
        _mm_sfence();
    }
}
