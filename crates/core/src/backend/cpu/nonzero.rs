//! Mask compaction: count each chunk, then let each find its own true elements.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::{SmallVec, smallvec};

use super::elements;
use super::grid::Grid;
use crate::dtype::{Bool, DType};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::geometry::Dims;
use crate::parallel;
use crate::strided::Snapshot;

const CHUNK: usize = 2048;

/// A contiguous mask whose true elements have been counted.
pub struct Counted<'a> {
    mask: &'a [Bool],
    /// How many lie before each chunk, and then how many there are.
    starts: SmallVec<[AtomicUsize; 4]>,
}

impl<'a> Counted<'a> {
    pub fn new(mask: &'a Snapshot) -> Counted<'a> {
        let (mask, mut starts) = (elements::<Bool>(mask), smallvec![]);
        starts.resize_with(mask.len().div_ceil(CHUNK) + 1, AtomicUsize::default);
        let mut counted = Counted { mask, starts };
        parallel::for_ranges(counted.starts.len() - 1, mask.len() / 4, &|chunks| {
            for i in chunks {
                let chunk = counted.chunk(i);
                let count = vectorised(
                    #[inline(always)]
                    move |_| {
                        let mut count = 0u16;
                        for element in chunk {
                            count = count.wrapping_add(element.get().into());
                        }
                        count
                    },
                );
                counted.starts[i + 1].store(count.into(), Relaxed);
            }
        });
        let mut total = 0;
        for start in counted.starts.iter_mut().map(AtomicUsize::get_mut) {
            total += *start;
            *start = total;
        }
        counted
    }

    fn chunk(&self, i: usize) -> &'a [Bool] {
        &self.mask[i * CHUNK..self.mask.len().min((i + 1) * CHUNK)]
    }

    pub fn total(&self) -> usize {
        self.starts[self.starts.len() - 1].load(Relaxed)
    }

    /// Visits chunks, giving where each starts, how many true elements come before it, and where in it its own are.
    ///
    /// Even if another thread has changed the mask since, they are as many as were counted, and lie in the chunk.
    pub fn for_each(&self, visit: &(dyn Fn(usize, usize, &[u16]) + Sync)) {
        parallel::for_ranges(self.starts.len() - 1, self.mask.len(), &|chunks| {
            let mut found = [0u16; CHUNK + 8];
            for i in chunks {
                let (start, end) = (self.starts[i].load(Relaxed), self.starts[i + 1].load(Relaxed));
                if start < end {
                    let listed = list(self.chunk(i), &mut found).min(end - start);
                    found[listed..end - start].fill(0);
                    visit(i * CHUNK, start, &found[..end - start]);
                }
            }
        })
    }
}

pub fn nonzero(mask: &Snapshot) -> Result<Snapshot> {
    let (counted, sizes) = (Counted::new(mask), mask.sizes());
    let out = mask.new_empty(&[counted.total(), sizes.len()], DType::I64)?;
    let rows = Grid::packed(out.ptr(), DType::I64, sizes.len());
    counted.for_each(&|first, row, found| {
        let to = rows.at(0, row).ptr.cast::<i64>();
        // SAFETY: these rows of `out` belong to this chunk.
        unsafe {
            match *sizes {
                [] => {}
                [_] => vectorised(
                    #[inline(always)]
                    move |_| {
                        for i in 0..found.len() {
                            to.add(i).write(first as i64 + i64::from(*found.as_ptr().add(i)));
                        }
                    },
                ),
                // With the rank known, an element's coordinates are a few stores.
                [a, len] => write(to, &[a], len, &mut [0], first, found),
                [a, b, len] => write(to, &[a, b], len, &mut [0; 2], first, found),
                [a, b, c, len] => write(to, &[a, b, c], len, &mut [0; 3], first, found),
                [ref outer @ .., len] => write(to, outer, len, &mut Dims::from_elem(0, outer.len()), first, found),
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

/// Writes the positions of a chunk's true elements, eight elements at a time, and tells how many there are.
fn list(chunk: &[Bool], found: &mut [u16; CHUNK + 8]) -> usize {
    const LOW: u64 = u64::from_ne_bytes([0x7f; 8]);
    let ((words, left), mut count) = (chunk.as_chunks::<8>(), 0);
    for (i, word) in words.iter().enumerate() {
        // SAFETY: a `Bool` is a byte.
        let bytes = u64::from_le_bytes(unsafe { std::mem::transmute::<[Bool; 8], [u8; 8]>(*word) });
        // The top bit of each byte tells whether it is zero, and the product gathers those.
        let bits = ((((bytes & LOW) + LOW) | bytes) & !LOW).wrapping_mul(0x0002_0408_1020_4081) >> 56;
        let (mut places, set) = SET_BITS[bits as usize];
        for place in &mut places {
            *place = place.wrapping_add(8 * i as u16);
        }
        found[count % CHUNK..][..8].copy_from_slice(&places);
        count += usize::from(set);
    }
    for (position, element) in (8 * words.len()..).zip(left) {
        found[count] = position as u16;
        count += usize::from(element.get());
    }
    count
}

/// Writes the coordinates of the elements at `first` plus each of `found`, in rows of `len` that make up `sizes`.
///
/// # Safety
/// `to` has room for them, and `outer` is as long as `sizes`.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // only plain loops are sure to be unrolled
unsafe fn write(mut to: *mut i64, sizes: &[usize], len: usize, outer: &mut [usize], first: usize, found: &[u16]) {
    // Where the row at `outer` starts.
    let mut start = 0usize;
    for &offset in found {
        let position = first + usize::from(offset);
        if position.wrapping_sub(start) >= len {
            if position.wrapping_sub(start) < 2 * len {
                start += len;
                for dim in (0..sizes.len()).rev() {
                    outer[dim] = if outer[dim] + 1 < sizes[dim] { outer[dim] + 1 } else { 0 };
                    if outer[dim] > 0 {
                        break;
                    }
                }
            } else {
                let mut row = position / len;
                start = row * len;
                for dim in (0..sizes.len()).rev() {
                    (outer[dim], row) = (row % sizes[dim], row / sizes[dim]);
                }
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            for dim in 0..sizes.len() {
                to.add(dim).write(outer[dim] as i64);
            }
            to.add(sizes.len()).write((position - start) as i64);
            to = to.add(sizes.len() + 1);
        }
    }
}
