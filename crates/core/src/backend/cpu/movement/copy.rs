//! Copies that convert nothing, and so need no stage; and several copies into one tensor.

use std::ops::Range;

use super::{Walk, check};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::cast::copy_bytes;
use crate::backend::cpu::grid::Grid;
use crate::backend::small::repeat;
use crate::backend::{Backend, Source};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::{LoopNest, Snapshot};

/// Up to this many elements lie in the cache together, in whatever order they are moved.
const CACHED: usize = 4096;
/// A transpose with both sides this long is faster through a stage.
const STAGED_SIDE: usize = 16;
/// Windows take turns over bands of the result of this size, so that those which share cache lines find them there.
const BAND_BYTES: usize = 128 << 10;
/// A band's contiguous runs are no shorter than this.
const LEAST_RUN_BYTES: usize = 2 << 10;
/// On average, a band has at least this many elements of each window.
const LEAST_SHARE: usize = 2048;

/// False if the copy is better left to `map`, and then nothing has happened.
pub fn try_copy(out: &Snapshot, source: Source) -> bool {
    let (dtype, numel, single, mut number) = (out.dtype(), out.numel(), Geometry::default(), 0u128);
    let (layout, start) = match source {
        _ if numel == 0 => return true,
        Source::Tensor(values) if values.dtype() != dtype => return false,
        Source::Tensor(values) if values.numel() == numel && values.is_contiguous() && out.is_contiguous() => {
            if numel <= CACHED {
                // SAFETY: both are `numel` contiguous elements.
                unsafe { copy_bytes(out.ptr(), values.ptr(), numel * dtype.size()) };
            }
            return numel <= CACHED;
        }
        Source::Tensor(values) => (&**values, values.ptr()),
        Source::Number(value) => {
            let slot = (&raw mut number).cast::<u8>();
            // SAFETY: the slot is as large, and as aligned, as any element.
            unsafe { repeat(slot, value, dtype, 1) };
            (&single, slot)
        }
    };
    let plan = LoopNest::new(out.sizes(), &[(out, dtype.size()), (layout, dtype.size())]);
    let (row, column) = (plan.axis(0), plan.axis(1));
    if numel <= CACHED && plan.axes.len() <= 2 {
        let grid = |i: usize, ptr| Grid { ptr, step: row.strides[i], pitch: column.strides[i], dtype };
        // SAFETY: the two loops were planned from the operands.
        unsafe { grid(0, out.ptr()).copy_from(grid(1, start), row.size, column.size) };
        return true;
    }
    let is_long = |depth: usize| row.size.min(plan.axes[depth].size) >= STAGED_SIDE;
    if numel > CACHED && Walk::transposed_depth(&plan).is_some_and(is_long) {
        return false;
    }
    let walk = Walk::new(&plan);
    let grids = [walk.grid(0, out.ptr(), dtype), walk.grid(1, start, dtype)];
    let work = if numel >= PARALLEL_WORK && out.may_overlap_itself() { 0 } else { numel };
    parallel::for_ranges(walk.count(), work, &|rectangles| {
        // SAFETY: the walk was planned from the operands.
        walk.for_each(rectangles, &mut |at, width, height| unsafe {
            grids[0].shifted(at[0]).copy_from(grids[1].shifted(at[1]), width, height)
        })
    });
    true
}

/// The outermost dimension that can be cut into `wanted` bands, or else the one that allows most; and how many.
fn bands(window: &Snapshot, wanted: usize) -> (usize, usize) {
    let rank = |dim: usize| {
        let (size, stride) = (window.sizes[dim], window.strides[dim].unsigned_abs());
        let runs = stride.saturating_mul(size * window.dtype().size()) / LEAST_RUN_BYTES;
        (wanted.min(size).min(runs).max(1), stride, dim)
    };
    (0..window.ndim()).map(rank).max().map_or((0, 1), |(count, _, dim)| (dim, count))
}

/// One of `count` nearly equal parts of `0..len`.
fn share(part: usize, count: usize, len: usize) -> Range<usize> {
    let bound = |part: usize| part * (len / count) + part.min(len % count);
    bound(part)..bound(part + 1)
}

pub fn assemble(windows: &[&Snapshot], sources: &[Source]) -> Result<()> {
    let pairs = || windows.iter().copied().zip(sources.iter().copied());
    let (mut numel, ndim) = (0, windows[0].ndim());
    for (window, source) in pairs() {
        check(window.ndim() == ndim && source.tensor().is_none_or(|values| values.sizes().iter().eq(window.sizes())))?;
        numel += window.numel();
    }
    if numel < PARALLEL_WORK {
        return pairs().try_for_each(|(window, source)| Cpu.copy(window, source, false));
    }
    let largest = windows.iter().max_by_key(|window| window.numel()).expect("there is a window");
    let wanted = (numel * largest.dtype().size()).div_ceil(BAND_BYTES).min(numel / windows.len() / LEAST_SHARE);
    let (dim, bands) = bands(largest, wanted);
    // Many small windows allow few bands, so threads share out the windows too.
    let groups = (4 * parallel::num_threads() / bands).clamp(1, windows.len());
    let copy_band = |at: usize, band: usize| {
        let (window, source) = (windows[at], sources[at]);
        if bands == 1 {
            return Cpu.copy(window, source, false);
        }
        let range = share(band, bands, window.sizes[dim]);
        if range.is_empty() {
            return Ok(());
        }
        let values = source.tensor().map(|values| values.narrowed(dim, range.clone())).transpose()?;
        Cpu.copy(&window.narrowed(dim, range)?, values.as_ref().map_or(source, Source::Tensor), false)
    };
    parallel::run(bands * groups, numel, &|task| {
        for at in share(task % groups, groups, windows.len()) {
            copy_band(at, task / groups).expect("a band lies within its operands");
        }
    });
    Ok(())
}
