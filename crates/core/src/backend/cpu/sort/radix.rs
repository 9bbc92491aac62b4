//! Sorts entries: words that hold a key of 32 bits above a position. They come in the order of their positions, and
//! equal keys stay so.

use std::hint::black_box;
use std::slice;

use parking_lot::Mutex;

use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::cpu::tiles::in_groups;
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
        _ if entries.len() <= 16 => by_ranks::<16, 16>(entries),
        _ if entries.len() <= 64 => by_ranks::<64, 16>(entries),
        _ if entries.len() <= RANKED => by_ranks::<RANKED, 32>(entries),
        _ => by_digits(entries),
    }
}

/// An entry's place is the number of keys below its own, plus that of the equal ones placed before it.
#[inline(never)]
fn by_ranks<const MOST: usize, const WIDTH: usize>(entries: &mut [u64]) {
    let len = entries.len().min(MOST);
    vectorised(
        #[inline(always)]
        move |_| {
            let (mut given, mut keys, mut ranks, mut placed) = ([0; MOST], [0; MOST], [0u32; MOST], [0u8; MOST]);
            for i in 0..len {
                (given[i], keys[i]) = (entries[i], (entries[i] >> 32) as i32 ^ i32::MIN);
            }
            let blocks = keys.as_chunks::<WIDTH>().0.iter().zip(ranks.as_chunks_mut::<WIDTH>().0);
            for (&block, ranks) in blocks.take(len.div_ceil(WIDTH)) {
                let mut below = [0; WIDTH];
                for &key in &keys[..len] {
                    // This keeps the vectors running along the block.
                    black_box(());
                    for lane in 0..WIDTH {
                        below[lane] += u32::from(key < block[lane]);
                    }
                }
                *ranks = below;
            }
            // Only ties make the ranks add up to less.
            if ranks[..len].iter().sum::<u32>() as usize != len * (len - 1) / 2 {
                for rank in &mut ranks[..len] {
                    let earlier = &mut placed[*rank as usize];
                    (*rank, *earlier) = (*rank + u32::from(*earlier), *earlier + 1);
                }
            }
            in_groups(len, |i| (ranks[i] as usize, given[i]), |(rank, entry)| entries[rank] = entry);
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
    // SAFETY: the scratch has room for the table and then the entries.
    let (places, room) = unsafe {
        let start = scratch.ptr::<u64>();
        (&mut *start.cast::<[u32; DIGITS]>(), slice::from_raw_parts_mut(start.add(DIGITS), len))
    };
    let (mut from, mut to) = (entries, room);
    for shift in (0..passes).map(|pass| lowest + pass * width) {
        let digit = move |entry: u64| (entry >> shift) as usize & mask;
        places[..digits].fill(0);
        in_groups(len, |i| digit(from[i]), |digit| places[digit] += 1);
        places[..digits].iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        deal(from, digit, places, |place, entry| to[place] = entry);
        std::mem::swap(&mut from, &mut to);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
}

/// Gives each entry the next place of its digit. Each step is taken for a group at a time, as in [`in_groups`].
#[inline(always)]
fn deal(entries: &[u64], digit: impl Fn(u64) -> usize, places: &mut [u32; DIGITS], mut put: impl FnMut(usize, u64)) {
    let mut take = |entry: u64| {
        let place = &mut places[digit(entry)];
        std::mem::replace(place, place.wrapping_add(1)) as usize
    };
    let (groups, left) = entries.as_chunks::<4>();
    for &[a, b, c, d] in groups {
        let places = [take(a), take(b), take(c), take(d)];
        put(places[0], a);
        put(places[1], b);
        put(places[2], c);
        put(places[3], d);
    }
    left.iter().for_each(|&entry| put(take(entry), entry));
}

/// Is given a stretch of entries, and where it starts.
pub type Stretch<'a> = &'a (dyn Fn(usize, &mut [u64]) + Sync);

/// Sorts into `out` the entries that `fill` gives, whose keys should differ in their top bits. Each sorted bucket goes to
/// `finish` while it is in the cache.
pub fn sort_long(out: &mut [u64], fill: Stretch, finish: Stretch) {
    let len = out.len();
    assert!(u32::try_from(len).is_ok());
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

    let mut places: Vec<_> = (0..parts).map(|_| Mutex::new([0u32; DIGITS])).collect();
    parallel::run(parts, work, &|part| {
        let counts = &mut *places[part].lock();
        blocks_of(part, &mut |block| in_groups(block.len(), |i| bucket(block[i]), |digit| counts[digit] += 1));
    });
    let (mut buckets, mut start) = (Vec::new(), 0);
    for digit in 0..DIGITS {
        let first = start;
        places.iter_mut().for_each(|own| start += std::mem::replace(&mut own.get_mut()[digit], start));
        buckets.extend((first < start).then_some(first as usize..start as usize));
    }

    let out = &Grid::packed(out.as_mut_ptr().cast(), DType::U64, 0);
    parallel::run(parts, work, &|part| {
        let (places, out) = (&mut *places[part].lock(), out.ptr.cast::<u64>());
        blocks_of(part, &mut |block| {
            // SAFETY: the place is this part's, and in bounds even if another thread has changed the values.
            deal(block, bucket, places, move |place, entry| unsafe { out.add(place.min(len - 1)).write(entry) })
        });
    });
    parallel::run(buckets.len(), work, &|i| {
        // SAFETY: the buckets divide `out`.
        let entries = unsafe { slice::from_raw_parts_mut(out.at(buckets[i].start, 0).ptr.cast(), buckets[i].len()) };
        sort_entries(entries);
        finish(buckets[i].start, entries);
    });
}
