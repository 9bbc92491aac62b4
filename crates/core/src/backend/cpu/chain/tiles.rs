//! Cuts a chain's loops into tiles, and runs its instructions on each.

use std::ops::Range;
use std::slice;

use smallvec::SmallVec;

use super::instructions::{Home, Instruction, Operation, Script};
use super::{Chain, Link, SHORT_ROW};
use crate::backend::cpu::gemm::prefetch;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::reduce::ZEROS;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::cpu::{CHECKED_DTYPE, softmax};
use crate::backend::small::repeat;
use crate::dtype::with_element;
use crate::formula::kernel::MAX_INPUTS;
use crate::formula::reduce::Rows;
use crate::parallel;

pub fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |x| x.parse().unwrap())
}

/// Of one operand. Several fit the first-level cache, beside the next tile's as those arrive.
const TILE_BYTES: usize = 4 << 10;
const LEAST_ROWS: usize = 8;

pub struct Tiling {
    /// The loops, the innermost first. There are at least two.
    sizes: SmallVec<[usize; 6]>,
    /// The most of the first two that a tile takes. It has several rows only if they are whole.
    pub tile: [usize; 2],
    /// Whether vectors run across the rows.
    pub is_across: bool,
}

impl Tiling {
    pub fn new(chain: &Chain, sizes: SmallVec<[usize; 6]>) -> Tiling {
        let whole = chain.links.iter().filter(|link| !link.is_per_row);
        let widest = whole.flat_map(Link::reads).map(|place| place.dtype.computed().size()).max();
        let area = if chain.row_len.is_some() { 2 * TILE_BYTES } else { TILE_BYTES } / widest.unwrap_or(4).max(4);
        let even =
            |len: usize, most: usize, unit: usize| len.div_ceil(len.div_ceil(most)).next_multiple_of(unit).min(len);
        let is_across = chain.row_len.is_some_and(|len| len < SHORT_ROW);
        let width = if chain.row_len.is_some() { sizes[0] } else { even(sizes[0], area, 64) };
        // What is done once for each row needs a few of them to repay its calls.
        let least =
            if chain.links.iter().any(|link| link.is_per_row) { (4 * area / width).clamp(1, LEAST_ROWS) } else { 1 };
        let most = if width < sizes[0] { 1 } else { (area / width).clamp(least, ZEROS.len()) };
        Tiling { tile: [width, even(sizes[1], most, if is_across { 32 } else { 1 })], sizes, is_across }
    }

    /// The index of each loop's second step.
    pub fn cuts(&self) -> impl Iterator<Item = usize> {
        self.sizes.iter().scan(1, |index, size| Some(std::mem::replace(index, *index * size)))
    }

    pub fn total(&self) -> usize {
        self.sizes.iter().product()
    }

    /// How many steps from tile to tile a loop takes.
    fn steps(&self, depth: usize) -> usize {
        self.sizes[depth].div_ceil(self.tile.get(depth).copied().unwrap_or(1))
    }

    pub fn count(&self) -> usize {
        (0..self.sizes.len()).map(|depth| self.steps(depth)).product()
    }

    pub fn shows_same_tile(&self, strides: &[isize]) -> bool {
        strides.iter().enumerate().all(|(depth, &stride)| stride == 0 || self.steps(depth) == 1)
    }

    /// The length and the number of the lines that a kernel runs along, in a tile of this width and height.
    #[inline(always)]
    pub fn lines(&self, [width, height]: [usize; 2], is_per_row: bool) -> [usize; 2] {
        match () {
            _ if is_per_row => [height, 1],
            _ if self.is_across => [height, width],
            _ => [width, height],
        }
    }

    /// # Safety
    /// The script was written for this tiling, and its memory is alive.
    pub unsafe fn run(&self, script: &Script, work: usize) {
        // SAFETY: the caller's promise.
        parallel::for_ranges(self.count(), work, &|tiles| unsafe { self.run_tiles(script, tiles) });
    }

    /// # Safety
    /// As for [`Tiling::run`], and no other thread has these tiles.
    unsafe fn run_tiles(&self, script: &Script, tiles: Range<usize>) {
        // The odd lines keep slots out of each other's cache sets.
        let slot_bytes = script.slot_bytes.next_multiple_of(64) + 320;
        let mut scratch = Scratch::new(script.slots * slot_bytes);
        let (slots, mut grids, mut moving) = (scratch.ptr::<u8>(), Vec::new(), Vec::new());
        for (id, register) in script.registers.iter().enumerate() {
            let ptr = match register.home {
                Home::Memory(first, ref strides) => {
                    moving.push((id, first, &strides[..]));
                    first
                }
                Home::Slot(slot) | Home::Number(_, slot) => slots.wrapping_add(slot * slot_bytes),
            };
            if let Home::Number(number, _) = register.home {
                // SAFETY: a slot holds any element.
                unsafe { repeat(ptr, number, register.dtype, 1) };
            }
            grids.push(Grid { ptr, step: register.step, pitch: register.pitch, dtype: register.dtype });
        }
        // SAFETY: the caller's promise; what the prologue reads is the same in the first tile as in any.
        script.prologue.iter().for_each(|instruction| unsafe { self.execute(instruction, &grids, self.tile, 0) });

        let mut rest = tiles.start;
        let mut starts: SmallVec<[usize; 6]> = SmallVec::new();
        for depth in 0..self.sizes.len() {
            starts.push(rest % self.steps(depth) * self.tile.get(depth).copied().unwrap_or(1));
            rest /= self.steps(depth);
        }
        let locate = |first: *mut u8, strides: &[isize], starts: &[usize]| {
            first.wrapping_offset(strides.iter().zip(starts).map(|(stride, &start)| stride * start as isize).sum())
        };
        // Only the first instructions read memory, so each fetches a share of the next tile while it computes.
        let mut ahead: Vec<(*mut u8, usize)> = Vec::new();
        for tile in tiles {
            let extents = [0, 1].map(|depth| self.tile[depth].min(self.sizes[depth] - starts[depth]));
            moving.iter().for_each(|&(id, first, strides)| grids[id].ptr = locate(first, strides, &starts));
            for (depth, start) in starts.iter_mut().enumerate() {
                *start += self.tile.get(depth).copied().unwrap_or(1);
                if *start < self.sizes[depth] {
                    break;
                }
                *start = 0;
            }
            ahead.clear();
            for &(id, first, strides) in &moving {
                let (grid, next) = (grids[id], locate(first, strides, &starts));
                if grid.is_packed(extents[0], extents[1]) && grid.step != 0 && next != grid.ptr {
                    let bytes = extents[0] * extents[1] * grid.dtype.size();
                    ahead.push((next, bytes.div_ceil(64 * script.body.len())));
                }
            }
            for instruction in &script.body {
                for (next, lines) in &mut ahead {
                    for _ in 0..*lines {
                        prefetch(*next);
                        *next = next.wrapping_add(64);
                    }
                }
                // SAFETY: the caller's promise, and the grids are at this tile.
                unsafe { self.execute(instruction, &grids, extents, tile) };
            }
        }
    }

    /// # Safety
    /// The grids are the script's registers at this tile, which has these extents.
    #[inline(never)]
    unsafe fn execute(&self, instruction: &Instruction, grids: &[Grid], extents: [usize; 2], tile: usize) {
        let &Instruction { ref operation, is_per_row, out, ref inputs } = instruction;
        let ([len, lines], is_turned) = (self.lines(extents, is_per_row), is_per_row || self.is_across);
        let view = |id: usize| if is_turned { grids[id].transposed() } else { grids[id] };
        let (out, input) = (view(out), view(inputs[0]));
        // SAFETY: the script staged each operand as its kernel needs it.
        unsafe {
            match *operation {
                Operation::Copy => out.copy_from(input, len, lines),
                Operation::Map { run, is_packed } => {
                    let (mut starts, mut pitches) = ([std::ptr::null(); MAX_INPUTS], [0; MAX_INPUTS]);
                    for (at, &id) in inputs.iter().enumerate().take(MAX_INPUTS) {
                        (starts[at], pitches[at]) = (view(id).ptr.cast_const(), view(id).pitch);
                    }
                    if is_packed {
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
                    let run = if self.is_across { kernel.columns } else { kernel.rows };
                    run(out.ptr, input.rows(), centres, extents[0], extents[1])
                }
                Operation::ReduceTile(kernel, totals) => {
                    let (total, row) =
                        (totals.add(tile * kernel.accumulator.size()), Rows { first: input.ptr, pitch: 0 });
                    (kernel.rows)(total, row, ZEROS.as_ptr(), len * lines, 1)
                }
            }
        }
    }
}
