//! Repeating each element of a vector a number of times of its own.

use super::check;
use crate::backend::cpu::elements;
use crate::backend::cpu::grid::{Grid, with_size};
use crate::backend::cpu::scratch::list_of;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::parallel;
use crate::strided::Snapshot;

/// Counts that one thread takes at a time.
const CHUNK: usize = 2048;
/// One count, in additions.
const COST: usize = 8;

/// A run is written in whole bursts, whose surplus the next run overwrites, so that short ones need no branch.
///
/// # Safety
/// `to` has room for `len` elements, and `from` has one for each count.
unsafe fn write_runs<E: Copy>(to: *mut E, len: usize, from: *const E, counts: &[i64]) {
    // SAFETY: no count passes the room that is left, and bursts are written only where there is room for one more.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            let (burst, mut at) = (const { if size_of::<E>() <= 4 { 16 } else { 64 / size_of::<E>() } }, 0);
            for (i, &count) in counts.iter().enumerate() {
                let (value, end) = (from.add(i).read_unaligned(), at + (count as usize).min(len - at));
                if end + burst <= len {
                    loop {
                        for place in 0..burst {
                            to.add(at + place).write_unaligned(value);
                        }
                        at += burst;
                        if at >= end {
                            break;
                        }
                    }
                } else {
                    for place in at..end {
                        to.add(place).write_unaligned(value);
                    }
                }
                at = end;
            }
        },
    )
}

pub fn repeat(out: &Snapshot, values: &Snapshot, counts: &Snapshot) -> Result<()> {
    check(out.dtype() == values.dtype() && counts.dtype() == DType::I64 && values.numel() == counts.numel())?;
    check(out.is_contiguous() && values.is_contiguous() && counts.is_contiguous())?;
    let (counts, mut total) = (elements::<i64>(counts), 0usize);
    let chunks = list_of(counts.chunks(CHUNK).map(|chunk| {
        let (start, sum) = (total, chunk.iter().fold(0usize, |sum, &count| sum.wrapping_add(count as usize)));
        total = total.saturating_add(sum);
        (chunk, start..total)
    }));
    check(total == out.numel())?;
    let (to, from) = (Grid::flat(out), Grid::flat(values));
    parallel::for_ranges(chunks.len(), total.saturating_add(COST * counts.len()), &|range| {
        for i in range {
            let (counts, places) = &chunks[i];
            let (to, from) = (to.at(places.start, 0).ptr, from.at(i * CHUNK, 0).ptr);
            // SAFETY: the chunks' places follow one another, up to the end of `out`.
            with_size!(out.dtype().size(), E => unsafe {
                write_runs::<E>(to.cast(), places.len(), from.cast(), counts)
            })
        }
    });
    Ok(())
}
