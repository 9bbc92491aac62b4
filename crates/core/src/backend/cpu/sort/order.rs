//! The stable order of a lane. Keys of 64 bits are sorted by their first 32 that vary, and ties then by the rest.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use super::keys::{Keyed, key_range, words};
use super::radix::{LONG, RANKED, sort_entries, sort_long};
use crate::backend::cpu::grid::Grid;
use crate::formula::kernel::tuned_for;

const POSITION: u64 = u32::MAX as u64;

/// Puts the positions of the `chosen` values, which ascend, or else of all, in order; and those values, unless `sorted`
/// is empty.
#[inline(never)]
pub fn order<T: Keyed>(values: &[T], descending: bool, chosen: Option<&[u64]>, out: &mut [u64], sorted: &mut [T]) {
    assert!(out.len() == chosen.map_or(values.len(), <[u64]>::len) && [0, out.len()].contains(&sorted.len()));
    let flip = if descending { u64::MAX } else { 0 };
    if u32::try_from(values.len()).is_err() {
        out.iter_mut().enumerate().for_each(|(i, out)| *out = chosen.map_or(i as u64, |chosen| chosen[i]));
        sort_by(out, &|a, b| (values[a].unsigned_key() ^ flip).cmp(&(values[b].unsigned_key() ^ flip)));
        return sorted.iter_mut().zip(out).for_each(|(value, position)| *value = values[*position as usize]);
    }
    // Keys are measured from the first, and moved to the top of a word.
    let (origin, shift) = if size_of::<T>() == 4 && out.len() <= RANKED {
        (0, 32)
    } else {
        let [least, greatest] = key_range(values);
        (if descending { !greatest } else { least }, (greatest.wrapping_sub(least) | 1).leading_zeros())
    };
    let spread = move |value: T| (value.unsigned_key() ^ flip).wrapping_sub(origin) << shift;

    let fill = |start: usize, entries: &mut [u64]| match chosen {
        Some(chosen) => {
            for (entry, &position) in entries.iter_mut().zip(&chosen[start..]) {
                *entry = spread(values[position as usize]) & !POSITION | position;
            }
        }
        None => tuned_for::<T, _>(
            #[inline(always)]
            move |_| {
                for (i, (entry, &value)) in entries.iter_mut().zip(&values[start..]).enumerate() {
                    *entry = spread(value) & !POSITION | (start + i) as u64;
                }
            },
        ),
    };
    let (has_values, sorted) = (!sorted.is_empty(), &Grid::packed(sorted.as_mut_ptr().cast(), T::DTYPE, 0));
    let finish = |start: usize, entries: &mut [u64]| {
        // Another thread may have changed the values between the passes, and left anything here.
        let last = values.len().saturating_sub(1) as u64;
        let position = move |entry: u64| (entry & POSITION).min(last);
        if size_of::<T>() > 4 && shift < 32 {
            for ties in entries.chunk_by_mut(|a, b| a ^ b <= POSITION).filter(|ties| ties.len() > 1) {
                for entry in ties.iter_mut() {
                    *entry = spread(values[position(*entry) as usize]) << 32 | position(*entry);
                }
                sort_entries(ties);
            }
        }
        let sorted = sorted.at(start, 0).ptr.cast::<T>();
        for (i, entry) in entries.iter_mut().enumerate() {
            *entry = position(*entry);
            if has_values {
                // SAFETY: there is a value for each entry, and this stretch is this call's.
                unsafe { sorted.add(i).write(values[*entry as usize]) };
            }
        }
    };
    if out.len() >= LONG {
        return sort_long(out, &fill, &finish);
    }
    fill(0, out);
    sort_entries(out);
    finish(0, out);
}

/// `order` of all the values.
pub fn sort_lane<T: Keyed>(values: &[T], descending: bool, positions: &mut [i64], sorted: &mut [T]) {
    order(values, descending, None, words(positions), sorted)
}

/// Sorts positions, and the equal ones by themselves.
pub fn sort_by(positions: &mut [u64], compare: &dyn Fn(usize, usize) -> Ordering) {
    positions.sort_unstable_by(|&a, &b| compare(a as usize, b as usize).then(a.cmp(&b)));
}

/// The last position of the least of the most frequent values. No NaN equals another.
pub fn mode<T: Keyed>(values: &[T], room: &mut [u64]) -> usize {
    let room = &mut room[..values.len()];
    order(values, false, None, room, &mut []);
    let (mut before, mut run, mut longest, mut best) = (values[room[0] as usize], 0usize, 0, 0);
    for &position in &*room {
        let value = values[position as usize];
        run = select_unpredictable(value == before, run + 1, 1);
        (before, best, longest) = (value, select_unpredictable(run > longest, position, best), longest.max(run));
    }
    best as usize
}

/// The keys of a dtype of at most 16 bits differ in this many of their bits.
pub const NARROW_KEYS: usize = 1 << 19;

/// [`mode`] of values that came from such a dtype, with a count for each of [`NARROW_KEYS`].
pub fn counted_mode<T: Keyed>(values: &[T], counts: &mut [u64]) -> usize {
    // A `float16` has ten of the 23 bits of a `float32`'s fraction.
    let slot = |value: T| match T::DTYPE.is_float() {
        true => (value.unsigned_key() >> 13) as usize % NARROW_KEYS,
        false => (value.unsigned_key() as usize).wrapping_add(NARROW_KEYS / 2) % NARROW_KEYS,
    };
    let counts = &mut counts[..NARROW_KEYS];
    counts.fill(0);
    values.iter().for_each(|&value| counts[slot(value)] += u64::from(!value.is_nan()));
    let longest = counts.iter().copied().max().filter(|&longest| longest > 0);
    let best = counts.iter().position(|&count| Some(count) == longest);
    values.iter().rposition(|&value| Some(slot(value)) == best).unwrap_or(0)
}
