//! One thread's registers, and the loop that runs a script on them.

use std::ops::Range;
use std::slice;

use smallvec::SmallVec;

use super::instructions::{Home, Instruction, Operation, Reduction, Script};
use super::tiles::Tiling;
use crate::backend::cpu::gemm::prefetch;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::reduce::ZEROS;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::cpu::{CHECKED_DTYPE, softmax};
use crate::backend::small::repeat;
use crate::dtype::with_element;
use crate::formula::kernel::MAX_INPUTS;
use crate::formula::reduce::Rows;

type Position = SmallVec<[usize; 6]>;

/// A register whose address depends on the position.
struct Moving {
    id: usize,
    first: *mut u8,
    strides: SmallVec<[isize; 6]>,
}

impl Moving {
    #[inline(always)]
    fn at(&self, position: &[usize]) -> *mut u8 {
        self.first.wrapping_offset(self.strides.iter().zip(position).map(|(stride, &at)| stride * at as isize).sum())
    }
}

pub struct Worker<'a> {
    tiling: &'a Tiling,
    script: &'a Script,
    grids: Vec<Grid>,
    moving: Vec<Moving>,
    /// For each reduction.
    chunks: Vec<Scratch>,
    _slots: Scratch,
}

impl<'a> Worker<'a> {
    /// # Safety
    /// The script was written for this tiling, and its memory is alive.
    pub unsafe fn new(tiling: &'a Tiling, script: &'a Script) -> Worker<'a> {
        // The odd lines keep slots out of each other's cache sets.
        let slot_bytes = script.slot_bytes.next_multiple_of(64) + 320;
        let (mut slots, mut grids, mut moving) = (Scratch::new(script.slots * slot_bytes), Vec::new(), Vec::new());
        let mut chunks: Vec<_> = script.reductions.iter().map(|reduction| Scratch::new(reduction.bytes)).collect();
        for (id, register) in script.registers.iter().enumerate() {
            let ptr = match register.home {
                Home::Memory(first, _) => first,
                Home::Chunk(at, _) => chunks[at].ptr(),
                Home::Slot(slot) | Home::Number(_, slot) => slots.ptr::<u8>().wrapping_add(slot * slot_bytes),
            };
            match register.home {
                Home::Memory(_, ref strides) | Home::Chunk(_, ref strides) => {
                    moving.push(Moving { id, first: ptr, strides: strides.clone() })
                }
                // SAFETY: a slot holds any element.
                Home::Number(number, _) => unsafe { repeat(ptr, number, register.dtype, 1) },
                // It holds the whole of each loop that one tile spans, and a rectangle may start inside that.
                Home::Slot(_) if register.is_constant => {
                    let stride = |(depth, stride)| if tiling.spans(depth) { stride } else { 0 };
                    let strides = [(0, register.step), (1, register.pitch)].map(stride)[..].into();
                    moving.push(Moving { id, first: ptr, strides });
                }
                Home::Slot(_) => {}
            }
            grids.push(Grid { ptr, step: register.step, pitch: register.pitch, dtype: register.dtype });
        }
        let worker = Worker { tiling, script, grids, moving, chunks, _slots: slots };
        // SAFETY: the caller's promise; what the prologue reads is the same in the first tile as in any.
        script.prologue.iter().for_each(|instruction| unsafe { worker.execute(instruction, tiling.tile) });
        worker
    }

    /// Runs the indices of one chunk, and folds it for each reduction.
    ///
    /// # Safety
    /// As for [`Worker::run_range`], with the chunk that has this position among all.
    pub unsafe fn run_chunk(&mut self, chunk: usize, indices: Range<usize>) {
        let reductions = &self.script.reductions;
        for (reduction, room) in reductions.iter().zip(&mut self.chunks) {
            let moving = self.moving.iter_mut().find(|moving| moving.id == reduction.register).expect("it moves");
            let before = indices.start / reduction.scale * self.grids[moving.id].dtype.size();
            moving.first = room.ptr::<u8>().wrapping_sub(before);
        }
        // SAFETY: the caller's promise; each room holds a chunk, which the script fills.
        unsafe {
            self.run_range(indices.clone());
            for (Reduction { kernel, totals, scale, .. }, room) in reductions.iter().zip(&mut self.chunks) {
                let (total, row) =
                    (totals.ptr().add(chunk * totals.dtype().size()), Rows { first: room.ptr(), pitch: 0 });
                (kernel.rows)(total, row, ZEROS.as_ptr(), indices.len() / scale, 1)
            }
        }
    }

    /// # Safety
    /// As for [`Worker::run_rectangle`].
    pub unsafe fn run_range(&mut self, mut indices: Range<usize>) {
        let width = self.tiling.sizes[0];
        while !indices.is_empty() {
            let (row, column) = (indices.start / width, indices.start % width);
            let (len, rows) = match indices.len() / width {
                rows @ 1.. if column == 0 => (width, rows),
                _ => (indices.len().min(width - column), 1),
            };
            // SAFETY: the caller's promise.
            unsafe { self.run_rectangle(column..column + len, row..row + rows, true) };
            indices.start += len * rows;
        }
    }

    /// Runs some columns of the innermost loop, in consecutive rows of it. If it `fetches`, what follows comes next.
    ///
    /// # Safety
    /// The loops have these elements, and no other thread does. If the chain has rows, they are whole.
    pub unsafe fn run_rectangle(&mut self, columns: Range<usize>, mut rows: Range<usize>, fetches: bool) {
        let Tiling { ref sizes, tile: [most_width, most_height], .. } = *self.tiling;
        let mut position = Position::from_elem(0, sizes.len());
        while !rows.is_empty() {
            let mut rest = rows.start;
            for (at, size) in position.iter_mut().zip(sizes).skip(1) {
                (*at, rest) = if rest < *size { (rest, 0) } else { (rest % size, rest / size) };
            }
            let height = most_height.min(rows.len()).min(sizes[1] - position[1]);
            position[0] = columns.start;
            while position[0] < columns.end {
                let width = most_width.min(columns.end - position[0]);
                self.moving.iter().for_each(|moving| self.grids[moving.id].ptr = moving.at(&position));
                // SAFETY: the caller's promise, and the part is no larger than a tile.
                unsafe { self.run_tile([width, height], fetches) };
                position[0] += width;
            }
            rows.start += height;
        }
    }

    /// # Safety
    /// As for [`Worker::execute`].
    #[inline(always)]
    unsafe fn run_tile(&self, extents @ [width, height]: [usize; 2], fetches: bool) {
        // Only the first instructions read memory, so each fetches a share of the next tile while it computes.
        let (body, mut ahead) = (&self.script.body, SmallVec::<[(*mut u8, usize); 8]>::new());
        for &Moving { id, .. } in if fetches && body.len() > 1 { &self.moving[..] } else { &[] } {
            let (grid, bytes) = (self.grids[id], width * height * self.grids[id].dtype.size());
            if grid.step != 0 && grid.is_packed(width, height) && !self.script.registers[id].is_constant {
                ahead.push((grid.ptr.wrapping_add(bytes), bytes.div_ceil(64 * body.len())));
            }
        }
        for instruction in body {
            for (next, lines) in &mut ahead {
                (0..*lines).for_each(|line| prefetch(next.wrapping_add(64 * line)));
                *next = next.wrapping_add(64 * *lines);
            }
            // SAFETY: the caller's promise.
            unsafe { self.execute(instruction, extents) };
        }
    }

    /// # Safety
    /// The grids are at a tile of these extents.
    #[inline(never)]
    unsafe fn execute(&self, instruction: &Instruction, extents: [usize; 2]) {
        let (tiling, grids) = (self.tiling, &self.grids[..]);
        let &Instruction { ref operation, is_per_row, out, ref inputs } = instruction;
        let ([len, lines], is_turned) = (tiling.lines(extents, is_per_row), is_per_row || tiling.is_across);
        let view = |id: usize| if is_turned { grids[id].transposed() } else { grids[id] };
        let (out, input) = (view(out), view(inputs[0]));
        // SAFETY: the script staged each operand as its kernel needs it.
        unsafe {
            match *operation {
                Operation::Copy => out.copy_from(input, len, lines),
                Operation::Formula { ref formula, is_packed } => {
                    let inputs: SmallVec<[_; 8]> = inputs.iter().map(|&id| view(id)).collect();
                    match is_packed && (lines == 1 || len == tiling.tile[0]) {
                        true => formula.run(out, &inputs, len * lines, 1),
                        false => formula.run(out, &inputs, len, lines),
                    }
                }
                Operation::Map { run, is_packed, .. } => {
                    let (mut starts, mut pitches) = ([std::ptr::null(); MAX_INPUTS], [0; MAX_INPUTS]);
                    for (at, &id) in inputs.iter().enumerate().take(MAX_INPUTS) {
                        (starts[at], pitches[at]) = (view(id).ptr.cast_const(), view(id).pitch);
                    }
                    if is_packed && (lines == 1 || len == tiling.tile[0]) {
                        return run(out.ptr, starts, len * lines);
                    }
                    for line in 0..lines as isize {
                        let start = |at: usize| starts[at].wrapping_offset(line * pitches[at]);
                        run(out.ptr.wrapping_offset(line * out.pitch), [start(0), start(1), start(2), start(3)], len);
                    }
                }
                Operation::Softmax(form) => with_element!(out.dtype, T: Float => for line in 0..lines {
                    let values = slice::from_raw_parts(input.at(0, line).ptr.cast::<T>(), len);
                    softmax::lane(form, slice::from_raw_parts_mut(out.at(0, line).ptr.cast(), len), values)
                })
                .expect(CHECKED_DTYPE),
                Operation::ReduceRows(kernel) => {
                    let centres = inputs.get(1).map_or(ZEROS.as_ptr(), |&id| grids[id].ptr.cast());
                    let run = if tiling.is_across { kernel.columns } else { kernel.rows };
                    run(out.ptr, input.rows(), centres, extents[0], extents[1])
                }
            }
        }
    }
}
