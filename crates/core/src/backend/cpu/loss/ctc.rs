//! The loss of connectionist temporal classification, a sequence at a time. Vectors run along the states, which hold
//! logarithms in double precision.

use std::hint::select_unpredictable;

use super::{read_one, write_one};
use crate::backend::Call;
use crate::backend::cpu::elements;
use crate::backend::cpu::fused::{check_operand, update};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::{Memory, list_of};
use crate::dtype::{DType, greater, lesser};
use crate::error::Result;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath;
use crate::parallel;
use crate::strided::Snapshot;

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;
/// A row of paths starts with this many impossible states, so that each real one has two before it.
const MARGIN: usize = 2;
/// Rows are padded to a multiple of this, so that no state is left to a scalar loop.
const LANES: usize = 8;

pub fn run(blank: i64, zero_infinity: bool, call: &Call) -> Result<()> {
    let (scores, losses, slopes) = (call.read(0), call.writes[0], call.writes.get(1).copied());
    let &[time, batch, classes] = scores.sizes() else {
        bail!(Runtime, "expected 3 dimensions, got {}", scores.shape())
    };
    check_operand(losses, &[batch], losses.dtype())?;
    slopes.map_or(Ok(()), |slopes| check_operand(slopes, scores.sizes(), slopes.dtype()))?;
    let lengths = |role: &str, given: &Snapshot, most: usize| -> Result<_> {
        let lengths = list_of(elements::<i64>(given).iter().map(|&len| len as usize));
        let fits = lengths.len() == batch && lengths.iter().all(|&len| len <= most);
        ensure!(fits, Runtime, "expected {role} from 0 to {most}, got others");
        Ok(lengths)
    };
    let (targets, width) = (call.read(1), call.read(1).sizes().last().copied().unwrap_or(0));
    let (steps, counts) =
        (lengths("input_lengths", call.read(2), time)?, lengths("target_lengths", call.read(3), width)?);
    let is_padded = match *targets.sizes() {
        [rows, _] if rows == batch => true,
        [total] if batch == 1 || counts.iter().sum::<usize>() == total => false,
        _ => bail!(
            Runtime,
            "expected a row of targets for each sequence, or all end to end, got shape {:?}",
            targets.sizes()
        ),
    };
    let mut next = 0;
    let labels = list_of(counts.iter().map(|&count| {
        let own = &elements::<i64>(targets)[next..][..count];
        next += if is_padded { width } else { count };
        own
    }));
    let are_classes = labels.iter().copied().flatten().chain([&blank]).all(|&label| (label as u64) < classes as u64);
    ensure!(are_classes, Runtime, "expected targets and a blank among {classes} classes, got others");

    let of_sequence = |operand: &Snapshot, at: usize| {
        let bytes = |dim: usize| operand.strides[dim].wrapping_mul(operand.dtype().size() as isize);
        Grid { step: bytes(2), pitch: bytes(0), ..Grid::flat(operand) }.shifted(at as isize * bytes(1))
    };
    let per_step = 64 * (counts.iter().sum::<usize>() + batch) + slopes.map_or(0, |_| 8 * batch * classes);
    parallel::for_ranges(batch, time.saturating_mul(per_step), &|sequences| {
        let mut memory = [(); 3].map(|()| Memory::default());
        for at in sequences {
            let states = (0..2 * labels[at].len() + 1).map(|state| match state % 2 {
                0 => blank as usize,
                // Another thread may have written it since it was checked.
                _ => (labels[at][state / 2] as usize).min(classes - 1),
            });
            let sequence =
                Sequence { scores: of_sequence(scores, at), classes, steps: steps[at], states: list_of(states) };
            let [paths, rows, spare] = &mut memory;
            // SAFETY: the sequence has these steps and classes, and its results are this task's.
            unsafe {
                let likelihood = sequence.forward(paths, rows, slopes.is_some());
                let counts = likelihood != IMPOSSIBLE || !zero_infinity;
                write_one(Grid::flat(losses).at(at, 0), if counts { -likelihood } else { 0.0 });
                let Some(slopes) = slopes.map(|slopes| of_sequence(slopes, at)) else { continue };
                if counts {
                    sequence.backward(paths.contents(), rows, spare.zeroed(classes), likelihood, slopes);
                }
                for step in if counts { steps[at] } else { 0 }..time {
                    slopes.at(0, step).ptr.write_bytes(0, classes * slopes.dtype.size());
                }
            }
        }
    });
    Ok(())
}

/// Its unsafe methods need a row of scores for each step, and states that are classes.
struct Sequence {
    scores: Grid,
    classes: usize,
    steps: usize,
    /// The target, with blanks around and between its labels.
    states: Vec<usize>,
}

/// What is added to a path that skips the state before each of these: 0 where it may.
fn fill_skips(skips: &mut [f64], states: &[usize]) {
    update(
        skips,
        |_, at| if (2..states.len()).contains(&at) && states[at] != states[at - 2] { 0.0 } else { IMPOSSIBLE },
    );
}

/// The paths before the first step.
fn fill_start(paths: &mut [f64]) {
    paths.fill(IMPOSSIBLE);
    paths[MARGIN] = 0.0;
}

/// The log-probability of all paths to each state, one step on.
#[inline(never)]
fn advance(next: &mut [f64], last: &[f64], skips: &[f64], emitted: &[f64]) {
    next[..MARGIN].fill(IMPOSSIBLE);
    vectorised(
        #[inline(always)]
        |isa| {
            let len = emitted.len();
            let (next, skips) = (&mut next[MARGIN..][..len], &skips[..len]);
            let (far, near, own) = (&last[..len], &last[1..][..len], &last[2..][..len]);
            for at in 0..len {
                let skipping = select_unpredictable(skips[at] == 0.0, far[at], IMPOSSIBLE);
                let (high, low) = (greater(own[at], near[at]), lesser(own[at], near[at]));
                let (top, middle) = (greater(high, skipping), lesser(high, skipping));
                let origin = select_unpredictable(top == IMPOSSIBLE, 0.0, top);
                let others = probability(isa, low - origin) + probability(isa, middle - origin);
                next[at] = top + vmath::log1p(isa, others) + emitted[at];
            }
        },
    )
}

/// An exponential that is 0 rather than nearly subnormal, since processors are slow to underflow and most paths do.
#[inline(always)]
fn probability(isa: Isa, log: f64) -> f64 {
    let vanishes = log < -700.0;
    select_unpredictable(vanishes, 0.0, vmath::exp(isa, select_unpredictable(vanishes, 0.0, log)))
}

#[inline(never)]
fn exponentiate(values: &mut [f64]) {
    vectorised(
        #[inline(always)]
        |isa| {
            for value in values {
                *value = probability(isa, *value);
            }
        },
    )
}

impl Sequence {
    fn padded_len(&self) -> usize {
        self.states.len().next_multiple_of(LANES)
    }

    /// The log-likelihood of the target. If it `keeps_paths`, they get a row for the start and one for each step.
    unsafe fn forward(&self, paths: &mut Memory, rows: &mut Memory, keeps_paths: bool) -> f64 {
        let (len, pitch) = (self.padded_len(), self.padded_len() + MARGIN);
        let paths = paths.zeroed::<f64>(pitch.saturating_mul(if keeps_paths { self.steps + 1 } else { 2 }));
        let (skips, emitted) = rows.zeroed::<f64>(2 * len).split_at_mut(len);
        fill_skips(skips, &self.states);
        let (mut last, mut unused) = paths.split_at_mut(pitch);
        fill_start(last);
        for step in 0..self.steps {
            // SAFETY: the caller's promise.
            let score = |state: usize| unsafe { read_one(self.scores.at(self.states[state], step)) };
            let of_blank = score(0);
            update(&mut emitted[..self.states.len()], |_, state| if state % 2 == 0 { of_blank } else { score(state) });
            advance(unused, last, skips, emitted);
            (last, unused) = if keeps_paths { unused.split_at_mut(pitch) } else { (unused, last) };
        }
        let [on_label, on_blank] = [2, 1].map(|back| last[MARGIN + self.states.len() - back]);
        let top = greater(on_label, on_blank);
        if top == IMPOSSIBLE { top } else { top + (lesser(on_label, on_blank) - top).exp().ln_1p() }
    }

    /// The paths from each state to the end are those to it in the mirrored problem.
    unsafe fn backward(&self, paths: &[f64], rows: &mut Memory, row: &mut [f64], likelihood: f64, slopes: Grid) {
        let (len, pitch, count) = (self.padded_len(), self.padded_len() + MARGIN, self.states.len());
        let mirrored = list_of(self.states.iter().rev().copied());
        let mut rows = rows.zeroed::<f64>(5 * pitch).chunks_exact_mut(pitch);
        let [skips, emitted, shares, mut last, mut next] = [(); 5].map(|()| rows.next().expect("there are five"));
        fill_skips(skips, &mirrored);
        fill_start(last);
        for step in (0..self.steps).rev() {
            let staged = |row: &mut [f64]| Grid::packed(row.as_mut_ptr().cast(), DType::F64, 0);
            // SAFETY: the caller's promise, and the row has room for the classes.
            unsafe { staged(row).copy_from(self.scores.at(0, step), self.classes, 1) };
            update(&mut emitted[..count], |_, at| row[mirrored[at]]);
            advance(next, last, skips, &emitted[..len]);
            let (arriving, leaving) = (&paths[(step + 1) * pitch + MARGIN..][..count], &next[MARGIN..][..count]);
            update(&mut shares[..count], |_, at| {
                let through = arriving[count - 1 - at] + leaving[at] - emitted[at];
                select_unpredictable(emitted[at] == IMPOSSIBLE, IMPOSSIBLE, through - likelihood)
            });
            shares[count..].fill(0.0);
            exponentiate(&mut shares[..len]);
            exponentiate(row);
            // Every other state is the blank, whose shares are added up first so that no store waits for another.
            let mut of_blank = shares[0];
            for label in 0..count / 2 {
                row[mirrored[2 * label + 1]] -= shares[2 * label + 1];
                of_blank += shares[2 * label + 2];
            }
            row[mirrored[0]] -= of_blank;
            // SAFETY: as above.
            unsafe { slopes.at(0, step).copy_from(staged(row), self.classes, 1) };
            (last, next) = (next, last);
        }
    }
}
