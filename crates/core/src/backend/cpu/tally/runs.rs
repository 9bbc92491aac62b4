//! Runs of equal neighbours: count those that start in each tile, then let each tile write its own.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::Groups;
use crate::backend::cpu::scratch::list_of;
use crate::backend::cpu::sort::Keyed;
use crate::backend::cpu::tiles::{Output, Stage, TILE, Vector};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::kernel::tuned_for;
use crate::parallel;
use crate::strided::Snapshot;

pub fn runs<T: Keyed>(groups: &Groups, inverse: Option<&Snapshot>, input: &Snapshot, is_counted: bool) -> Result<()> {
    let (vector, inverse) = (Vector::new(input), inverse.map(Output::new));
    let (len, tiles) = (vector.len(), vector.len().div_ceil(TILE));
    // The first element always starts a run. The others are compared with the one before.
    let compared = |tile: usize| -> Range<usize> { tile * TILE..len.min((tile + 1) * TILE + 1) };

    let mut firsts = list_of((0..=tiles).map(|_| AtomicUsize::new(0)));
    parallel::for_ranges(tiles, len, &|own| {
        let mut stage = Stage::<T>::new();
        own.for_each(|tile| firsts[tile].store(changes(vector.read(compared(tile), &mut stage)), Relaxed));
    });
    let total = firsts.iter_mut().fold(len.min(1), |start, first| start + std::mem::replace(first.get_mut(), start));
    let values = input.new_empty(&[total], T::DTYPE)?;
    let counts = is_counted.then(|| input.new_empty(&[total], DType::I64)).transpose()?;

    let (out, starts) = (Output::new(&values), counts.as_ref().map(Output::new));
    parallel::for_ranges(tiles, len.saturating_mul(4), &|own| {
        let (mut stage, mut found) = (Stage::<T>::new(), [0u16; TILE + 1]);
        for tile in own {
            let (range, is_first) = (compared(tile), usize::from(tile == 0));
            let runs = firsts[tile].load(Relaxed) - is_first..firsts[tile + 1].load(Relaxed);
            let elements = vector.read(range.clone(), &mut stage);
            // SAFETY: these runs, and the elements that are compared with the one before, belong to this tile.
            let (out, starts, inverse) = unsafe {
                (
                    out.part::<T>(runs.clone()),
                    starts.map_or(&mut [][..], |starts| starts.part::<i64>(runs.clone())),
                    inverse.map_or(&mut [][..], |inverse| inverse.part::<i64>(range.start + 1 - is_first..range.end)),
                )
            };
            let mut held = is_first;
            found[0] = 0;
            inverse.first_mut().into_iter().for_each(|run| *run = 0);
            for at in 1..elements.len() {
                found[held] = at as u16;
                held += usize::from(elements[at] != elements[at - 1]);
                inverse.get_mut(at - 1 + is_first).into_iter().for_each(|run| *run = (runs.start + held - 1) as i64);
            }
            // The counted number of runs is written even if another thread has changed the values since.
            let found = found.iter().map(|&at| usize::from(at).min(elements.len() - 1));
            out.iter_mut().zip(found.clone()).for_each(|(value, at)| *value = elements[at]);
            starts.iter_mut().zip(found).for_each(|(start, at)| *start = (range.start + at) as i64);
        }
    });
    if let Some(starts) = starts.filter(|_| total > 0) {
        // SAFETY: the tasks are over.
        let starts = unsafe { starts.part::<i64>(0..total) };
        (1..total).for_each(|run| starts[run - 1] = starts[run] - starts[run - 1]);
        starts[total - 1] = len as i64 - starts[total - 1];
    }
    groups.set(Some((values, counts)));
    Ok(())
}

/// How many values differ from the one before.
fn changes<T: Keyed>(values: &[T]) -> usize {
    tuned_for::<T, _>(
        #[inline(always)]
        |_| {
            let mut found = 0u32;
            for (before, value) in values.iter().zip(&values[1..]) {
                found += u32::from(before != value);
            }
            found as usize
        },
    )
}
