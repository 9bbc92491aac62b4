//! Order statistics: chooses a method for each, and runs it on every lane.

mod extreme;
mod few;
mod keys;
mod order;
mod radix;
mod select;
mod short;

pub(super) use keys::{Key, Keyed, count, for_each_where, key_range, with_keyed, words};
pub(super) use order::{sort_by, sort_lane};

use super::lanes::{ChoosesAcross, Lanes, Panel, State};
use super::tiles::Vector;
use crate::backend::{Choice, SortOp, Source};
use crate::error::Result;
use crate::strided::Snapshot;
use few::Entry;
use select::{HELD, SORTED, room_for};

/// Positions, and the values there if they are wanted.
type Results<'a> = (&'a Snapshot, Option<&'a Snapshot>);

pub fn choose(choice: Choice, results: Results, input: &Snapshot, dim: usize) -> Result<()> {
    with_keyed!(input.dtype(), T => choose_among::<T>(choice, results, input, dim))
}

fn choose_among<T: Keyed>(choice: Choice, results: Results, input: &Snapshot, dim: usize) -> Result<()> {
    type Function<'a, T> = &'a (dyn Fn(&mut [i64], &mut [T], &[T], &mut [u128]) + Sync);
    let (len, wanted) = (input.sizes()[dim], results.0.sizes()[dim]);
    let run = |cost: usize, words: usize, function: Function<T>, across: Option<(ChoosesAcross<T>, usize)>| {
        Lanes { dim, cost, spare: words.div_ceil(2) }.choose(results, input, function, across)
    };
    let (op, first) = match choice {
        Choice::Sorted(op) => (Some(op), 0),
        Choice::Rank(rank) => (Some(SortOp::Leading { descending: false }), rank.min(len - 1)),
        _ => (None, 0),
    };
    let ranking = op.filter(|_| len <= short::LONGEST).map(|op| {
        move |positions: Panel<i64>, values: Panel<T>, lanes: Panel<T>, _: State| {
            short::choose(positions, values, lanes, op, first)
        }
    });
    let by_ranks = ranking.as_ref().map(|across| (across as ChoosesAcross<T>, usize::MAX));
    // For a method that finds one position.
    let find = |cost: usize, room: usize, position: &(dyn Fn(&[T], &mut [u64]) -> usize + Sync)| {
        let function: Function<T> = &|positions, values, lane, spare| {
            positions[0] = position(lane, words(spare)) as i64;
            fetch(values, positions, lane)
        };
        run(cost, room, function, by_ranks)
    };
    match choice {
        Choice::Sorted(SortOp::Extreme { largest }) if input.ndim() == 1 && len > HELD => {
            let (position, value) = extreme::first_extreme_of::<T>(Vector::new(input), largest);
            results.0.assign(Source::Number(position.into()))?;
            results.1.map_or(Ok(()), |values| values.assign(Source::Number(value.to_scalar())))
        }
        Choice::Sorted(SortOp::Extreme { largest }) => {
            let function: Function<T> = &|positions, values, lane, _| {
                positions[0] = extreme::first_extreme(lane, largest);
                fetch(values, positions, lane)
            };
            let across: ChoosesAcross<T> =
                &|positions, values, lanes, state| extreme::first_extremes(positions, values, lanes, state, largest);
            run(1, 0, function, i32::try_from(len).is_ok().then_some((across, 64)))
        }
        Choice::Running { largest: true } => running::<T, true>(results, input, dim),
        Choice::Running { largest: false } => running::<T, false>(results, input, dim),
        Choice::Sorted(SortOp::Leading { descending }) if wanted == len => {
            run(32, 0, &|positions, values, lane, _| sort_lane(lane, descending, positions, values), by_ranks)
        }
        Choice::Sorted(SortOp::Leading { descending }) => {
            let held = few::entries_held(len, wanted);
            let is_sorted_whole = len <= SORTED || len <= HELD && 4 * wanted >= 3 * len;
            let function: Function<T> = &|positions, values, lane, spare| {
                match held {
                    Some(held) if size_of::<T>() == 4 && u32::try_from(len).is_ok() => {
                        few::first_few(lane, descending, positions, &mut u64::slice(spare)[..held])
                    }
                    Some(held) => few::first_few(lane, descending, positions, &mut spare[..held]),
                    None if is_sorted_whole => {
                        let all = &mut words(spare)[..len];
                        order::order(lane, descending, None, all, &mut []);
                        words(positions).copy_from_slice(&all[..wanted]);
                    }
                    None => {
                        let (chosen, room) = words(spare).split_at_mut(wanted);
                        select::leading(lane, descending, chosen, room);
                        return order::order(lane, descending, Some(chosen), words(positions), values);
                    }
                }
                fetch(values, positions, lane)
            };
            run(32, held.map_or(wanted + room_for(len), |held| 2 * held), function, by_ranks)
        }
        Choice::Sorted(SortOp::Median { skip_nan }) => find(16, room_for(len), &|lane, room| {
            let nans = if T::DTYPE.is_float() { select::count_nans(lane) } else { 0 };
            select::position_at(lane, middle(len, nans, skip_nan), room)
        }),
        Choice::Rank(rank) => find(16, room_for(len), &|lane, room| select::position_at(lane, rank.min(len - 1), room)),
        Choice::Mode if input.dtype().size() <= 2 && len >= order::NARROW_KEYS => {
            find(8, order::NARROW_KEYS, &order::counted_mode)
        }
        Choice::Mode => find(32, len, &order::mode),
        Choice::GivenRanks => {
            // Each selection costs a good part of a sort.
            let is_sorted_whole = wanted > (len / 32).min(if len <= HELD { 4 } else { 24 });
            let function: Function<T> = &|positions, _, lane, spare| {
                let (room, mut latest) = (words(spare), None);
                if is_sorted_whole {
                    order::order(lane, false, None, &mut room[..len], &mut []);
                }
                for position in positions {
                    let rank = (*position).clamp(0, len as i64 - 1) as usize;
                    *position = match latest {
                        _ if is_sorted_whole => room[rank] as i64,
                        Some((before, found)) if before == rank => found,
                        _ => select::position_at(lane, rank, room) as i64,
                    };
                    latest = Some((rank, *position));
                }
            };
            run(32, if is_sorted_whole { len } else { room_for(len) }, function, None)
        }
    }
}

fn running<T: Keyed, const LARGEST: bool>((positions, values): Results, input: &Snapshot, dim: usize) -> Result<()> {
    let values = values.map_or_else(|| input.new_empty(input.sizes(), T::DTYPE), |values| Ok(values.clone()))?;
    Lanes { dim, cost: 4, spare: 0 }.choose(
        (positions, Some(&values)),
        input,
        |positions, values, lane, _| extreme::running_extreme::<T, LARGEST>(positions, values, lane),
        Some((&|positions, values, lanes, _| extreme::running_extremes::<T, LARGEST>(positions, values, lanes), 32)),
    )
}

/// The rank of the median.
#[inline(always)]
fn middle(len: usize, nans: usize, skip_nan: bool) -> usize {
    if nans > 0 && !skip_nan { len - nans } else { (len - nans).saturating_sub(1) / 2 }
}

#[inline(always)]
fn fetch<T: Copy>(values: &mut [T], positions: &[i64], lane: &[T]) {
    values.iter_mut().zip(positions).for_each(|(value, &position)| *value = lane[position as usize]);
}
