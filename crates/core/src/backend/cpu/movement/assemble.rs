//! Several copies into one tensor.

use std::ops::Range;

use super::check;
use super::copy::{STREAMED_BYTES, try_copy_to};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Source};
use crate::error::Result;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::Snapshot;

/// Windows take turns over bands of the result of this size, so that those which share cache lines find them there.
const BAND_BYTES: usize = 128 << 10;
/// A band's contiguous runs are no shorter than this.
const LEAST_RUN_BYTES: usize = 2 << 10;
/// On average, a band has at least this many elements of each window.
const LEAST_SHARE: usize = 2048;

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
    let is_huge = numel * windows[0].dtype().size() >= STREAMED_BYTES;
    let copy = |window: &Snapshot, source: Source| match try_copy_to(window, source, is_huge) {
        true => Ok(()),
        false => Cpu.copy(window, source, false),
    };
    if numel < PARALLEL_WORK {
        return pairs().try_for_each(|(window, source)| copy(window, source));
    }
    let largest = windows.iter().max_by_key(|window| window.numel()).expect("there is a window");
    let wanted = (numel * largest.dtype().size()).div_ceil(BAND_BYTES).min(numel / windows.len() / LEAST_SHARE);
    let (dim, bands) = bands(largest, wanted);
    // Many small windows allow few bands, so threads share out the windows too.
    let groups = (4 * parallel::num_threads() / bands).clamp(1, windows.len());
    let copy_band = |at: usize, band: usize| {
        let (window, source) = (windows[at], sources[at]);
        if bands == 1 {
            return copy(window, source);
        }
        let range = share(band, bands, window.sizes[dim]);
        if range.is_empty() {
            return Ok(());
        }
        let values = source.tensor().map(|values| values.narrowed(dim, range.clone())).transpose()?;
        copy(&window.narrowed(dim, range)?, values.as_ref().map_or(source, Source::Tensor))
    };
    parallel::run(bands * groups, numel, &|task| {
        for at in share(task % groups, groups, windows.len()) {
            copy_band(at, task / groups).expect("a band lies within its operands");
        }
    });
    Ok(())
}
