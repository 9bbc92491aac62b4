//! Finds the elements of given ranks without sorting the rest.

use std::ops::Range;

use num_traits::Bounded;
use parking_lot::Mutex;

use super::keys::{Key, Keyed, any, count, for_each_where, recast};
use super::order::order;
use crate::backend::cpu::scratch::push;
use crate::formula::kernel::tuned_for;
use crate::parallel;

/// A lane up to this long is simply sorted.
pub const SORTED: usize = 16;
/// The most keys that are held at once. In a longer lane, a sample of them tells where to look.
pub const HELD: usize = 8192;
/// Held keys are padded to a multiple of this with the greatest, which spares each pass a scalar tail.
const PADDED: usize = 32;
const TILE: usize = 4096;

/// The words of room that a lane needs.
pub fn room_for(len: usize) -> usize {
    len.min(HELD).next_multiple_of(PADDED)
}

/// The position of the element of this rank in the stable order.
#[inline(never)]
pub fn position_at<T: Keyed>(values: &[T], rank: usize, room: &mut [u64]) -> usize {
    if values.len() <= SORTED {
        order(values, false, None, &mut room[..values.len()], &mut []);
        return room[rank] as usize;
    }
    let (key, ranks) = key_at(values, rank, recast(room));
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let mut earlier = rank.saturating_sub(ranks.start);
            // Long stretches are skipped first, and then short ones.
            let mut start = 0;
            for step in [1024, 32] {
                while let Some(block) = values.get(start..start + step) {
                    let Some(left) = earlier.checked_sub(count(block, |x| x.key() == key)) else { break };
                    (earlier, start) = (left, start + step);
                }
            }
            // It is there, unless another thread has changed the values.
            (start..values.len()).filter(|&at| values[at].key() == key).nth(earlier).unwrap_or(0)
        },
    )
}

#[inline(never)]
pub fn count_nans<T: Keyed>(values: &[T]) -> usize {
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let mut total = 0;
            for tile in values.chunks(TILE) {
                total += count(tile, T::is_nan);
            }
            total
        },
    )
}

/// Fills `chosen` with the positions of the least values, or the greatest, in the order in which they lie.
pub fn leading<T: Keyed>(values: &[T], descending: bool, chosen: &mut [u64], room: &mut [u64]) {
    let (len, wanted) = (values.len(), chosen.len());
    let (key, ranks) = key_at(values, if descending { len - wanted } else { wanted - 1 }, recast(room));
    let ahead = if descending { len.saturating_sub(ranks.end) } else { ranks.start };
    let flip = if descending { !T::Key::default() } else { T::Key::default() };
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let (mut ties, mut held) = (wanted.saturating_sub(ahead), 0);
            let take = |position: usize| {
                if values[position].key() == key {
                    let Some(left) = ties.checked_sub(1) else { return };
                    ties = left;
                }
                if held < wanted {
                    (chosen[held], held) = (position as u64, held + 1);
                }
            };
            for_each_where(values, |x| x.key() ^ flip <= key ^ flip, take);
            // There are none left, unless another thread has changed the values.
            chosen[held..].fill(0);
        },
    )
}

/// The key of this rank, and all the ranks that it has.
#[inline(never)]
fn key_at<T: Keyed>(values: &[T], rank: usize, room: &mut [T::Key]) -> (T::Key, Range<usize>) {
    let (len, [least, greatest]) = (values.len(), [T::Key::min_value(), T::Key::max_value()]);
    if len <= HELD {
        let keys = &mut room[..room_for(len)];
        keys[room_for(len) - PADDED..].fill(greatest);
        tuned_for::<T, _>(
            #[inline(always)]
            |_| {
                for (key, value) in keys.iter_mut().zip(values) {
                    *key = value.key();
                }
            },
        );
        return among(keys, len, rank);
    }
    // One element from each stretch, at a place that no period of the values is likely to follow.
    let size = (len / 16).min(HELD) / PADDED * PADDED;
    let (sample, step) = (&mut room[..size], len / size);
    for (i, key) in sample.iter_mut().enumerate() {
        let share = u128::from((i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        *key = values[i * step + ((share * step as u128) >> 64) as usize].key();
    }
    // The margin is at least four standard deviations of a rank in the sample.
    let (middle, margin) = ((rank as f64 / len as f64 * size as f64) as usize, 2 * size.isqrt());
    let low = if middle >= margin { among(sample, size, middle - margin).0 } else { least };
    let high = if middle + margin < size { among(sample, size, middle + margin).0 } else { greatest };

    let mut found = survey(values, low, high);
    if rank < found.below {
        found = survey(values, least, low);
    } else if rank >= found.below + found.ties[0] + found.between.len() + found.ties[1] {
        found = survey(values, high, greatest);
    }
    let (start, size) = (found.below + found.ties[0], found.between.len());
    if rank < start {
        (found.ends[0], found.below..start)
    } else if rank < start + size {
        let (key, ranks) = among(&found.between, size, rank - start);
        (key, start + ranks.start..start + ranks.end)
    } else {
        (found.ends[1], start + size..start + size + found.ties[1])
    }
}

/// `key_at` for `len` keys and their padding. It halves a range of keys by counting, which moves nothing and has no
/// branches to mispredict.
#[inline(never)]
fn among<K: Key>(keys: &[K], len: usize, rank: usize) -> (K, Range<usize>) {
    tuned_for::<K, _>(
        #[inline(always)]
        move |_| {
            // The keys from `low` to `high` have these ranks.
            let (mut low, mut high, mut ranks) = (K::min_value(), K::max_value(), 0..len);
            loop {
                // Closing in on keys that exist crosses any gaps, and finds out ties.
                let (mut least, mut greatest) = (high, low);
                for &key in keys {
                    least = least.min(if key >= low { key } else { K::max_value() });
                    greatest =
                        greatest.max(if key <= high.min(K::max_value() - K::one()) { key } else { K::min_value() });
                }
                if ranks.len() == 1 || least == K::max_value() {
                    return (least, ranks);
                }
                // Beside padding, the greatest key of all has to be counted.
                if high == K::max_value() {
                    let end = count_up_to(keys, greatest);
                    if rank >= end {
                        return (high, end..ranks.end);
                    }
                    ranks.end = end;
                }
                (low, high) = (least, greatest);
                for _ in 0..12 {
                    if low == high {
                        return (low, ranks);
                    }
                    let middle = (low & high) + ((low ^ high) >> 1);
                    let split = count_up_to(keys, middle);
                    (low, high, ranks) = std::hint::select_unpredictable(
                        rank < split,
                        (low, middle, ranks.start..split),
                        (middle + K::one(), high, split..ranks.end),
                    );
                    if ranks.len() == 1 {
                        break;
                    }
                }
            }
        },
    )
}

#[inline(always)]
fn count_up_to<K: Key>(keys: &[K], limit: K) -> usize {
    let mut above = 0;
    for part in keys.chunks(1 << 30) {
        above += count(part, |key| key > limit);
    }
    keys.len() - above
}

/// How a lane's keys lie about two of them.
#[derive(Default)]
struct Survey<K> {
    ends: [K; 2],
    below: usize,
    /// How many equal each end. If the ends are equal, all count for the first.
    ties: [usize; 2],
    between: Vec<K>,
}

fn survey<T: Keyed>(values: &[T], low: T::Key, high: T::Key) -> Survey<T::Key> {
    let whole = Mutex::new(Survey { ends: [low, high], ..Survey::default() });
    parallel::for_ranges(values.len(), values.len().saturating_mul(2), &|range| {
        let own = tuned_for::<T, _>(
            #[inline(always)]
            move |_| {
                let (mut own, mut inside) = (Survey::default(), [low; TILE]);
                for tile in values[range].chunks(TILE) {
                    let mut held = 0;
                    own.below += count(tile, |x| x.key() < low);
                    for_each_where(
                        tile,
                        #[inline(always)]
                        |x| (x.key() >= low) & (x.key() <= high),
                        #[inline(always)]
                        |at| (inside[held], held) = (tile[at].key(), held + 1),
                    );
                    let inside = &inside[..held];
                    own.ties[0] += count(inside, |key| key == low);
                    own.ties[1] += count(inside, |key| (key == high) & (key != low));
                    if any(inside, |key| (key > low) & (key < high)) {
                        inside
                            .iter()
                            .filter(|&&key| (key > low) & (key < high))
                            .for_each(|&key| push(&mut own.between, key));
                    }
                }
                own
            },
        );
        let whole = &mut *whole.lock();
        (whole.below, whole.ties) = (whole.below + own.below, [0, 1].map(|end| whole.ties[end] + own.ties[end]));
        own.between.into_iter().for_each(|key| push(&mut whole.between, key));
    });
    whole.into_inner()
}
