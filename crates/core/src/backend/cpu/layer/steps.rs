//! How the steps of a recurrent layer are shared among threads, and their products with the hidden weight.

use std::ops::Range;

use crate::backend::Recurrence;
use crate::backend::cpu::gemm::{GemmElement, Matrix, Shape, Vector, blocks, copy_block, gemm, multiply_in_place};
use crate::backend::cpu::scratch::Scratch;
use crate::error::Result;
use crate::parallel;

/// The hidden units, and the most sequences, that are advanced together.
pub const UNITS: usize = 64;
const SEQUENCES: usize = 48;
/// From this many steps or rows on, packing the weight pays.
const PACKED_STEPS: usize = 4;
const PACKED_ROWS: usize = 2 * SEQUENCES;
/// A weight that stays in each core's cache, and the sequences that repay a thread for reading a larger one.
const CACHED_BYTES: usize = 256 << 10;
const SEQUENCES_PER_THREAD: usize = 12;
/// The work between two checks for an interrupt.
const UNINTERRUPTED_WORK: usize = 1 << 27;

/// Some sequences and units at one turn.
pub struct Part {
    pub turn: usize,
    pub sequences: Range<usize>,
    pub units: Range<usize>,
}

/// The hidden weight: a square for each gate, as the right factor of a product.
pub struct Weight<'a, T> {
    layer: &'a Recurrence,
    units: usize,
    given: Matrix<T>,
    is_transposed: bool,
    packed: Option<Matrix<T>>,
}

impl<'a, T: GemmElement> Weight<'a, T> {
    /// Any packed copy lies in `room`.
    ///
    /// # Safety
    /// `given` has `units` columns, and as many rows for each gate.
    pub unsafe fn new(
        layer: &'a Recurrence,
        units: usize,
        given: Matrix<T>,
        is_transposed: bool,
        room: &'a mut Option<Scratch>,
    ) -> Self {
        let mut weight = Weight { layer, units, given, is_transposed, packed: None };
        if layer.steps >= PACKED_STEPS || layer.start_of(layer.steps) >= PACKED_ROWS {
            // SAFETY: the caller's promise, and the vector is one that the processor has.
            weight.packed = Some(unsafe { with_vector!(T, pack(&weight, room)) });
        }
        weight
    }

    fn square(&self, gate: usize) -> Matrix<T> {
        let square = self.given.starting_at(gate * self.units, 0);
        if self.is_transposed { square.transposed() } else { square }
    }

    /// Sets or adds to `out` the product of `count` rows with some columns of a gate's square.
    ///
    /// # Safety
    /// The units are those of a [`Part`]. The matrices have these rows, and lie apart.
    pub unsafe fn multiply(
        &self,
        gate: usize,
        units: &Range<usize>,
        count: usize,
        adds: bool,
        [out, rows]: [Matrix<T>; 2],
    ) {
        unsafe fn by_panels<V: Vector>(
            shape: Shape,
            adds: bool,
            [out, rows]: [Matrix<V::Element>; 2],
            at: *mut V::Element,
        ) {
            for (left, n) in blocks(shape.n, V::TILE_COLS) {
                let operands = [out.starting_at(0, left), rows, panel::<V>(at, shape.k, left)];
                // SAFETY: the caller's promise.
                unsafe { multiply_in_place::<V>(Shape { n, ..shape }, GemmElement::ONE, adds, operands) }
            }
        }
        let shape = Shape { m: count, n: units.len(), k: self.units };
        // SAFETY: the caller's promise, and the vector is the one that packed the weight.
        unsafe {
            match self.packed {
                Some(packed) => {
                    let start = packed.at(gate * self.units.div_ceil(UNITS) + units.start / UNITS, 0);
                    with_vector!(T, by_panels(shape, adds, [out, rows], start))
                }
                None => {
                    let operands = [out, rows, self.square(gate).starting_at(0, units.start)];
                    gemm(shape, 1, T::ONE, adds, &|_| operands)
                }
            }
        }
    }

    /// Visits all parts of `turns` turns. A part comes after those of earlier turns that have any of its sequences.
    ///
    /// Products with a packed weight have the same bits however the sequences are cut. Otherwise the cuts are fixed.
    pub fn walk(&self, turns: usize, visit: &(dyn Fn(Part) + Sync)) -> Result<()> {
        let (units, batch, threads) = (self.units, self.layer.batch, parallel::num_threads());
        let gates = self.layer.cell.gates() * units;
        let work = (batch + 2).saturating_mul(gates).saturating_mul(units / 4 + 8);
        let is_cached = gates * units * size_of::<T>() <= CACHED_BYTES;
        // Threads that take whole sequences need not meet at each step.
        let is_apart = self.packed.is_some() && turns > 2 && (is_cached || batch >= SEQUENCES_PER_THREAD * threads);
        let (across, least_parts) = (units.div_ceil(UNITS), batch.div_ceil(SEQUENCES));
        let run_len = (UNINTERRUPTED_WORK / work).max(1);
        for (first, len) in blocks(turns, run_len) {
            parallel::check_interrupt()?;
            let (turns, total) = (first..first + len, work.saturating_mul(len));
            if is_apart {
                let threads = if total < parallel::PARALLEL_WORK { 1 } else { threads };
                let parts = least_parts.next_multiple_of(threads).min(batch);
                parallel::run(parts, total, &|part| {
                    for (turn, (left, len)) in
                        turns.clone().flat_map(|turn| blocks(units, UNITS).map(move |own| (turn, own)))
                    {
                        visit(Part {
                            turn,
                            sequences: batch * part / parts..batch * (part + 1) / parts,
                            units: left..left + len,
                        });
                    }
                });
                continue;
            }
            parallel::blocking(total, &|| {
                for turn in turns.clone() {
                    parallel::for_ranges(across * least_parts, work, &|tasks| {
                        for (top, left) in
                            tasks.map(|task| (task % least_parts * SEQUENCES, task / least_parts * UNITS))
                        {
                            visit(Part {
                                turn,
                                sequences: top..batch.min(top + SEQUENCES),
                                units: left..units.min(left + UNITS),
                            });
                        }
                    });
                }
            });
        }
        Ok(())
    }
}

/// The panel that has a block's columns from `left` on. A spare row keeps panels out of each other's cache sets.
#[inline(always)]
fn panel<V: Vector>(block: *mut V::Element, depth: usize, left: usize) -> Matrix<V::Element> {
    Matrix::row_major(block.wrapping_add(left * (depth + 1)), V::TILE_COLS)
}

/// Gives a row of panels for each block of each gate's columns.
///
/// # Safety
/// The weight is valid, and the processor has `V`'s instruction set.
unsafe fn pack<V: Vector>(weight: &Weight<V::Element>, room: &mut Option<Scratch>) -> Matrix<V::Element> {
    let (units, across) = (weight.units, weight.units.div_ceil(UNITS));
    let (count, pitch) = (weight.layer.cell.gates() * across, (units + 1) * UNITS.next_multiple_of(V::TILE_COLS));
    let packed = Matrix::row_major(room.insert(Scratch::new(count * pitch * size_of::<V::Element>())).ptr(), pitch);
    parallel::for_ranges(count, count * UNITS.min(units) * units, &|tasks| {
        for task in tasks {
            let first = task % across * UNITS;
            for (left, len) in blocks(UNITS.min(units - first), V::TILE_COLS) {
                let columns = weight.square(task / across).starting_at(0, first + left);
                // SAFETY: the caller's promise; the panel is this task's, and has room for these columns.
                unsafe { copy_block::<V>(columns, panel::<V>(packed.at(task, 0), units, left), units, len) };
            }
        }
    });
    packed
}
