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

/// The pitch in bytes, the length and the number of a part's rows, if it has such as [`Concatenate`](crate::backend::Movement::Concatenate) needs.
fn rows_of(part: &Snapshot, dim: usize) -> Option<(isize, usize, usize)> {
    let (mut len, mut count, mut pitch) = (1, 1, 0);
    for (at, (&size, &stride)) in
        part.sizes().iter().zip(part.strides()).enumerate().rev().filter(|(_, (size, _))| **size != 1)
    {
        match (at >= dim, count) {
            (true, _) if stride == len as isize => len *= size,
            (false, 1) => (count, pitch) = (size, stride),
            (false, _) if Some(stride) == pitch.checked_mul(count as isize) => count *= size,
            _ => return None,
        }
    }
    Some((pitch.wrapping_mul(part.dtype().size() as isize), len, count))
}

/// Whether these parts are rows of one dtype, and so small that planning a copy for each would cost more than it does.
pub fn are_short_runs(parts: &[Source], dim: usize) -> bool {
    let (dtype, mut bytes, mut height) = (parts[0].tensor().map(Snapshot::dtype), 0usize, 1);
    parts.iter().all(|part| {
        part.tensor().is_some_and(|part| {
            bytes = bytes.saturating_add(part.numel().saturating_mul(part.dtype().size()));
            let mut has_rows = || rows_of(part, dim).inspect(|rows| height = rows.2).is_some();
            Some(part.dtype()) == dtype && (part.numel() == 0 || has_rows())
        })
    }) && bytes / if height == 1 { parts.len() } else { 1 } <= SHORT_RUN_BYTES
}

pub fn concatenate(out: &Snapshot, parts: &[Source], dim: usize) -> Result<()> {
    let (size, mut end) = (out.dtype().size(), 0usize);
    let (height, mut runs) = (out.sizes()[..dim].iter().product(), SmallVec::<[_; 8]>::with_capacity(parts.len()));
    for part in parts.iter().filter_map(|part| part.tensor()).filter(|part| part.numel() > 0) {
        let Some((pitch, len, count)) = rows_of(part, dim) else { return check(false) };
        check(part.dtype() == out.dtype() && count == height)?;
        runs.push((Grid { pitch, ..Grid::flat(part) }, end, len));
        end = end.saturating_add(len);
    }
    check(out.is_contiguous() && end.checked_mul(height) == Some(out.numel()))?;
    let to = Grid::packed(out.ptr(), out.dtype(), end);
    parallel::for_ranges(runs.len(), out.numel(), &|range| {
        for &(from, start, len) in &runs[range] {
            // SAFETY: the parts' places follow one another, up to the end of each row of `out`.
            unsafe {
                match height {
                    1 => copy_bytes(to.at(start, 0).ptr, from.ptr, len * size),
                    _ => to.at(start, 0).copy_from(from, len, height),
                }
            }
        }
    });
    Ok(())
}
