//! Sorts entries: words that hold a key of 32 bits above a position. They come in the order of their positions, and
//! equal keys stay so.

use std::hint::black_box;
use std::slice;

use parking_lot::Mutex;

use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::dtype::DType;
use crate::formula::simd::vectorised;
use crate::parallel;

/// Up to this many entries, comparing every pair in vectors is quickest.
pub const RANKED: usize = 192;
/// From this many on, entries are first dealt into buckets, which fit a cache and which threads can share.
pub const LONG: usize = 1 << 15;
const WIDEST_DIGIT: u32 = 11;
const DIGITS: usize = 1 << WIDEST_DIGIT;
const BLOCK: usize = 512;

pub fn sort_entries(entries: &mut [u64]) {
    match entries {
        [] | [_] => {}
        [a, b] => (*a, *b) = (u64::min(*a, *b), u64::max(*a, *b)),
        _ if entries.len() <= 16 => by_ranks::<16>(entries),
        _ if entries.len() <= 64 => by_ranks::<64>(entries),
        _ if entries.len() <= RANKED => by_ranks::<RANKED>(entries),
        _ => by_digits(entries),
    }
}

/// An entry's place is the number of keys below its own, plus that of the equal ones placed before it.
#[inline(never)]
fn by_ranks<const MOST: usize>(entries: &mut [u64]) {
    let len = entries.len().min(MOST);
    vectorised(
        #[inline(always)]
        |_| {
            let (mut given, mut keys, mut ranks, mut placed) = ([0; MOST], [0; MOST], [0u32; MOST], [0u8; MOST]);
            for i in 0..len {
                (given[i], keys[i]) = (entries[i], (entries[i] >> 32) as i32 ^ i32::MIN);
            }
            let blocks = keys.as_chunks::<16>().0.iter().zip(ranks.as_chunks_mut::<16>().0);
            for (&block, ranks) in blocks.take(len.div_ceil(16)) {
                let mut below = [0; 16];
                for &key in &keys[..len] {
                    // Hidden, so that the vectors run along the block.
                    let key = black_box(key);
                    for lane in 0..16 {
                        below[lane] += u32::from(key < block[lane]);
                    }
                }
                *ranks = below;
            }
            for i in 0..len {
                let rank = ranks[i] as usize;
                entries[rank + usize::from(placed[rank])] = given[i];
                placed[rank] += 1;
            }
        },
    )
}

/// A radix sort from the least digit up, over the bits that vary.
#[inline(never)]
fn by_digits(entries: &mut [u64]) {
    let (len, first) = (entries.len(), entries[0]);
    let varying = (entries.iter().fold(0, |bits, entry| bits | entry ^ first) >> 32) as u32;
    if varying == 0 || entries.is_sorted() {
        return;
    }
    let (lowest, bits) = (32 + varying.trailing_zeros(), varying.ilog2() + 1 - varying.trailing_zeros());
    let passes = bits.div_ceil(len.ilog2().clamp(8, WIDEST_DIGIT));
    let width = bits.div_ceil(passes);
    let (digits, mask) = (1 << width, ((1 << width) - 1) % DIGITS);

    let mut scratch = Scratch::new((DIGITS + len) * size_of::<u64>());
    // SAFETY: the scratch has room for the two tables and then the entries.
    let ([places, counts], room) = unsafe {
        let start = scratch.ptr::<u64>();
        (&mut *start.cast::<[[u32; DIGITS]; 2]>(), slice::from_raw_parts_mut(start.add(DIGITS), len))
    };
    counts[..digits].fill(0);
    entries.iter().for_each(|entry| counts[(entry >> lowest) as usize & mask] += 1);
    let (mut from, mut to) = (entries, room);
    for pass in 0..passes {
        let mut start = 0;
        for (place, count) in places[..digits].iter_mut().zip(&mut counts[..digits]) {
            (*place, start) = (start, start + std::mem::take(count));
        }
        let shift = lowest + pass * width;
        let mut put = |entry: u64| {
            let place = &mut places[(entry >> shift) as usize & mask];
            to[*place as usize] = entry;
            *place += 1;
        };
        if pass + 1 < passes {
            for &entry in &*from {
                counts[(entry >> (shift + width)) as usize & mask] += 1;
                put(entry);
            }
        } else {
            from.iter().for_each(|&entry| put(entry));
        }
        std::mem::swap(&mut from, &mut to);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
}

/// Is given a stretch of entries, and where it starts.
pub type Stretch<'a> = &'a (dyn Fn(usize, &mut [u64]) + Sync);

/// Sorts into `out` the entries that `fill` gives, whose keys should differ in their top bits. Each sorted bucket goes to
/// `finish` while it is in the cache.
pub fn sort_long(out: &mut [u64], fill: Stretch, finish: Stretch) {
    let len = out.len();
    let parts = parallel::num_threads().min(2 * len / LONG).max(1);
    let (work, part_len) = (len.saturating_mul(8), len.div_ceil(parts));
    let bucket = |entry: u64| (entry >> (64 - WIDEST_DIGIT)) as usize;
    let blocks_of = |part: usize, visit: &mut dyn FnMut(&[u64])| {
        let (mut block, end) = ([0; BLOCK], len.min((part + 1) * part_len));
        for start in (part * part_len..end).step_by(BLOCK) {
            let block = &mut block[..BLOCK.min(end - start)];
            fill(start, block);
            visit(block);
        }
    };

    let mut places: Vec<_> = (0..parts).map(|_| Mutex::new([0usize; DIGITS])).collect();
    parallel::run(parts, work, &|part| {
        let counts = &mut *places[part].lock();
        blocks_of(part, &mut |block| block.iter().for_each(|&entry| counts[bucket(entry)] += 1));
    });
    let (mut buckets, mut start) = (Vec::new(), 0);
    for digit in 0..DIGITS {
        let first = start;
        places.iter_mut().for_each(|own| start += std::mem::replace(&mut own.get_mut()[digit], start));
        buckets.extend((first < start).then_some(first..start));
    }

    let out = &Grid::packed(out.as_mut_ptr().cast(), DType::U64, 0);
    parallel::run(parts, work, &|part| {
        let (places, out) = (&mut *places[part].lock(), out.ptr.cast::<u64>());
        blocks_of(part, &mut |block| {
            for &entry in block {
                let place = &mut places[bucket(entry)];
                // SAFETY: the place is this part's, and in bounds even if another thread has changed the values.
                unsafe { out.add((*place).min(len - 1)).write(entry) };
                *place += 1;
            }
        });
    });
    parallel::run(buckets.len(), work, &|i| {
        // SAFETY: the buckets divide `out`.
        let entries = unsafe { slice::from_raw_parts_mut(out.at(buckets[i].start, 0).ptr.cast(), buckets[i].len()) };
        sort_entries(entries);
        finish(buckets[i].start, entries);
    });
}
