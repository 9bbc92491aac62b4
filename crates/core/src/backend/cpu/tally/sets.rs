//! Distinct values and membership, by hashing the values' keys.

use std::cmp::Ordering;

use crate::backend::Groups;
use crate::backend::cpu::scratch::{list_of, push};
use crate::backend::cpu::sort::{Keyed, for_each_where, key_range, sort_by, sort_lane, words};
use crate::backend::cpu::tiles::{Output, Stage, TILE, Vector, in_groups, tiles};
use crate::backend::cpu::{elements, search};
use crate::dtype::{Bool, DType, Element};
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// A set with more keys would leave the caches, and sorting is then quicker.
const MOST_KEYS: usize = 1 << 18;
/// Only keys that defeat the hash need more probes, and they are sorted too.
const MOST_PROBES: usize = 32;
/// The most keys between the ends of a set that has a flag for each.
const MOST_FLAGS: u64 = 1 << 22;

/// A hash table with linear probing, at most a quarter full. It numbers its keys from 1, as they come.
struct Set {
    slots: Vec<u32>,
    keys: Vec<u64>,
    limit: usize,
}

impl Set {
    fn new(slots: usize, limit: usize) -> Set {
        Set { slots: vec![0; slots.next_power_of_two().clamp(256, 1 << 16)], keys: vec![0], limit }
    }

    /// Gives the first slot that a key may be in.
    #[inline(always)]
    fn hash(&self) -> impl Fn(u64) -> usize + use<> {
        let shift = (self.slots.len() as u64 - 1).leading_zeros();
        move |key| (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift) as usize
    }

    /// The slot that has this key or would take it, and its number or 0.
    #[inline(always)]
    fn find(&self, key: u64) -> Option<(usize, u32)> {
        let (mask, home) = (self.slots.len() - 1, self.hash()(key));
        (home..home + MOST_PROBES).find_map(|slot| {
            let number = self.slots[slot & mask];
            (number == 0 || self.keys[number as usize] == key).then_some((slot & mask, number))
        })
    }

    /// The key's number, or None if it does not fit.
    #[inline(always)]
    fn insert(&mut self, key: u64) -> Option<u32> {
        match self.find(key)? {
            (slot, 0) => self.add(slot, key),
            (_, number) => Some(number),
        }
    }

    #[inline(never)]
    fn add(&mut self, slot: usize, key: u64) -> Option<u32> {
        let number = self.keys.len();
        push(&mut self.keys, key);
        self.slots[slot] = number as u32;
        if number > self.limit {
            return None;
        } else if 4 * number > self.slots.len() {
            self.slots = list_of(std::iter::repeat_n(0, 4 * self.slots.len()));
            for earlier in 1..=number {
                let slot = self.find(self.keys[earlier])?.0;
                self.slots[slot] = earlier as u32;
            }
        }
        Some(number as u32)
    }
}

/// The distinct values as they come, and their counts or else ones. `numbers`, unless it is empty, gets each element's place among them.
fn tally_hashed<T: Keyed>(vector: Vector, numbers: &mut [i64], is_counted: bool) -> Option<(Vec<T>, Vec<i64>)> {
    let mut set = Set::new(vector.len() / 16, (vector.len() / 16).min(MOST_KEYS));
    let (mut values, mut counts, mut stage, mut places) = (Vec::new(), Vec::new(), Stage::<T>::new(), [0; TILE]);
    for tile in tiles(0..vector.len()) {
        let places = &mut places[..tile.len()];
        for (place, &value) in places.iter_mut().zip(vector.read(tile.clone(), &mut stage)) {
            *place = set.insert(value.unsigned_key())? - 1;
            if *place as usize == values.len() {
                push(&mut values, Some(value).filter(|value| !value.is_nan())?);
                push(&mut counts, i64::from(!is_counted));
            }
        }
        let counts = &mut counts[..];
        in_groups(if is_counted { places.len() } else { 0 }, |i| places[i] as usize, |place| counts[place] += 1);
        let numbers = numbers.get_mut(tile).unwrap_or_default();
        numbers.iter_mut().zip(places).for_each(|(number, place)| *number = i64::from(*place));
    }
    Some((values, counts))
}

/// The least and the greatest key, or zeros if there are none.
fn key_range_of<T: Keyed>(vector: Vector) -> [u64; 2] {
    let mut stage = Stage::<T>::new();
    let ranges = tiles(0..vector.len()).map(|tile| key_range(vector.read(tile, &mut stage)));
    ranges.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default()
}

/// Integers that are close together need no hashing: this gives a value and a count for each from the least to the greatest.
fn tally_range<T: Keyed>(vector: Vector, numbers: &mut [i64]) -> Option<(Vec<T>, Vec<i64>)> {
    let [least, greatest] = if T::DTYPE.is_float() { return None } else { key_range_of::<T>(vector) };
    if greatest - least >= (vector.len() / 4).min(MOST_KEYS * 4) as u64 {
        return None;
    }
    let (mut counts, mut stage) = (list_of(std::iter::repeat_n(0, (greatest - least) as usize + 1)), Stage::<T>::new());
    let place = move |value: T| value.unsigned_key().wrapping_sub(least).min(greatest - least) as usize;
    for tile in tiles(0..vector.len()) {
        let (values, counts) = (vector.read(tile.clone(), &mut stage), &mut counts[..]);
        in_groups(values.len(), |i| place(values[i]), |place| counts[place] += 1);
        let numbers = numbers.get_mut(tile).unwrap_or_default();
        numbers.iter_mut().zip(values).for_each(|(number, &value)| *number = place(value) as i64);
    }
    let zero = 0i64.cast::<T>().unsigned_key();
    Some((list_of((least..=greatest).map(|key| key.wrapping_sub(zero).cast())), counts))
}

pub fn distinct<T: Keyed>(
    groups: &Groups,
    inverse: Option<&Snapshot>,
    input: &Snapshot,
    is_counted: bool,
) -> Result<()> {
    let (vector, inverse) = (Vector::new(input), inverse.map(Output::new));
    let (len, found) = (vector.len(), parking_lot::Mutex::new(None));
    parallel::blocking(len.saturating_mul(8), &|| {
        // SAFETY: the inverse is fresh, and as long as the vector.
        let numbers = inverse.map_or(&mut [][..], |inverse| unsafe { inverse.part(0..len) });
        *found.lock() = tally_range::<T>(vector, numbers).or_else(|| tally_hashed(vector, numbers, is_counted));
    });
    let Some((values, counts)) = found.into_inner() else { return Ok(()) };
    let mut order = list_of(std::iter::repeat_n(0, values.len()));
    sort_lane(&values, false, &mut order, &mut []);
    order.retain(|&place| counts[place as usize] > 0);

    let results = (input.new_empty(&[order.len()], T::DTYPE)?, input.new_empty(&[order.len()], DType::I64)?);
    let (all, mut ranks) = (0..order.len(), list_of(std::iter::repeat_n(0, values.len())));
    // SAFETY: both are fresh.
    let (sorted, totals) = unsafe { (Output::new(&results.0).part(all.clone()), Output::new(&results.1).part(all)) };
    for (rank, place) in order.into_iter().map(|place| place as usize).enumerate() {
        (sorted[rank], totals[rank], ranks[place]) = (values[place], counts[place], rank as u32);
    }
    if let Some(inverse) = inverse {
        parallel::for_ranges(len, len.saturating_mul(2), &|range| {
            // SAFETY: the range is this task's.
            unsafe { inverse.part::<i64>(range) }.iter_mut().for_each(|place| *place = ranks[*place as usize].into())
        });
    }
    groups.set(Some((results.0, is_counted.then_some(results.1))));
    Ok(())
}

/// Keys, in the form that is quickest to ask.
enum Candidates {
    /// A flag for each key from the least on, and a false one for all others.
    Flags(u64, Vec<bool>),
    Hashed(Set),
    Sorted(Vec<u64>),
}

impl Candidates {
    /// NaN is left out, since it equals nothing.
    fn new<T: Keyed>(vector: Vector, questions: usize) -> Candidates {
        let each_key = |visit: &mut dyn FnMut(u64) -> Option<()>| {
            let mut stage = Stage::<T>::new();
            tiles(0..vector.len()).try_for_each(|tile| {
                vector.read(tile, &mut stage).iter().filter(|x| !x.is_nan()).try_for_each(|x| visit(x.unsigned_key()))
            })
        };
        let [least, greatest] = key_range_of::<T>(vector);
        if greatest - least < MOST_FLAGS.min(questions.saturating_add(vector.len()).saturating_mul(32) as u64) {
            let span = (greatest - least) as usize;
            let mut flags = list_of(std::iter::repeat_n(false, span + 2));
            each_key(&mut |key| flags[..=span].get_mut(key.wrapping_sub(least) as usize).map(|flag| *flag = true));
            return Candidates::Flags(least, flags);
        }
        let mut set =
            Set::new(vector.len().saturating_mul(if questions / 16 > vector.len() { 32 } else { 4 }), MOST_KEYS);
        if each_key(&mut |key| set.insert(key).map(drop)).is_some() {
            return Candidates::Hashed(set);
        }
        let mut keys = Vec::new();
        each_key(&mut |key| {
            push(&mut keys, key);
            Some(())
        });
        keys.sort_unstable();
        keys.dedup();
        Candidates::Sorted(keys)
    }
}

pub fn members<T: Keyed>(found: &Snapshot, input: &Snapshot, candidates: &Snapshot, invert: bool) -> Result<()> {
    let (vector, candidates, found) = (Vector::new(input), Vector::new(candidates), Output::new(found));
    let (len, work) = (vector.len(), vector.len().saturating_add(candidates.len()).saturating_mul(4));
    parallel::blocking(work, &|| {
        let candidates = Candidates::new::<T>(candidates, len);
        parallel::for_ranges(len, work, &|range| {
            let mut stage = Stage::<T>::new();
            for tile in tiles(range) {
                // SAFETY: the range is this task's.
                let (found, values) = (unsafe { found.part::<Bool>(tile.clone()) }, vector.read(tile, &mut stage));
                match &candidates {
                    &Candidates::Flags(least, ref flags) => {
                        let (flags, last) = (&flags[..], flags.len() as u64 - 1);
                        answer(found, values, invert, move |key| flags[key.wrapping_sub(least).min(last) as usize])
                    }
                    // Most keys that are absent meet an empty slot. A first pass with no branches settles those.
                    Candidates::Hashed(set) => {
                        let (slots, hash, mut doubts) = (&set.slots[..], set.hash(), [Bool::new(false); TILE]);
                        answer(&mut doubts, values, false, move |key| slots[hash(key)] != 0);
                        found.fill(Bool::new(invert));
                        for_each_where(&doubts[..values.len()], Bool::get, |at| {
                            let place = set.find(values[at].unsigned_key());
                            found[at] = Bool::new(place.is_some_and(|(_, number)| number != 0) != invert)
                        })
                    }
                    Candidates::Sorted(keys) => {
                        for (found, values) in found.chunks_mut(16).zip(values.chunks(16)) {
                            let sought = std::array::from_fn(|i| values[i.min(values.len() - 1)].unsigned_key());
                            let places = search::places::<_, 16>(keys, sought, |a, b| a < b);
                            for (i, found) in found.iter_mut().enumerate() {
                                *found = Bool::new((keys.get(places[i]) == Some(&sought[i])) != invert);
                            }
                        }
                    }
                }
            }
        })
    });
    Ok(())
}

#[inline(always)]
fn answer<T: Keyed>(found: &mut [Bool], values: &[T], invert: bool, holds: impl Fn(u64) -> bool) {
    found.iter_mut().zip(values).for_each(|(found, value)| *found = Bool::new(holds(value.unsigned_key()) != invert));
}

pub fn order_rows<T: Keyed>(order: &Snapshot, matrix: &Snapshot) -> Result<()> {
    let (values, rows, width, order) = (elements::<T>(matrix), matrix.sizes[0], matrix.sizes[1], Output::new(order));
    let compare = |a: usize, b: usize| {
        let pairs = values[a * width..][..width].iter().zip(&values[b * width..]);
        pairs
            .map(|(a, b)| a.unsigned_key().cmp(&b.unsigned_key()))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    };
    parallel::blocking(rows.saturating_mul(256), &|| {
        // SAFETY: the order is fresh, and has a place for each row.
        let order = words(unsafe { order.part::<i64>(0..rows) });
        order.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
        sort_by(order, &compare)
    });
    Ok(())
}
