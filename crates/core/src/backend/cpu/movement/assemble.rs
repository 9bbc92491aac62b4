//! Several copies into one tensor.

use std::ops::Range;

use smallvec::SmallVec;

use super::check;
use super::copy::{Band, try_copy};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::cast::copy_bytes;
use crate::backend::cpu::grid::Grid;
use crate::backend::{Backend, Source};
use crate::error::Result;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::Snapshot;

/// Windows take turns over bands of the result of this size, so that those which share cache lines find them there.
const BAND_BYTES: usize = 128 << 10;
/// A band's contiguous runs are no shorter than this.
const LEAST_RUN_BYTES: usize = 2 << 10;
/// On average, a band has at least this many elements of each window.
const LEAST_SHARE: usize = 4096;
const SHORT_RUN_BYTES: usize = 16 << 10;

/// Of the first `ndim` dimensions, the outermost that can be cut into `wanted` bands, or else the one that allows most;
/// and into how many.
fn bands(window: &Snapshot, ndim: usize, wanted: usize) -> (usize, usize) {
    let rank = |dim: usize| {
        let (size, stride) = (window.sizes[dim], window.strides[dim].unsigned_abs());
        let runs = stride.saturating_mul(size * window.dtype().size()) / LEAST_RUN_BYTES;
        (wanted.min(size).min(runs).max(1), stride, dim)
    };
    (0..ndim).map(rank).max().map_or((0, 1), |(count, _, dim)| (dim, count))
}

/// One of `count` nearly equal parts of `0..len`.
fn share(part: usize, count: usize, len: usize) -> Range<usize> {
    let bound = |part: usize| part * (len / count) + part.min(len % count);
    bound(part)..bound(part + 1)
}

/// Visits each window's position with each of its bands, which cut one of its first `ndim` dimensions.
pub fn for_each_band(windows: &[&Snapshot], ndim: usize, visit: &(dyn Fn(usize, Option<&Band>) + Sync)) {
    let numel: usize = windows.iter().map(|window| window.numel()).sum();
    if numel < PARALLEL_WORK {
        return (0..windows.len()).for_each(|at| visit(at, None));
    }
    let largest = windows.iter().max_by_key(|window| window.numel()).expect("there is a window");
    let wanted = (numel * largest.dtype().size()).div_ceil(BAND_BYTES).min(numel / windows.len() / LEAST_SHARE);
    let (dim, bands) = bands(largest, ndim, wanted);
    // Many small windows allow few bands, so threads share out the windows too.
    let groups = (4 * parallel::num_threads() / bands).clamp(1, windows.len());
    parallel::run(bands * groups, numel, &|task| {
        for at in share(task % groups, groups, windows.len()) {
            visit(at, (bands > 1).then(|| (dim, share(task / groups, bands, windows[at].sizes[dim]))).as_ref());
        }
    })
}

pub fn assemble(windows: &[&Snapshot], sources: &[Source]) -> Result<()> {
    let ndim = windows[0].ndim();
    for (window, source) in windows.iter().zip(sources) {
        check(window.ndim() == ndim && source.tensor().is_none_or(|values| values.sizes().iter().eq(window.sizes())))?;
    }
    for_each_band(windows, ndim, &|at, band| {
        let (window, source) = (windows[at], sources[at]);
        if !try_copy(window, source, band) {
            let part = |operand: &Snapshot| match band {
                Some((dim, range)) => operand.narrowed(*dim, range.clone()).expect("a band lies within its operands"),
                None => operand.clone(),
            };
            let values = source.tensor().map(part);
            Cpu.copy(&part(window), values.as_ref().map_or(source, Source::Tensor), false)
                .expect("the host's cannot fail");
        }
    });
    Ok(())
}

/// Whether these parts are runs of one dtype, and so short that planning a copy for each would cost more than it does.
pub fn are_short_runs(parts: &[Source]) -> bool {
    let (dtype, mut bytes) = (parts[0].tensor().map(Snapshot::dtype), 0usize);
    parts.iter().all(|part| {
        part.tensor().is_some_and(|part| {
            bytes = bytes.saturating_add(part.numel().saturating_mul(part.dtype().size()));
            Some(part.dtype()) == dtype && part.is_contiguous()
        })
    }) && bytes / parts.len() <= SHORT_RUN_BYTES
}

pub fn concatenate(out: &Snapshot, parts: &[Source]) -> Result<()> {
    let (to, size, mut end) = (Grid::flat(out), out.dtype().size(), 0usize);
    let mut runs: SmallVec<[_; 8]> = SmallVec::with_capacity(parts.len());
    for part in parts.iter().filter_map(|part| part.tensor()) {
        check(part.dtype() == out.dtype() && part.is_contiguous())?;
        let start = end;
        end = start.saturating_add(part.numel());
        runs.push((Grid::flat(part), start..end));
    }
    check(out.is_contiguous() && end == out.numel())?;
    parallel::for_ranges(runs.len(), end, &|range| {
        for (from, places) in &runs[range] {
            // SAFETY: the parts' places follow one another, up to the end of `out`.
            unsafe { copy_bytes(to.at(places.start, 0).ptr, from.ptr, places.len() * size) }
        }
    });
    Ok(())
}
