//! The positions of extremes: the first of a whole lane, and the latest so far. NaN beats every number.

use std::hint::{black_box, select_unpredictable};

use num_traits::Bounded;
use parking_lot::Mutex;

use super::keys::{Keyed, any};
use crate::backend::cpu::lanes::{Panel, State};
use crate::backend::cpu::tiles::{Stage, Vector, tiles};
use crate::dtype::Element;
use crate::formula::kernel::tuned_for;
use crate::parallel;

const BLOCK: usize = 64;

#[inline(never)]
pub fn first_extreme<T: Keyed>(values: &[T], largest: bool) -> i64 {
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

/// `first_extreme` of a long vector, which threads share and convert a tile at a time.
pub fn first_extreme_of<T: Keyed>(vector: Vector, largest: bool) -> (i64, T) {
    let whole = Mutex::new(None);
    let keep = |best: &mut Option<(i64, T)>, (position, value): (i64, T)| {
        let is_better =
            |&(earlier, rival): &(i64, T)| (merit(value, largest), -position) > (merit(rival, largest), -earlier);
        if best.as_ref().is_none_or(is_better) {
            *best = Some((position, value));
        }
    };
    parallel::for_ranges(vector.len(), vector.len(), &|range| {
        let (mut stage, mut best) = (Stage::<T>::new(), None);
        for tile in tiles(range) {
            let values = vector.read(tile.clone(), &mut stage);
            let extreme = tuned_for::<T, _>(
                #[inline(always)]
                move |_| T::extreme(values, largest),
            );
            if best.is_none_or(|(_, rival)| merit(extreme, largest) > merit(rival, largest)) {
                let within = first_extreme(values, largest);
                best = Some((tile.start as i64 + within, values[within as usize]));
            }
        }
        best.into_iter().for_each(|best| keep(&mut whole.lock(), best));
    });
    whole.into_inner().expect("the vector has elements")
}

/// A key that is the greatest for the extreme.
#[inline(always)]
fn merit<T: Keyed>(value: T, largest: bool) -> T::Key {
    let flip = if largest { T::Key::default() } else { !T::Key::default() };
    select_unpredictable(value.is_nan(), T::Key::max_value(), value.key() ^ flip)
}

/// The lanes have fewer than 2^31 elements.
pub fn first_extremes<T: Keyed>(
    mut positions: Panel<i64>,
    mut values: Panel<T>,
    input: Panel<T>,
    mut state: State,
    largest: bool,
) {
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let (width, zero) = (input.width, T::Key::default());
            let (bests, places) = (&mut state.filled(T::Key::min_value())[..width], &mut state.filled(zero)[..width]);
            for at in 0..input.len {
                let (row, at) = (&input.row(at)[..width], (at as i64).cast::<T::Key>());
                // Maxima, since a choice would become a masked store, which is slow on some processors.
                for lane in 0..width {
                    let (own, best) = (merit(row[lane], largest), bests[lane]);
                    (bests[lane], places[lane]) = (best.max(own), places[lane].max(if own > best { at } else { zero }));
                }
            }
            for (position, place) in positions.row_mut(0).iter_mut().zip(&*places) {
                *position = place.cast();
            }
            if values.len > 0 {
                for (lane, value) in values.row_mut(0).iter_mut().enumerate() {
                    *value = input.row(places[lane].cast::<i64>() as usize)[lane];
                }
            }
        },
    )
}

#[inline(always)]
fn takes_over<T: Keyed, const LARGEST: bool>(value: T, best: T) -> bool {
    value.is_nan() | if LARGEST { value >= best } else { value <= best }
}

pub fn running_extreme<T: Keyed, const LARGEST: bool>(positions: &mut [i64], values: &mut [T], input: &[T]) {
    let (positions, values) = (&mut positions[..input.len()], &mut values[..input.len()]);
    let (mut best, mut place) = (input[0], 0);
    for (at, &value) in input.iter().enumerate() {
        if takes_over::<T, LARGEST>(value, best) {
            // Once a lane is under way this is rare, so a branch beats a chain of choices.
            (best, place) = (value, black_box(at as i64));
        }
        (values[at], positions[at]) = (best, place);
    }
}

pub fn running_extremes<T: Keyed, const LARGEST: bool>(
    mut positions: Panel<i64>,
    mut values: Panel<T>,
    input: Panel<T>,
) {
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let width = input.width;
            positions.row_mut(0).fill(0);
            values.row_mut(0).copy_from_slice(input.row(0));
            for at in 1..input.len {
                let ((places, own_places), (bests, own_bests)) = (positions.after(at), values.after(at));
                let (row, places, bests) = (&input.row(at)[..width], &places[..width], &bests[..width]);
                let (own_places, own_bests) = (&mut own_places[..width], &mut own_bests[..width]);
                for lane in 0..width {
                    let wins = takes_over::<T, LARGEST>(row[lane], bests[lane]);
                    own_bests[lane] = select_unpredictable(wins, row[lane], bests[lane]);
                    own_places[lane] = select_unpredictable(wins, at as i64, places[lane]);
                }
            }
        },
    )
}
