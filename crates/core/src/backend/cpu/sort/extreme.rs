//! The positions of extremes: the first of a whole lane, and the latest so far. NaN beats every number.

use std::hint::select_unpredictable;

use super::keys::{Keyed, any};
use crate::backend::cpu::lanes::{Panel, State};
use crate::formula::kernel::tuned_for;

const BLOCK: usize = 64;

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

/// The lanes have fewer than 2^32 elements.
pub fn first_extremes<T: Keyed>(
    mut positions: Panel<i64>,
    mut values: Panel<T>,
    input: Panel<T>,
    mut state: State,
    largest: bool,
) {
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            let (bests, places) = (state.filled(input.row(0)[0]), state.filled(0u32));
            bests.copy_from_slice(input.row(0));
            for at in 1..input.len {
                match largest {
                    true => challenge(bests, places, input.row(at), at as u32, |x, best| !x.le(&best) & !best.is_nan()),
                    false => {
                        challenge(bests, places, input.row(at), at as u32, |x, best| !x.ge(&best) & !best.is_nan())
                    }
                }
            }
            for (position, &place) in positions.row_mut(0).iter_mut().zip(&*places) {
                *position = place.into();
            }
            if values.len > 0 {
                values.row_mut(0).copy_from_slice(bests);
            }
        },
    )
}

#[inline(always)]
fn challenge<T: Copy, P: Copy>(bests: &mut [T], places: &mut [P], row: &[T], at: P, wins: impl Fn(T, T) -> bool) {
    for ((best, place), &value) in bests.iter_mut().zip(places).zip(row) {
        let wins = wins(value, *best);
        (*best, *place) = (select_unpredictable(wins, value, *best), select_unpredictable(wins, at, *place));
    }
}

#[inline(always)]
fn takes_over<T: Keyed>(value: T, best: T, largest: bool) -> bool {
    value.is_nan() | if largest { value >= best } else { value <= best }
}

pub fn running_extreme<T: Keyed>(positions: &mut [i64], values: &mut [T], input: &[T], largest: bool) {
    let (mut best, mut place, mut done) = (input[0], 0, 0);
    for (positions, block) in positions.chunks_mut(16).zip(input.chunks(16)) {
        let values = values.get_mut(done..done + block.len()).unwrap_or_default();
        // Once a lane is under way, most blocks change nothing.
        let is_quiet = block.first_chunk::<16>().is_some_and(|whole| !any(whole, |x| takes_over(x, best, largest)));
        if is_quiet {
            positions.fill(place);
            values.fill(best);
        } else {
            for (i, (position, &value)) in positions.iter_mut().zip(block).enumerate() {
                if takes_over(value, best, largest) {
                    (best, place) = (value, (done + i) as i64);
                }
                *position = place;
                values.get_mut(i).into_iter().for_each(|value| *value = best);
            }
        }
        done += block.len();
    }
}

pub fn running_extremes<T: Keyed>(
    mut positions: Panel<i64>,
    mut values: Panel<T>,
    input: Panel<T>,
    mut state: State,
    largest: bool,
) {
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            let (bests, places) = (state.filled(input.row(0)[0]), state.filled(0i64));
            bests.copy_from_slice(input.row(0));
            for at in 0..input.len {
                challenge(bests, places, input.row(at), at as i64, |x, best| takes_over(x, best, largest));
                positions.row_mut(at).copy_from_slice(places);
                if values.len > 0 {
                    values.row_mut(at).copy_from_slice(bests);
                }
            }
        },
    )
}
