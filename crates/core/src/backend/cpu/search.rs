//! Searches sorted rows. Several values go down the row together with no branches, so that their loads overlap.

use std::hint::{black_box, select_unpredictable};

use super::elements;
use super::sort::{Key, Keyed, with_keyed};
use crate::dtype::Element;
use crate::formula::kernel::tuned_for;
use crate::parallel;
use crate::strided::Snapshot;

/// In a row of up to this many bytes, comparing every element in vectors is quicker.
const SHORT_BYTES: usize = 256;
const TOGETHER: usize = 8;

pub fn search(out: &Snapshot, sorted: &Snapshot, values: &Snapshot, right: bool) {
    let (len, count) = (sorted.sizes()[1], values.sizes()[1]);
    let work = values.numel().saturating_mul(4 * (len + 1).ilog2() as usize + 1);
    with_keyed!(sorted.dtype(), T => parallel::for_ranges(values.numel(), work, &|range| {
        let (sorted, values, mut start) = (elements::<T>(sorted), elements::<T>(values), range.start);
        for row in (start / count.max(1)..).take_while(|row| row * count < range.end) {
            let end = range.end.min((row + 1) * count);
            // SAFETY: the fresh output has an `int64` for each value, and this range is this task's.
            let found = unsafe { std::slice::from_raw_parts_mut(out.ptr().cast::<i64>().add(start), end - start) };
            count_preceding(&sorted[row * len..][..len], &values[start..end], right, found);
            start = end;
        }
    }))
}

/// How many of `sorted` are less than each value, or no greater if `right`. NaN is the greatest.
#[inline(never)]
pub fn count_preceding<T: Keyed>(sorted: &[T], values: &[T], right: bool, found: &mut [i64]) {
    match (size_of_val(sorted) <= SHORT_BYTES && values.len() >= TOGETHER, right) {
        (true, true) => by_comparing_all(sorted, values, found, |entry, value| entry <= value),
        (true, false) => by_comparing_all(sorted, values, found, |entry, value| entry < value),
        (false, true) => by_halving(sorted, values, found, |entry, value| entry <= value),
        (false, false) => by_halving(sorted, values, found, |entry, value| entry < value),
    }
    if values.iter().fold(false, |any, value| any | value.is_nan()) {
        let place = if right { sorted.len() } else { sorted.partition_point(|entry| !entry.is_nan()) };
        found.iter_mut().zip(values).filter(|(_, value)| value.is_nan()).for_each(|(found, _)| *found = place as i64);
    }
}

fn by_comparing_all<T: Keyed>(sorted: &[T], values: &[T], found: &mut [i64], precedes: impl Fn(T, T) -> bool) {
    const WIDTH: usize = 32;
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            for (found, values) in found.chunks_mut(WIDTH).zip(values.chunks(WIDTH)) {
                let (mut block, mut counts) = ([values[0]; WIDTH], [T::Key::default(); WIDTH]);
                match values.first_chunk() {
                    Some(&whole) => block = whole,
                    None => block[..values.len()].copy_from_slice(values),
                }
                for &entry in sorted {
                    // This keeps the vectors running along the block.
                    black_box(());
                    for lane in 0..WIDTH {
                        counts[lane] = counts[lane] + T::Key::one_if(precedes(entry, block[lane]));
                    }
                }
                for (found, count) in found.iter_mut().zip(&black_box(counts)) {
                    *found = count.cast();
                }
            }
        },
    )
}

#[inline(never)]
fn by_halving<T: Copy>(sorted: &[T], values: &[T], found: &mut [i64], precedes: impl Fn(T, T) -> bool + Copy) {
    let ((groups, left), (results, results_left)) = (values.as_chunks::<TOGETHER>(), found.as_chunks_mut::<TOGETHER>());
    let mut latest = [0; 2];
    for (results, &group) in results.iter_mut().zip(groups) {
        // Values in order mostly have the place of the ones before.
        let stays = |&value: &T| {
            sorted[..latest[1]].last().is_none_or(|&entry| precedes(entry, value))
                & !sorted.get(latest[1]).is_some_and(|&entry| precedes(entry, value))
        };
        if latest[0] == latest[1] && group.iter().fold(true, |all, value| all & stays(value)) {
            *results = [latest[1] as i64; TOGETHER];
        } else {
            let places = places(sorted, group, precedes);
            (0..TOGETHER).for_each(|i| results[i] = places[i] as i64);
            latest = [places[0], places[TOGETHER - 1]];
        }
    }
    for (result, &value) in results_left.iter_mut().zip(left) {
        *result = places(sorted, [value], precedes)[0] as i64;
    }
}

/// How many of `sorted` precede each value.
#[inline(always)]
pub fn places<T: Copy, const N: usize>(sorted: &[T], values: [T; N], precedes: impl Fn(T, T) -> bool) -> [usize; N] {
    let (mut starts, mut len) = ([0; N], sorted.len());
    if len == 0 {
        return starts;
    }
    while len > 1 {
        let half = len / 2;
        for i in 0..N {
            // SAFETY: `len` elements follow each start.
            let entry = unsafe { *sorted.get_unchecked(starts[i] + half) };
            starts[i] = select_unpredictable(precedes(entry, values[i]), starts[i] + half, starts[i]);
        }
        len -= half;
    }
    for i in 0..N {
        starts[i] += usize::from(precedes(sorted[starts[i]], values[i]));
    }
    starts
}
