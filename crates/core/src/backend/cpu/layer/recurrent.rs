//! One direction of one recurrent layer. A block of gates is finished right after its product, while it is in cache.

use std::hint::select_unpredictable;
use std::slice;

use super::steps::{Part, UNITS, Weight};
use crate::backend::cpu::fused::{check_operand, update};
use crate::backend::cpu::gemm::{GemmElement, Matrix};
use crate::backend::cpu::{CHECKED_DTYPE, elements};
use crate::backend::{Call, Cell, Recurrence};
use crate::dtype::{Element, with_element};
use crate::error::Result;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real};
use crate::strided::Snapshot;

trait Float: Real + GemmElement + Element {}
impl<T: Real + GemmElement + Element> Float for T {}

pub fn forward(layer: &Recurrence, call: &Call) -> Result<()> {
    with_element!(call.writes[0].dtype(), T: Float => forward_in::<T>(layer, call)).expect(CHECKED_DTYPE)
}

pub fn backward(layer: &Recurrence, call: &Call) -> Result<()> {
    with_element!(call.writes[0].dtype(), T: Float => backward_in::<T>(layer, call)).expect(CHECKED_DTYPE)
}

/// The number of hidden units, and the weight.
fn hidden_weight<T: Float>(layer: &Recurrence, weight: &Snapshot) -> Result<(usize, Matrix<T>)> {
    let units = weight.sizes().last().copied().unwrap_or(0).max(1);
    check_operand(weight, &[layer.cell.gates() * units, units], T::DTYPE)?;
    Ok((units, Matrix::of(weight)))
}

fn checked<T: Float>(operand: &Snapshot, sizes: [usize; 2]) -> Result<Matrix<T>> {
    check_operand(operand, &sizes, T::DTYPE)?;
    ensure!(operand.is_contiguous(), Runtime, "expected contiguous rows, got strides {:?}", operand.strides());
    Ok(Matrix::row_major(operand.ptr().cast(), sizes[1]))
}

impl Part {
    /// Its units in a row, from the column `left` on.
    ///
    /// # Safety
    /// The matrix has them, and no other slice of them is in use.
    #[inline(always)]
    unsafe fn of<'a, T: Copy>(&self, matrix: Matrix<T>, row: usize, left: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(matrix.at(row, left + self.units.start), self.units.len()) }
    }
}

#[inline(never)]
fn apply_sigmoid<T: Float>(values: &mut [T]) {
    apply_whole(
        values,
        #[inline(always)]
        |isa, x| vmath::sigmoid(isa, x),
    )
}

#[inline(never)]
fn apply_tanh<T: Float>(values: &mut [T]) {
    apply_whole(
        values,
        #[inline(always)]
        |isa, x| vmath::tanh(isa, x),
    )
}

/// A part's last few units are padded to a vector, since one at a time they would take longer than all the rest.
#[inline(always)]
fn apply_whole<T: Float>(values: &mut [T], function: impl Fn(Isa, T) -> T) {
    const LANES: usize = 8;
    let (len, mut padded) = (values.len(), [T::zero(); UNITS]);
    let is_whole = len % LANES == 0;
    if !is_whole {
        padded[..len].copy_from_slice(values);
    }
    let whole = if is_whole { &mut *values } else { &mut padded[..len.next_multiple_of(LANES)] };
    vectorised(
        #[inline(always)]
        |isa| {
            for value in whole {
                *value = function(isa, *value);
            }
        },
    );
    if !is_whole {
        values.copy_from_slice(&padded[..len]);
    }
}

fn forward_in<T: Float>(layer: &Recurrence, call: &Call) -> Result<()> {
    let ((units, weight), cell, rows) =
        (hidden_weight::<T>(layer, call.read(0))?, layer.cell, layer.start_of(layer.steps));
    let widths = [units, cell.gates() * units, units, usize::from(cell.has_extra()) * units];
    let [output, gates, previous, extra] = [0, 1, 2, 3].map(|at| checked::<T>(call.writes[at], [rows, widths[at]]));
    let [hidden, memory] = [4, 3 + cell.states()].map(|at| checked::<T>(call.writes[at], [layer.batch, units]));
    let (output, gates, previous, extra, hidden, memory) = (output?, gates?, previous?, extra?, hidden?, memory?);
    let bias = call.optional(1).map(|bias| check_operand(bias, &widths[1..2], T::DTYPE).map(|()| bias)).transpose()?;
    let (bias, mut room, mut started) = (bias.map_or(&[][..], elements::<T>), None, 0);
    for now in (0..layer.steps).map(|turn| layer.rows_at(turn)) {
        if now.len() > started {
            let (to, from) = (previous.at(now.start + started, 0), hidden.at(started, 0));
            // SAFETY: both have rows for the sequences that start here.
            unsafe { to.copy_from_nonoverlapping(from, (now.len() - started) * units) };
            started = now.len();
        }
    }
    // SAFETY: its shape was checked.
    let weight = unsafe { Weight::new(layer, units, weight, true, &mut room) };
    // SAFETY: the shapes were checked. A part writes only its own units, and reads others only from earlier turns.
    weight.walk(layer.steps, &|part| unsafe {
        let (now, next) = (layer.rows_at(part.turn), layer.rows_at(part.turn + 1));
        let sequences = part.sequences.start..part.sequences.end.min(now.len());
        // Where the hidden state's part of a gate goes.
        let recalled = |gate: usize| if (cell, gate) == (Cell::Gru, 2) { (extra, 0) } else { (gates, gate * units) };
        for gate in 0..if sequences.is_empty() { 0 } else { cell.gates() } {
            let ((sums, left), first) = (recalled(gate), now.start + sequences.start);
            let operands = [sums.starting_at(first, left + part.units.start), previous.starting_at(first, 0)];
            weight.multiply(gate, &part.units, sequences.len(), (cell, gate) != (Cell::Gru, 2), operands);
        }
        vectorised(
            #[inline(always)]
            |_| {
                for sequence in sequences {
                    let row = now.start + sequence;
                    for gate in 0..if bias.is_empty() { 0 } else { cell.gates() } {
                        let ((sums, left), bias) =
                            (recalled(gate), &bias[gate * units + part.units.start..][..part.units.len()]);
                        update(part.of(sums, row, left), |sum, at| sum + bias[at]);
                    }
                    let (gate, shown) = (|gate: usize| part.of(gates, row, gate * units), part.of(output, row, 0));
                    match cell {
                        Cell::Relu => update(gate(0), |x, _| select_unpredictable(x < T::zero(), T::zero(), x)),
                        Cell::Tanh => apply_tanh(gate(0)),
                        Cell::Lstm => {
                            let (input, forget, candidate, opening) = (gate(0), gate(1), gate(2), gate(3));
                            apply_sigmoid(input);
                            apply_sigmoid(forget);
                            apply_sigmoid(opening);
                            apply_tanh(candidate);
                            let memory = part.of(memory, sequence, 0);
                            part.of(extra, row, 0).copy_from_slice(memory);
                            update(memory, |kept, at| forget[at] * kept + input[at] * candidate[at]);
                            shown.copy_from_slice(memory);
                            apply_tanh(shown);
                            update(shown, |squashed, at| opening[at] * squashed);
                        }
                        Cell::Gru => {
                            let (reset, kept, candidate) = (gate(0), gate(1), gate(2));
                            let (recalled, before) = (part.of(extra, row, 0), part.of(previous, row, 0));
                            apply_sigmoid(reset);
                            apply_sigmoid(kept);
                            update(candidate, |given, at| given + reset[at] * recalled[at]);
                            apply_tanh(candidate);
                            // From the nearer end, so that both are met exactly.
                            update(shown, |_, at| {
                                let (new, old, kept) = (candidate[at], before[at], kept[at]);
                                let (from_new, from_old) =
                                    (new + kept * (old - new), old - (old - new) * (T::one() - kept));
                                if kept < T::nearest(0.5) { from_new } else { from_old }
                            });
                        }
                    }
                    if !cell.has_extra() {
                        shown.copy_from_slice(gate(0));
                    }
                    let (onwards, row) =
                        if sequence < next.len() { (previous, next.start + sequence) } else { (hidden, sequence) };
                    part.of(onwards, row, 0).copy_from_slice(shown);
                }
            },
        )
    })
}

fn backward_in<T: Float>(layer: &Recurrence, call: &Call) -> Result<()> {
    let ((units, weight), cell, rows) =
        (hidden_weight::<T>(layer, call.read(0))?, layer.cell, layer.start_of(layer.steps));
    let per_row = |operand: &Snapshot, parts: usize| checked::<T>(operand, [rows, parts * units]);
    let (gates, previous) = (per_row(call.read(1), cell.gates())?, per_row(call.read(2), 1)?);
    let (extra, grad) =
        (per_row(call.read(3), cell.has_extra().into())?, call.optional(4).map(|grad| per_row(grad, 1)));
    let (of_gates, of_extra) =
        (per_row(call.writes[0], cell.gates())?, per_row(call.writes[1], (cell == Cell::Gru).into())?);
    let [of_hidden, of_memory] = [2, 1 + cell.states()].map(|at| checked::<T>(call.writes[at], [layer.batch, units]));
    let (of_hidden, of_memory, grad, mut room) = (of_hidden?, of_memory?, grad.transpose()?, None);
    // SAFETY: its shape was checked.
    let weight = unsafe { Weight::new(layer, units, weight, false, &mut room) };
    // A turn takes the gates' gradients of the step after its own back to the hidden state, and then finds its own.
    // SAFETY: the shapes were checked. A part writes only its own units, and reads others only from earlier turns.
    weight.walk(layer.steps + 1, &|part| unsafe {
        let later = layer.rows_at(layer.steps - part.turn);
        let count = part.sequences.end.min(later.len()).saturating_sub(part.sequences.start);
        for gate in 0..if count == 0 { 0 } else { cell.gates() } {
            let (slopes, left) = if (cell, gate) == (Cell::Gru, 2) { (of_extra, 0) } else { (of_gates, gate * units) };
            let sums = of_hidden.starting_at(part.sequences.start, part.units.start);
            let operands = [sums, slopes.starting_at(later.start + part.sequences.start, left)];
            weight.multiply(gate, &part.units, count, gate > 0 || cell == Cell::Gru, operands);
        }
        let Some(now) = (layer.steps - part.turn).checked_sub(1).map(|turn| layer.rows_at(turn)) else { return };
        let (one, len) = (T::one(), part.units.len());
        let read = |matrix: Matrix<T>, row: usize, left: usize| {
            slice::from_raw_parts(matrix.at(row, left + part.units.start).cast_const(), len)
        };
        vectorised(
            #[inline(always)]
            |_| {
                for sequence in part.sequences.start..part.sequences.end.min(now.len()) {
                    let (row, pull) = (now.start + sequence, part.of(of_hidden, sequence, 0));
                    if let Some(grad) = grad.map(|grad| read(grad, row, 0)) {
                        update(pull, |pull, at| pull + grad[at]);
                    }
                    let gate = |gate: usize| read(gates, row, gate * units);
                    let (slopes, first) = (|gate: usize| part.of(of_gates, row, gate * units), gate(0));
                    match cell {
                        Cell::Relu => update(slopes(0), |_, at| {
                            let pull = pull[at];
                            if first[at] <= T::zero() { T::zero() } else { pull }
                        }),
                        Cell::Tanh => update(slopes(0), |_, at| pull[at] * (one - first[at] * first[at])),
                        Cell::Lstm => {
                            let (input, forget, candidate, opening) = (first, gate(1), gate(2), gate(3));
                            let (before, held, squashed) =
                                (read(extra, row, 0), part.of(of_memory, sequence, 0), slopes(3));
                            update(squashed, |_, at| forget[at] * before[at] + input[at] * candidate[at]);
                            apply_tanh(squashed);
                            update(held, |held, at| {
                                held + pull[at] * opening[at] * (one - squashed[at] * squashed[at])
                            });
                            update(squashed, |squashed, at| pull[at] * squashed * (one - opening[at]) * opening[at]);
                            update(slopes(0), |_, at| held[at] * candidate[at] * (one - input[at]) * input[at]);
                            update(slopes(1), |_, at| held[at] * before[at] * (one - forget[at]) * forget[at]);
                            update(slopes(2), |_, at| held[at] * input[at] * (one - candidate[at] * candidate[at]));
                            update(held, |held, at| held * forget[at]);
                        }
                        Cell::Gru => {
                            let (reset, kept, candidate, of_candidate) = (first, gate(1), gate(2), slopes(2));
                            let (recalled, before) = (read(extra, row, 0), read(previous, row, 0));
                            update(of_candidate, |_, at| {
                                pull[at] * (one - kept[at]) * (one - candidate[at] * candidate[at])
                            });
                            update(slopes(1), |_, at| {
                                pull[at] * (before[at] - candidate[at]) * (one - kept[at]) * kept[at]
                            });
                            update(slopes(0), |_, at| of_candidate[at] * recalled[at] * (one - reset[at]) * reset[at]);
                            update(part.of(of_extra, row, 0), |_, at| of_candidate[at] * reset[at]);
                            update(pull, |pull, at| pull * kept[at]);
                        }
                    }
                }
            },
        )
    })
}
