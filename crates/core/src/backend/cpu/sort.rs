//! Order statistics. Values become unsigned keys that carry their position, so one total order serves them all, and
//! an unstable sort keeps ties in place.

use super::lanes::Lanes;
use crate::backend::SortOp;
use crate::dtype::Element;
use crate::error::Result;
use crate::formula::extremum::Extreme;
use crate::formula::kernel::tuned_for;
use crate::strided::Snapshot;

/// Elements tested at once for a candidate.
const BLOCK: usize = 64;
const PART: usize = 16;

pub trait Keyed: Element + Extreme {
    /// Orders as the values do, with both zeros equal and NaN last. Only the element's own width is used.
    fn key(self) -> u64;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! keyed {
    ($($type:ty: |$x:ident| $key:expr;)+) => {$(
        impl Keyed for $type {
            #[inline(always)]
            fn key(self) -> u64 {
                let $x = self;
                $key
            }
        }
    )+};
}

keyed! {
    i32: |x| (x as u32 ^ 1 << 31).into();
    i64: |x| x as u64 ^ 1 << 63;
    u64: |x| x;
    f32: |x| {
        let bits = (x + 0.0).to_bits() as i32;
        if x.is_nan() { u32::MAX.into() } else { (bits ^ (bits >> 31 & i32::MAX)).key() }
    };
    f64: |x| {
        let bits = (x + 0.0).to_bits() as i64;
        if x.is_nan() { u64::MAX } else { (bits ^ (bits >> 63 & i64::MAX)).key() }
    };
}

/// Binds `$T` to a [`Keyed`] type that holds every value of a real dtype.
macro_rules! with_keyed {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_keyed!($dtype.computed(), $T, $body, F32 => f32, F64 => f64, U64 => u64, I64 | U32 => i64)
    };
    ($dtype:expr, $T:ident, $body:expr, $($($member:ident)|+ => $type:ty),+) => {
        match $dtype {
            $($($crate::dtype::DType::$member)|+ => {
                type $T = $type;
                $body
            })+
            _ => {
                type $T = i32;
                $body
            }
        }
    };
}
pub(super) use with_keyed;

/// A key above a position.
trait Entry: Copy + Ord {
    fn new(key: u64, position: usize) -> Self;
    fn position(self) -> i64;
    fn key(self) -> u64;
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

            #[inline(always)]
            fn key(self) -> u64 {
                (self >> <$half>::BITS) as u64
            }

            fn slice(spare: &mut [u128]) -> &mut [Self] {
                // SAFETY: any bits are a valid integer.
                unsafe { spare.align_to_mut().1 }
            }
        }
    )+};
}
entries!(u64: u32, u128: u64);

pub fn sort(rank: SortOp, positions: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    let len = input.sizes()[dim];
    with_keyed!(input.dtype(), T => match rank {
        SortOp::Extreme { largest } => Lanes { dim, cost: 1, spare: 0 }.run(positions, [input], |out, [values], _| {
            out[0] = first_extreme::<T>(values, largest)
        }),
        _ if size_of::<T>() == 4 && u32::try_from(len).is_ok() => order::<T, u64>(rank, positions, input, dim),
        _ => order::<T, u128>(rank, positions, input, dim),
    })
}

fn first_extreme<T: Keyed>(values: &[T], largest: bool) -> i64 {
    const CHUNK: usize = 4096;
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            let (mut best, mut best_start) = (values[0], 0);
            for (i, chunk) in values.chunks(CHUNK).enumerate() {
                let extreme = T::extreme(chunk, largest);
                if extreme.is_nan() {
                    return (i * CHUNK + chunk.iter().position(|x| x.is_nan()).unwrap_or(0)) as i64;
                } else if if largest { extreme > best } else { extreme < best } {
                    (best, best_start) = (extreme, i * CHUNK);
                }
            }
            for block in values[best_start..].as_chunks::<BLOCK>().0 {
                if any(block, |x| x == best) {
                    break;
                }
                best_start += BLOCK;
            }
            // A short last block reaches back over values that are not the best.
            let start = best_start.min(values.len().saturating_sub(BLOCK));
            let within = match values[start..].first_chunk::<BLOCK>() {
                Some(block) => (0..BLOCK)
                    .fold(0u64, |marks, at| marks | u64::from(block[at] == best) << at)
                    .trailing_zeros() as usize,
                None => values.iter().position(|&x| x == best).unwrap_or(0),
            };
            // Another thread may have changed the value meanwhile.
            (start + within).min(values.len() - 1) as i64
        },
    )
}

/// Has no early exit, so that it vectorises.
#[inline(always)]
fn any<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> bool {
    let mut found = false;
    for &value in values {
        found |= test(value);
    }
    found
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

fn order<T: Keyed, E: Entry>(rank: SortOp, positions: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    let (len, wanted) = (input.sizes()[dim], positions.sizes()[dim]);
    let held = if matches!(rank, SortOp::Leading { .. }) {
        len.min(wanted.saturating_mul(2).saturating_add(2 * BLOCK))
    } else {
        len
    };
    let by_digits = matches!(rank, SortOp::Leading { .. }) && held == len && len >= 256;
    let lanes =
        Lanes { dim, cost: 32, spare: (held << u8::from(by_digits)).div_ceil(size_of::<u128>() / size_of::<E>()) };
    lanes.run(positions, [input], |out: &mut [i64], [values]: [&[T]; 1], spare| {
        let (entries, room) = E::slice(spare).split_at_mut(held);
        match rank {
            SortOp::Leading { descending } => {
                let flip = if descending { u64::MAX >> (64 - 8 * size_of::<T>()) } else { 0 };
                let mut least = least_entries(values, flip, wanted, entries);
                if by_digits && wanted == len {
                    least = sort_by_digits(least, &mut room[..len]);
                } else {
                    least.sort_unstable();
                }
                out.iter_mut().zip(least).for_each(|(out, entry)| *out = entry.position());
            }
            SortOp::Median { skip_nan } => {
                let numbers = values.iter().filter(|x| !x.is_nan()).count();
                let middle = if numbers < len && !skip_nan { numbers } else { numbers.saturating_sub(1) / 2 };
                fill_entries(values, 0, entries);
                out[0] = entries.select_nth_unstable(middle).1.position();
            }
            SortOp::Extreme { .. } => unreachable!("extremes need no entries"),
        }
    })
}

/// Sorts entries whose positions are in order, a byte of the keys at a time, unless comparing them is quicker.
fn sort_by_digits<'a, E: Entry>(mut entries: &'a mut [E], mut room: &'a mut [E]) -> &'a mut [E] {
    let varying = entries.iter().fold(0, |bits, entry| bits | entry.key() ^ entries[0].key());
    let shifts = (0..64).step_by(8).filter(|shift| varying >> shift & 0xff != 0);
    if shifts.clone().count() > entries.len().ilog2() as usize / 2 || entries.is_sorted() {
        entries.sort_unstable();
        return entries;
    }
    for shift in shifts {
        let digit = |entry: &E| usize::from((entry.key() >> shift) as u8);
        // Two halves with counters of their own, so that a run of one digit does not wait on a single counter.
        let ((front, back), mut places) = (entries.split_at(entries.len() / 2), [[0usize; 2]; 256]);
        for (a, b) in front.iter().zip(back) {
            places[digit(a)][0] += 1;
            places[digit(b)][1] += 1;
        }
        let odd = &back[front.len()..];
        odd.iter().for_each(|entry| places[digit(entry)][1] += 1);
        places.as_flattened_mut().iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        let mut put = |entry: &E, half: usize| {
            let place = &mut places[digit(entry)][half];
            room[*place] = *entry;
            *place += 1;
        };
        for (a, b) in front.iter().zip(back) {
            put(a, 0);
            put(b, 1);
        }
        odd.iter().for_each(|entry| put(entry, 1));
        std::mem::swap(&mut entries, &mut room);
    }
    entries
}

#[inline(always)]
fn fill_entries<T: Keyed, E: Entry>(values: &[T], flip: u64, entries: &mut [E]) {
    for (position, (entry, value)) in entries.iter_mut().zip(values).enumerate() {
        *entry = E::new(value.key() ^ flip, position);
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
                        room[held] = E::new(value.key() ^ flip, start + j);
                        held += usize::from(value.key() ^ flip < worst.key() ^ flip);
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
