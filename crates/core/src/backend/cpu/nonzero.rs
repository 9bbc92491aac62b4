//! Mask compaction: count each chunk, then let each write its own rows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::grid::Grid;
use crate::dtype::{Bool, DType};
use crate::error::Result;
use crate::formula::reduce::fold_lanes;
use crate::formula::simd::vectorised;
use crate::geometry::Dims;
use crate::parallel;
use crate::strided::Snapshot;

const CHUNK: usize = 4096;

pub fn nonzero(mask: &Snapshot) -> Result<Snapshot> {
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
    parallel::for_ranges(starts.len() - 1, numel, &|chunks| {
        let (mut found, mut outer) = ([0u16; CHUNK + 8], Dims::from_elem(0, outer_sizes.len()));
        for i in chunks.filter(|&i| starts[i] < starts[i + 1]) {
            list(chunk(i), &mut found);
            // The counted number of rows is written even if another thread has changed the mask since.
            let (mut rest, mut at) = (&found[..starts[i + 1] - starts[i]], starts[i]);
            while let Some(&first) = rest.first() {
                let mut row = (i * CHUNK + usize::from(first)) / row_len;
                let shift = (i * CHUNK) as i64 - (row * row_len) as i64;
                let candidates = &rest[1..rest.len().min(row_len)];
                let count = 1 + candidates.partition_point(|&position| i64::from(position) + shift < row_len as i64);
                for (coordinate, size) in outer.iter_mut().zip(outer_sizes).rev() {
                    (*coordinate, row) = ((row % size) as i64, row / size);
                }
                // SAFETY: these rows of `out` belong to this chunk.
                let coordinates =
                    unsafe { std::slice::from_raw_parts_mut(rows.at(0, at).ptr.cast(), count * sizes.len()) };
                write(coordinates, &outer, &rest[..count], shift);
                (rest, at) = (&rest[count..], at + count);
            }
        }
    });
    Ok(out)
}

/// For each byte, where its bits are set, and how many are.
static SET_BITS: [([u16; 8], u16); 256] = {
    let (mut table, mut entry) = ([([0; 8], 0); 256], 0);
    while entry < 256 * 8 {
        let (places, count) = &mut table[entry / 8];
        if (entry / 8) >> (entry % 8) & 1 == 1 {
            places[*count as usize] = (entry % 8) as u16;
            *count += 1;
        }
        entry += 1;
    }
    table
};

/// Writes the positions of a chunk's true elements, eight elements at a time.
fn list(chunk: &[Bool], found: &mut [u16; CHUNK + 8]) {
    const LOW: u64 = u64::from_ne_bytes([0x7f; 8]);
    let ((words, left), mut count) = (chunk.as_chunks::<8>(), 0);
    for (start, word) in (0u16..).step_by(8).zip(words) {
        // SAFETY: a `Bool` is a byte.
        let bytes = u64::from_le_bytes(unsafe { std::mem::transmute::<[Bool; 8], [u8; 8]>(*word) });
        // The top bit of each byte tells whether it is zero, and the product gathers those.
        let bits = ((((bytes & LOW) + LOW) | bytes) & !LOW).wrapping_mul(0x0002_0408_1020_4081) >> 56;
        let (places, set) = SET_BITS[bits as usize];
        found[count % CHUNK..][..8].copy_from_slice(&places.map(|place| place.wrapping_add(start)));
        count += usize::from(set);
    }
    for (position, element) in (8 * words.len()..).zip(left) {
        found[count] = position as u16;
        count += usize::from(element.get());
    }
}

/// The coordinates of elements of one row.
fn write(coordinates: &mut [i64], outer: &[i64], positions: &[u16], shift: i64) {
    let columns = positions.iter().map(|&position| i64::from(position) + shift);
    vectorised(
        #[inline(always)]
        |_| match *outer {
            [] => {
                for (to, column) in coordinates.iter_mut().zip(columns) {
                    *to = column;
                }
            }
            [row] => {
                for (to, column) in coordinates.as_chunks_mut().0.iter_mut().zip(columns) {
                    *to = [row, column];
                }
            }
            _ => {
                for (to, column) in coordinates.chunks_exact_mut(outer.len() + 1).zip(columns) {
                    to.iter_mut().zip(outer.iter().chain([&column])).for_each(|(to, &index)| *to = index);
                }
            }
        },
    )
}
