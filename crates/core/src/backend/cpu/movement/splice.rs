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

pub fn has_short_rows(operand: &Snapshot) -> bool {
    matches!((operand.sizes(), operand.strides()), ([.., ..=LONGEST_ROW], [.., 1]))
}

/// # Safety
/// Each element of the grids starts a contiguous row that holds its side of every run.
unsafe fn splice_rows<E: Copy>(to: Grid, from: Grid, width: usize, height: usize, runs: &[Run], constant: E) {
    for row in 0..height {
        for column in 0..width {
            let (to, from) = (to.at(column, row).ptr.cast::<E>(), from.at(column, row).ptr.cast::<E>().cast_const());
            for &Run { start, len, source } in runs {
                // SAFETY: the caller's promise.
                unsafe {
                    let (to, (from, step)) = (
                        to.add(start),
                        source.map_or((&raw const constant, 0), |(first, step)| (from.add(first), step)),
                    );
                    if step == 1 && len >= LONG_RUN {
                        to.cast::<u8>().copy_from_nonoverlapping(from.cast(), len * size_of::<E>());
                    } else {
                        for i in 0..len {
                            to.add(i).write_unaligned(from.offset(i as isize * step).read_unaligned());
                        }
                    }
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
