//! The first few elements of a long lane's order, found in one pass that mostly only compares.

use super::keys::{Keyed, any};
use crate::formula::kernel::tuned_for;

/// Elements tested at once for a candidate.
const BLOCK: usize = 64;
const PART: usize = 16;

/// A key above a position.
pub trait Entry: Copy + Ord {
    fn new(key: u64, position: usize) -> Self;
    fn position(self) -> i64;
    fn slice(spare: &mut [u128]) -> &mut [Self];
}

macro_rules! entries {
    ($($type:ty: $half:ty),+) => {$(
        impl Entry for $type {
            #[inline(always)]
            fn new(key: u64, position: usize) -> Self {
                (key as Self) << <$half>::BITS | position as Self
            }

            #[inline(always)]
            fn position(self) -> i64 {
                self as $half as i64
            }

            fn slice(spare: &mut [u128]) -> &mut [Self] {
                // SAFETY: any bits are a valid integer.
                unsafe { spare.align_to_mut().1 }
            }
        }
    )+};
}
entries!(u64: u32, u128: u64);

/// How many entries are held at a time, if so few are wanted that this method pays.
pub fn entries_held(len: usize, wanted: usize) -> Option<usize> {
    (wanted <= len / 512).then(|| 2 * (wanted + BLOCK)).filter(|&held| held < len)
}

/// `room` has [`entries_held`] entries.
pub fn first_few<T: Keyed, E: Entry>(values: &[T], descending: bool, positions: &mut [i64], room: &mut [E]) {
    let least = least_entries(values, if descending { u64::MAX } else { 0 }, positions.len(), room);
    least.sort_unstable();
    positions.iter_mut().zip(least).for_each(|(position, entry)| *position = entry.position());
}

#[inline(always)]
fn all_lose<T: Keyed>(values: &[T], worst: T, flip: u64) -> bool {
    let test = |x: T| if flip == 0 { !x.ge(&worst) } else { !x.le(&worst) };
    // The usual lengths are spelled out, so that their loops unroll.
    !match values.len() {
        BLOCK => any(&values[..BLOCK], test),
        PART => any(&values[..PART], test),
        _ => any(values, test),
    }
}

#[inline(always)]
fn fill_entries<T: Keyed, E: Entry>(values: &[T], flip: u64, entries: &mut [E]) {
    for (position, (entry, value)) in entries.iter_mut().zip(values).enumerate() {
        *entry = E::new(value.unsigned_key() ^ flip, position);
    }
}

/// The `wanted` least entries, in any order. Once the room is full, only values that beat the worst kept are stored.
fn least_entries<'a, T: Keyed, E: Entry>(values: &[T], flip: u64, wanted: usize, room: &'a mut [E]) -> &'a mut [E] {
    let (seen, mut held) = (room.len(), room.len());
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            fill_entries(values, flip, room);
            let (mut worst, limit) = (values[0], room.len().saturating_sub(BLOCK).min(2 * wanted + 8));
            for (i, block) in values[seen..].chunks(BLOCK).enumerate() {
                if held > limit {
                    worst = values[room[..held].select_nth_unstable(wanted - 1).1.position() as usize];
                    held = wanted;
                }
                if all_lose(block, worst, flip) {
                    continue;
                }
                for (start, part) in (seen + i * BLOCK..).step_by(PART).zip(block.chunks(PART)) {
                    if all_lose(part, worst, flip) {
                        continue;
                    }
                    for (j, value) in part.iter().enumerate() {
                        room[held] = E::new(value.unsigned_key() ^ flip, start + j);
                        held += usize::from(value.unsigned_key() ^ flip < worst.unsigned_key() ^ flip);
                    }
                }
            }
        },
    );
    if wanted < held {
        room[..held].select_nth_unstable(wanted - 1);
    }
    &mut room[..wanted]
}
