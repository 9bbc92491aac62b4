//! Finds the elements of given ranks without sorting the rest.

use std::ops::Range;

use parking_lot::Mutex;

use super::keys::{Keyed, count, for_each_where};
use super::order::order;
use crate::backend::cpu::scratch::push;
use crate::formula::kernel::tuned_for;
use crate::parallel;

/// A lane up to this long is simply sorted.
pub const SORTED: usize = 48;
/// The most keys that are held at once. In a longer lane, a sample of them tells where to look.
pub const HELD: usize = 8192;
const TILE: usize = 4096;

/// The position of the element of this rank in the stable order. `room` has a word for each, up to [`HELD`].
#[inline(never)]
pub fn position_at<T: Keyed>(values: &[T], rank: usize, room: &mut [u64]) -> usize {
    if values.len() <= SORTED {
        order(values, false, None, &mut room[..values.len()], &mut []);
        return room[rank] as usize;
    }
    let (key, ranks) = key_at(values, rank, room);
    let mut earlier = rank.saturating_sub(ranks.start);
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            for (i, block) in values.chunks(64).enumerate() {
                let ties = count(block, |x| x.is_at(key));
                if earlier < ties {
                    return 64 * i + (0..block.len()).filter(|&at| block[at].is_at(key)).nth(earlier).unwrap_or(0);
                }
                earlier -= ties;
            }
            // Another thread has changed the values.
            0
        },
    )
}

#[inline(never)]
pub fn count_nans<T: Keyed>(values: &[T]) -> usize {
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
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
    let (key, ranks) = key_at(values, if descending { len - wanted } else { wanted - 1 }, room);
    let ahead = if descending { len.saturating_sub(ranks.end) } else { ranks.start };
    let (flip, mut ties, mut held) = (if descending { u64::MAX } else { 0 }, wanted.saturating_sub(ahead), 0);
    for (position, value) in values.iter().enumerate() {
        let Some(slot) = chosen.get_mut(held) else { return };
        let is_taken_tie = (value.key() == key) & (ties > 0);
        (*slot, ties) = (position as u64, ties - usize::from(is_taken_tie));
        held += usize::from((value.key() ^ flip < key ^ flip) | is_taken_tie);
    }
    // There are none left, unless another thread has changed the values.
    chosen[held..].fill(0);
}

/// The key of this rank, and all the ranks that it has.
#[inline(never)]
fn key_at<T: Keyed>(values: &[T], rank: usize, room: &mut [u64]) -> (u64, Range<usize>) {
    let len = values.len();
    if len <= HELD {
        let keys = &mut room[..len];
        tuned_for::<T, _>(
            #[inline(always)]
            |_| {
                for (key, value) in keys.iter_mut().zip(values) {
                    *key = value.key();
                }
            },
        );
        return among(keys, rank);
    }
    // One element from each stretch, at a place that no period of the values is likely to follow.
    let sample = &mut room[..(len / 32).min(HELD)];
    let step = len / sample.len();
    for (i, key) in sample.iter_mut().enumerate() {
        let share = u128::from((i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        *key = values[i * step + ((share * step as u128) >> 64) as usize].key();
    }
    // The margin is at least four standard deviations of a rank in the sample.
    let (middle, margin) = ((rank as f64 / len as f64 * sample.len() as f64) as usize, 2 * sample.len().isqrt());
    let low = if middle >= margin { among(sample, middle - margin).0 } else { 0 };
    let high = if middle + margin < sample.len() { among(sample, middle + margin).0 } else { u64::MAX };

    let mut found = survey(values, low, high);
    if rank < found.below {
        found = survey(values, 0, low);
    } else if rank >= found.below + found.ties[0] + found.between.len() + found.ties[1] {
        found = survey(values, high, u64::MAX);
    }
    let start = found.below + found.ties[0];
    let end = start + found.between.len();
    if rank < start {
        (found.ends[0], found.below..start)
    } else if rank < end {
        let (key, ranks) = among(&mut found.between, rank - start);
        (key, start + ranks.start..start + ranks.end)
    } else {
        (found.ends[1], end..end + found.ties[1])
    }
}

#[inline(never)]
fn among(keys: &mut [u64], rank: usize) -> (u64, Range<usize>) {
    let (before, &mut key, after) = keys.select_nth_unstable(rank);
    let [before, after] = tuned_for::<i64, _>(
        #[inline(always)]
        |_| [count(before, |other| other == key), count(after, |other| other == key)],
    );
    (key, rank - before..rank + 1 + after)
}

/// How a lane's keys lie about two of them.
#[derive(Default)]
struct Survey {
    ends: [u64; 2],
    below: usize,
    /// How many equal each end. If the ends are equal, all count for the first.
    ties: [usize; 2],
    between: Vec<u64>,
}

fn survey<T: Keyed>(values: &[T], low: u64, high: u64) -> Survey {
    let high = high.min(u64::MAX >> (64 - 8 * size_of::<T>()));
    let whole = Mutex::new(Survey { ends: [low, high], ..Survey::default() });
    parallel::for_ranges(values.len(), values.len().saturating_mul(2), &|range| {
        let mut own = Survey::default();
        tuned_for::<T, _>(
            #[inline(always)]
            |_| {
                for tile in values[range].chunks(TILE) {
                    own.below += count(tile, |x| x.is_below(low));
                    for_each_where(
                        tile,
                        #[inline(always)]
                        |x| !x.is_below(low) & !x.is_above(high),
                        #[inline(always)]
                        |at| match tile[at].key() {
                            key if (key == low) | (key == high) => own.ties[usize::from(key != low)] += 1,
                            key => push(&mut own.between, key),
                        },
                    );
                }
            },
        );
        let whole = &mut *whole.lock();
        (whole.below, whole.ties) = (whole.below + own.below, [0, 1].map(|end| whole.ties[end] + own.ties[end]));
        own.between.into_iter().for_each(|key| push(&mut whole.between, key));
    });
    whole.into_inner()
}
