//! Piecing short rows together in one pass, where a copy for each run would fetch every row again.

use super::assemble::for_each_band;
use super::copy::{part_of, try_copy};
use super::{Walk, check};
use crate::backend::cpu::grid::{Grid, with_size};
use crate::backend::small::repeat;
use crate::backend::{Run, Source};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::strided::{LoopNest, Snapshot};

/// The ends of longer rows cost little, however they are copied.
const LONGEST_ROW: usize = 1024;
/// Shorter runs are copied an element at a time.
const LONG_RUN: usize = 8;
/// Each run is copied for as many rows at once as stay in the nearest cache.
const CACHED_BYTES: usize = 8 << 10;

pub fn has_short_rows(operand: &Snapshot) -> bool {
    matches!((operand.sizes(), operand.strides()), ([.., ..=LONGEST_ROW], [.., 1]))
}

/// # Safety
/// Each element of the grids starts a contiguous row that holds its side of every run.
unsafe fn splice_rows<E: Copy>(to: Grid, from: Grid, width: usize, height: usize, runs: &[Run], constant: E) {
    let row_bytes = runs.iter().map(|run| run.len).sum::<usize>() * size_of::<E>();
    let together = (CACHED_BYTES / row_bytes.max(1)).max(1);
    for (row, first) in (0..height).flat_map(|row| (0..width).step_by(together).map(move |first| (row, first))) {
        let (to, from, count) = (to.at(first, row), from.at(first, row), together.min(width - first));
        for &Run { start, len, source } in runs {
            // SAFETY: the caller's promise.
            unsafe {
                let target = |column: usize| to.at(column, 0).ptr.cast::<E>().add(start);
                let (origin, pitch, step) = match source {
                    Some((first, step)) => (from.ptr.cast::<E>().add(first).cast_const(), from.step, step),
                    None => (&raw const constant, 0, 0),
                };
                let origin = |column: usize| origin.byte_offset(column as isize * pitch);
                let copy = |column: usize, i: usize| {
                    target(column).add(i).write_unaligned(origin(column).offset(i as isize * step).read_unaligned())
                };
                if step == 1 && len >= LONG_RUN {
                    for column in 0..count {
                        target(column)
                            .cast::<u8>()
                            .copy_from_nonoverlapping(origin(column).cast(), len * size_of::<E>());
                    }
                } else if len < LONG_RUN {
                    (0..len).for_each(|i| (0..count).for_each(|column| copy(column, i)));
                } else {
                    (0..count).for_each(|column| (0..len).for_each(|i| copy(column, i)));
                }
            }
        }
    }
}

pub fn splice(windows: &[&Snapshot], sources: &[Source], runs: &[Run], constant: Scalar) -> Result<()> {
    let (dtype, last) = (windows[0].dtype(), windows[0].ndim().saturating_sub(1));
    let has_rows = |operand: &Snapshot| (operand.dtype(), operand.strides().get(last..)) == (dtype, Some(&[1][..]));
    for (window, source) in windows.iter().zip(sources) {
        let fits = |values: &Snapshot, &Run { start, len, source }: &Run| {
            let ends = source.map(|(first, step)| [first, first.wrapping_add_signed(step * (len as isize - 1))]);
            start + len <= window.sizes[last] && ends.is_none_or(|[first, end]| first.max(end) < values.sizes[last])
        };
        check(
            has_rows(window)
                && source.tensor().is_none_or(|values| {
                    has_rows(values)
                        && values.sizes[..last] == window.sizes[..last]
                        && runs.iter().all(|run| fits(values, run))
                }),
        )?;
    }
    let mut element = 0u128;
    // SAFETY: the slot is as large, and as aligned, as any element.
    unsafe { repeat((&raw mut element).cast(), constant, dtype, 1) };
    for_each_band(windows, last, &|at, band| {
        let (window, Some(values)) = (windows[at], sources[at].tensor()) else {
            try_copy(windows[at], sources[at], band);
            return;
        };
        let (mut sizes, first) = part_of(window, band);
        if sizes.contains(&0) {
            return;
        }
        sizes[last] = 1;
        let walk = Walk::new(&LoopNest::new(&sizes, &[(window, dtype.size()), (values, dtype.size())]));
        let (to, from) = (walk.grid(0, first, dtype), walk.grid(1, part_of(values, band).1, dtype));
        // SAFETY: the walk was planned from the starts of the operands' rows, which were checked to hold the runs.
        walk.for_each(0..walk.count(), &mut |at, width, height| unsafe {
            let (to, from, element) = (to.shifted(at[0]), from.shifted(at[1]), &raw const element);
            with_size!(dtype.size(), E => splice_rows::<E>(to, from, width, height, runs, element.cast::<E>().read()))
        })
    });
    Ok(())
}
