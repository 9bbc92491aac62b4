//! Runs of equal neighbours: count those that start in each tile, then let each tile write its own.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::Groups;
use crate::backend::cpu::scratch::list_of;
use crate::backend::cpu::sort::{Keyed, for_each_where};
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

    // Each tile counts only its own elements of a run. These many continue the last run of the tiles before.
    let continued = list_of((0..tiles).map(|_| AtomicUsize::new(0)));
    let (out, lengths) = (Output::new(&values), counts.as_ref().map(Output::new));
    parallel::for_ranges(tiles, len.saturating_mul(4), &|own| {
        let (mut stage, mut starts) = (Stage::<T>::new(), [0; TILE + 2]);
        for tile in own {
            let (range, is_first) = (compared(tile), usize::from(tile == 0));
            let runs = firsts[tile].load(Relaxed) - is_first..firsts[tile + 1].load(Relaxed);
            let elements = vector.read(range.clone(), &mut stage);
            // SAFETY: these runs, and the elements that are compared with the one before, belong to this tile.
            let (out, lengths, inverse) = unsafe {
                (
                    out.part::<T>(runs.clone()),
                    lengths.map_or(&mut [][..], |lengths| lengths.part::<i64>(runs.clone())),
                    inverse.map_or(&mut [][..], |inverse| inverse.part::<i64>(range.start + 1 - is_first..range.end)),
                )
            };
            find_starts(elements, tile == 0, &mut starts, inverse, runs.start as i64 - 1);
            continued[tile].store(usize::from(starts[0]).saturating_sub(1), Relaxed);
            // The counted number of runs is written even if another thread has changed the values since.
            for (run, value) in out.iter_mut().enumerate() {
                *value = elements[usize::from(starts[run]).min(elements.len() - 1)];
            }
            for (run, length) in lengths.iter_mut().enumerate() {
                *length = starts[run + 1].wrapping_sub(starts[run]).into();
            }
        }
    });
    if let Some(lengths) = lengths {
        // SAFETY: the tasks are over.
        let lengths = unsafe { lengths.part::<i64>(0..total) };
        (1..tiles).for_each(|tile| lengths[firsts[tile].load(Relaxed) - 1] += continued[tile].load(Relaxed) as i64);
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

/// Lists where runs start, and then the end. Unless it `is_first`, the first element is only there to be compared with.
/// The `inverse`, unless it is empty, gets each other element's run, counted on from `run`.
fn find_starts<T: Keyed>(
    values: &[T],
    is_first: bool,
    starts: &mut [u16; TILE + 2],
    inverse: &mut [i64],
    mut run: i64,
) {
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let (mut is_new, mut held) = ([is_first; TILE + 1], 0);
            let is_new = &mut is_new[..values.len()];
            for at in 1..values.len() {
                is_new[at] = values[at] != values[at - 1];
            }
            for_each_where(is_new, |is_new| is_new, |at| (starts[held], held) = (at as u16, held + 1));
            starts[held] = values.len() as u16;
            for (own, &is_new) in inverse.iter_mut().zip(&is_new[usize::from(!is_first)..]) {
                run += i64::from(is_new);
                *own = run;
            }
        },
    )
}
