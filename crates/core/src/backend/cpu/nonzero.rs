//! Mask compaction: count each chunk, then let each write its own rows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::fold::fold_lanes;
use super::grid::Grid;
use super::simd::vectorised;
use crate::dtype::{Bool, DType};
use crate::error::Result;
use crate::geometry::Dims;
use crate::parallel;
use crate::plan::Pinned;

const CHUNK: usize = 4096;

pub fn nonzero(mask: &Pinned) -> Result<Pinned> {
    assert!(mask.dtype() == DType::Bool && mask.is_contiguous());
    let (numel, sizes) = (mask.numel(), mask.sizes());
    let chunk = |i: usize| {
        // SAFETY: the mask is `numel` contiguous booleans.
        unsafe { std::slice::from_raw_parts(mask.ptr().cast::<Bool>().add(i * CHUNK), CHUNK.min(numel - i * CHUNK)) }
    };
    let counts: Vec<AtomicUsize> = (0..numel.div_ceil(CHUNK)).map(|_| 0.into()).collect();
    parallel::for_ranges(counts.len(), numel / 4, &|chunks| {
        for i in chunks {
            let count = vectorised(
                #[inline(always)]
                |_| fold_lanes(chunk(i), 0u16, |x| x.get().into(), |a, b| a + b),
            );
            counts[i].store(count.into(), Relaxed);
        }
    });
    let mut starts = vec![0];
    counts.into_iter().for_each(|count| starts.push(starts[starts.len() - 1] + count.into_inner()));

    let out = mask.new_empty(&[starts[starts.len() - 1], sizes.len()], DType::I64)?;
    let Some((&row_len, outer_sizes)) = sizes.split_last() else { return Ok(out) };
    let rows = Grid::packed(out.ptr(), DType::I64, sizes.len());
    parallel::for_ranges(starts.len() - 1, numel.saturating_mul(4), &|chunks| {
        let mut found = [0u16; CHUNK];
        let mut outer = Dims::from_elem(0, outer_sizes.len());
        let mut row = 0..0;
        for i in chunks.filter(|&i| starts[i] < starts[i + 1]) {
            let mut count = 0;
            for (position, element) in chunk(i).iter().enumerate() {
                found[count % CHUNK] = position as u16;
                count += usize::from(element.get());
            }
            // The counted number of rows is written even if another thread has changed the mask since.
            for (at, &position) in (starts[i]..starts[i + 1]).zip(&found) {
                let flat = i * CHUNK + usize::from(position);
                if !row.contains(&flat) {
                    let mut rest = flat / row_len;
                    row = rest * row_len..(rest + 1) * row_len;
                    for (coordinate, size) in outer.iter_mut().zip(outer_sizes).rev() {
                        (*coordinate, rest) = (rest % size, rest / size);
                    }
                }
                let coordinates = rows.at(0, at).ptr.cast::<i64>();
                // SAFETY: `at` is a row of `out` that belongs to this chunk.
                unsafe {
                    outer
                        .iter()
                        .enumerate()
                        .for_each(|(dim, &index)| coordinates.add(dim).write_volatile(index as i64));
                    coordinates.add(outer_sizes.len()).write((flat - row.start) as i64);
                }
            }
        }
    });
    Ok(out)
}
