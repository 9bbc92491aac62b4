//! Turns a chain into instructions on one tile: kernel calls, and the copies that bring them their operands.

use smallvec::SmallVec;

use super::arithmetic::{self, Formula, Op};
use super::tiles::Tiling;
use crate::backend::chain::{Action, Chain, Chunks, Input, Link, Memory, Place};
use crate::backend::cpu::{CHECKED_DTYPE, is_bf16, kernel_of, reduce};
use crate::backend::{ReduceOp, Softmax, Source};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::formula::kernel::{Inputs, Kernel, MAX_INPUTS};
use crate::formula::reduce::ReduceKernel;
use crate::geometry::Geometry;
use crate::storage::Device;
use crate::strided::Snapshot;

/// Shorter lines are packed side by side, since a call for each would cost more than the copy.
const LONG_LINE: usize = 64;
const LONG_BLOCKED_LINE: usize = 256;

/// An index into [`Script::registers`].
pub type Id = usize;

type Loop = unsafe fn(*mut u8, Inputs, usize);

pub enum Home {
    /// The first element, and the stride of each loop.
    Memory(*mut u8, SmallVec<[isize; 6]>),
    /// The same of a number's own slot.
    Number(Scalar, usize),
    /// One of a thread's slots of working memory.
    Slot(usize),
    /// A thread's copy of the chunk that a [`Reduction`] folds, at this position among them, and the stride of each loop.
    Chunk(usize, SmallVec<[isize; 6]>),
}

/// A tile's elements of an operand. `step` is along a row, and `pitch` from one row to the next, both in bytes.
pub struct Register {
    pub home: Home,
    pub dtype: DType,
    pub step: isize,
    pub pitch: isize,
    /// Whether every tile finds the same elements there.
    pub is_constant: bool,
}

pub enum Operation {
    Copy,
    /// With one call for all the lines, or one for each.
    Map {
        run: Loop,
        is_packed: bool,
        /// The same as a step of a formula.
        arithmetic: Option<[Op; 2]>,
    },
    Formula {
        formula: Formula,
        is_packed: bool,
    },
    Softmax(Softmax),
    ReduceRows(ReduceKernel),
}

pub struct Instruction {
    pub operation: Operation,
    pub is_per_row: bool,
    pub out: Id,
    pub inputs: SmallVec<[Id; MAX_INPUTS]>,
}

#[derive(Default)]
pub struct Script {
    pub registers: Vec<Register>,
    /// What a thread runs once, and what it runs for each tile.
    pub prologue: Vec<Instruction>,
    pub body: Vec<Instruction>,
    pub slots: usize,
    pub slot_bytes: usize,
    pub reductions: Vec<Reduction>,
}

/// A reduction of whole chunks.
pub struct Reduction {
    pub kernel: ReduceKernel,
    pub register: Id,
    /// The indices for each of its elements, and the room for a chunk of them.
    pub scale: usize,
    pub bytes: usize,
    /// A partial result for each chunk.
    pub totals: Snapshot,
    combine: &'static ReduceOp,
    out: Snapshot,
}

// SAFETY: its addresses are followed only by workers, which each have elements of their own.
unsafe impl Sync for Script {}

struct Writer<'a> {
    script: Script,
    tiling: &'a Tiling,
    memory: Memory<'a>,
    /// A value that is still being made when the script starts.
    unfinished: Option<usize>,
    /// Where each operand is as it was made or found, and the packed copies that exist of registers.
    places: Vec<(&'a Place, Id)>,
    copies: Vec<((Id, DType, bool), Id)>,
}

impl Script {
    pub fn new(chain: &Chain, tiling: &Tiling, memory: Memory, unfinished: Option<usize>) -> Result<Script> {
        let mut writer =
            Writer { script: Script::default(), tiling, memory, unfinished, places: Vec::new(), copies: Vec::new() };
        chain.links.iter().try_for_each(|link| writer.write(link, memory.stored.contains(&link.out.value)))?;
        writer.script.merge_arithmetic();
        writer.script.share_slots();
        Ok(writer.script)
    }

    /// Lets registers whose lives do not meet have one slot, so that few are in the cache.
    fn share_slots(&mut self) {
        let mut last_uses = vec![0; self.registers.len()];
        for (at, instruction) in self.body.iter().enumerate() {
            instruction.inputs.iter().chain([&instruction.out]).for_each(|&id| last_uses[id] = at);
        }
        let (mut free, mut slots) = (Vec::new(), 0..);
        for register in self.registers.iter_mut().filter(|register| register.is_constant) {
            if let Home::Slot(slot) | Home::Number(_, slot) = &mut register.home {
                *slot = slots.next().expect("they do not end");
            }
        }
        for (at, instruction) in self.body.iter().enumerate() {
            if let Home::Slot(slot) = &mut self.registers[instruction.out].home {
                *slot = free.pop().or_else(|| slots.next()).expect("they do not end");
            }
            for &id in [&instruction.out].into_iter().chain(&instruction.inputs) {
                match self.registers[id] {
                    Register { home: Home::Slot(slot), is_constant: false, .. } if last_uses[id] == at => {
                        last_uses[id] = usize::MAX;
                        free.push(slot)
                    }
                    _ => {}
                }
            }
        }
        self.slots = slots.start;
    }

    pub fn finish(self) -> Result<()> {
        self.reductions.iter().try_for_each(|Reduction { totals, combine, out, .. }| match totals.sizes()[1] {
            1 => out.assign(totals),
            _ => reduce::reduce(combine, totals.dtype(), out, totals, None),
        })
    }
}

impl<'a> Writer<'a> {
    fn add(&mut self, register: Register) -> Id {
        self.script.registers.push(register);
        self.script.registers.len() - 1
    }

    /// Working memory whose lines are packed.
    fn slot(&mut self, dtype: DType, is_per_row: bool, is_constant: bool) -> Id {
        let (size, [width, height]) = (dtype.size() as isize, self.tiling.tile.map(|len| len as isize));
        let (step, pitch) = match () {
            _ if is_per_row => (0, size),
            _ if self.tiling.is_across => (height * size, size),
            _ => (size, width * size),
        };
        let bytes = size * height * if is_per_row { 1 } else { width };
        self.script.slot_bytes = self.script.slot_bytes.max(bytes as usize);
        self.add(Register { home: Home::Slot(0), dtype, step, pitch, is_constant })
    }

    fn in_memory(&mut self, place: &Place, is_input: bool) -> Id {
        let first = self.memory.of(place.value).ptr().wrapping_add(place.offset);
        let strides: SmallVec<_> = self.tiling.cuts().map(|cut| place.walk.stride_at(cut)).collect();
        let (step, pitch) = (strides[0], strides[1]);
        let is_constant = is_input && self.unfinished != Some(place.value) && self.tiling.shows_same_tile(&strides);
        self.add(Register { home: Home::Memory(first, strides), dtype: place.dtype, step, pitch, is_constant })
    }

    /// A number is read in `dtype`.
    fn input(&mut self, input: &'a Input, dtype: DType) -> Id {
        let place = match input {
            Input::Tensor(place) => place,
            &Input::Number(number) => {
                return self.add(Register {
                    home: Home::Number(number, 0),
                    dtype,
                    step: 0,
                    pitch: 0,
                    is_constant: true,
                });
            }
        };
        let is_same = |(known, _): &&(&Place, Id)| known.value == place.value && known.lines_up_with(place);
        self.places.iter().find(is_same).map(|&(_, id)| id).unwrap_or_else(|| {
            let id = self.in_memory(place, true);
            self.places.push((place, id));
            id
        })
    }

    /// The distances along a line, which is what a kernel's vectors run along, and from one line to the next.
    fn strides(&self, id: Id, is_per_row: bool) -> [isize; 2] {
        let Register { step, pitch, .. } = self.script.registers[id];
        if is_per_row || self.tiling.is_across { [pitch, step] } else { [step, pitch] }
    }

    fn has_lines(&self, id: Id, dtype: DType, is_per_row: bool) -> bool {
        self.script.registers[id].dtype == dtype && self.strides(id, is_per_row)[0] == dtype.size() as isize
    }

    /// Whether its lines follow each other with no gap, in every tile.
    fn is_packed(&self, id: Id, is_per_row: bool) -> bool {
        let ([step, pitch], [len, lines]) =
            (self.strides(id, is_per_row), self.tiling.lines(self.tiling.tile, is_per_row));
        lines == 1 || !self.tiling.is_across && pitch == step * len as isize
    }

    /// The elements as contiguous lines of `dtype`, which are packed too unless they are this `long`.
    fn staged(&mut self, id: Id, dtype: DType, is_per_row: bool, long: usize) -> Id {
        let is_long = self.tiling.is_across || self.tiling.lines(self.tiling.tile, is_per_row)[0] >= long;
        if self.has_lines(id, dtype, is_per_row) && (is_long || self.is_packed(id, is_per_row)) {
            return id;
        }
        let key = (id, dtype, is_per_row);
        self.copies.iter().find(|(known, _)| *known == key).map(|&(_, copy)| copy).unwrap_or_else(|| {
            let copy = self.slot(dtype, is_per_row, self.script.registers[id].is_constant);
            self.emit(Operation::Copy, is_per_row, copy, &[id]);
            self.copies.push((key, copy));
            copy
        })
    }

    fn emit(&mut self, operation: Operation, is_per_row: bool, out: Id, inputs: &[Id]) {
        let script = &mut self.script;
        let list = if script.registers[out].is_constant { &mut script.prologue } else { &mut script.body };
        list.push(Instruction { operation, is_per_row, out, inputs: inputs.into() });
    }

    fn is_same_memory(&self, a: Id, b: Id) -> bool {
        let homes = [a, b].map(|id| &self.script.registers[id].home);
        matches!(homes, [Home::Memory(a, _), Home::Memory(b, _)] if a == b)
    }

    fn write(&mut self, link: &'a Link, is_stored: bool) -> Result<()> {
        let &Link { action, is_per_row, ref out, ref inputs } = link;
        if let Action::ReduceChunks(op, compute, chunks) = action {
            return self.reduce_chunks(link, op, compute, chunks);
        }
        let has_row_results = is_per_row || matches!(action, Action::ReduceRows(..));
        let target = is_stored.then(|| self.in_memory(out, false));
        // Where a kernel writes: in place if it can. Most loops give way to scalar ones if their output is an input.
        let result = |writer: &mut Self, dtype: DType, inputs: &[Id]| {
            let suits = |&target: &Id| {
                writer.has_lines(target, dtype, has_row_results)
                    && !inputs.iter().any(|&input| writer.is_same_memory(input, target))
            };
            target.filter(suits).unwrap_or_else(|| writer.slot(dtype, has_row_results, false))
        };
        let mut made = match action {
            Action::Copy => {
                let source = self.input(&inputs[0], out.dtype);
                let made = result(self, out.dtype, &[source]);
                self.emit(Operation::Copy, is_per_row, made, &[source]);
                made
            }
            Action::Map(map, compute) => {
                let is_bf16 = |input: &Input| match *input {
                    Input::Tensor(ref place) => place.dtype == DType::BF16,
                    Input::Number(number) => is_bf16(&Source::Number(number)),
                };
                let kernel = kernel_of(map, compute, out.dtype == DType::BF16 && inputs.iter().all(is_bf16));
                let (ids, run) = self.map_inputs(link, &kernel);
                let made = result(self, kernel.output, &ids[usize::from(kernel.updates)..]);
                let is_packed = ids.iter().chain([&made]).all(|&id| self.is_packed(id, is_per_row));
                let [len, lines] = self.tiling.lines(self.tiling.tile, is_per_row);
                let is_long = if is_packed { len * lines } else { len } >= arithmetic::LEAST_LEN;
                let arithmetic = Op::of(map.name, kernel.output)
                    .filter(|_| is_long && !is_per_row && kernel.inputs.iter().all(|&dtype| dtype == kernel.output));
                self.emit(Operation::Map { run, is_packed, arithmetic }, is_per_row, made, &ids);
                made
            }
            Action::Softmax(form) => {
                let (source, dtype) = (self.input(&inputs[0], out.dtype), out.dtype.computed());
                let source = self.staged(source, dtype, false, 0);
                let made = result(self, dtype, &[source]);
                self.emit(Operation::Softmax(form), false, made, &[source]);
                made
            }
            Action::ReduceRows(op, compute) => {
                let (kernel, mut ids) = ((op.cpu)(compute).expect(CHECKED_DTYPE), Vec::new());
                for (input, (dtype, is_per_row)) in inputs.iter().zip([(compute, false), (DType::F64, true)]) {
                    let id = self.input(input, dtype);
                    ids.push(self.staged(id, dtype, is_per_row, 0));
                }
                let made = result(self, kernel.accumulator, &ids);
                self.emit(Operation::ReduceRows(kernel), false, made, &ids);
                made
            }
            Action::ReduceChunks(..) => unreachable!("it was written above"),
        };
        if self.script.registers[made].dtype != out.dtype {
            let (wide, narrow) = (made, result(self, out.dtype, &[]));
            self.emit(Operation::Copy, has_row_results, narrow, &[wide]);
            made = narrow;
        }
        if let Some(target) = target.filter(|&target| target != made) {
            self.emit(Operation::Copy, has_row_results, target, &[made]);
        }
        self.places.push((out, made));
        Ok(())
    }

    /// The registers that a pointwise kernel reads, and the loop that takes them.
    fn map_inputs(&mut self, link: &'a Link, kernel: &Kernel) -> (Vec<Id>, Loop) {
        let (is_per_row, long) = (link.is_per_row, if kernel.is_blocked { LONG_BLOCKED_LINE } else { LONG_LINE });
        let mut ids: Vec<_> = link.inputs.iter().zip(kernel.inputs).map(|(x, &dtype)| self.input(x, dtype)).collect();
        let len = self.tiling.lines(self.tiling.tile, is_per_row)[0];
        let (is_long, is_very_long) = (len >= long, len >= 2 * LONG_BLOCKED_LINE);
        let is_single = |(&id, &dtype): (&Id, &DType)| {
            let [step, pitch] = self.strides(id, is_per_row);
            self.script.registers[id].dtype == dtype && step == 0 && (pitch == 0 || is_long)
        };
        let broadcast = kernel.run_broadcast.filter(|_| ids.iter().zip(kernel.inputs).skip(1).all(is_single));
        for (id, &dtype) in ids.iter_mut().zip(kernel.inputs).take(if broadcast.is_some() { 1 } else { MAX_INPUTS }) {
            // What every tile shares is packed only once.
            let long = if self.script.registers[*id].is_constant && !is_very_long { usize::MAX } else { long };
            *id = self.staged(*id, dtype, is_per_row, long);
        }
        (ids, broadcast.unwrap_or(kernel.run))
    }

    fn reduce_chunks(&mut self, link: &'a Link, op: &'static ReduceOp, compute: DType, chunks: Chunks) -> Result<()> {
        let (kernel, results) = ((op.cpu)(compute).expect(CHECKED_DTYPE), self.tiling.total() / chunks.span);
        let layout = Geometry::contiguous(&[results, chunks.span.div_ceil(chunks.len)])?;
        let totals = Snapshot::allocate(layout, kernel.accumulator, Device::Cpu)?;
        let out = Snapshot::new(
            self.memory.of(link.out.value).clone(),
            Geometry::contiguous(&[results, 1])?,
            link.out.dtype,
        )?;
        let scale = if link.is_per_row { self.tiling.sizes[0] } else { 1 };
        let strides: SmallVec<[_; 6]> = self.tiling.cuts().map(|cut| (cut / scale * compute.size()) as isize).collect();
        let (step, pitch, home) = (strides[0], strides[1], Home::Chunk(self.script.reductions.len(), strides));
        let register = self.add(Register { home, dtype: compute, step, pitch, is_constant: false });
        let source = self.input(&link.inputs[0], compute);
        self.emit(Operation::Copy, link.is_per_row, register, &[source]);
        let bytes = chunks.len / scale * compute.size();
        self.script.reductions.push(Reduction { kernel, register, scale, bytes, totals, combine: op.combine, out });
        Ok(())
    }
}
