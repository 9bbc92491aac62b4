//! Runs a function of slices on each lane: the elements along one dimension, at one position in the others.
//!
//! Where lanes are short, or neighbours lie closer than a lane's own elements, vectors do better to run across them. A
//! kernel may therefore have a second form, which takes a [`Panel`] of lanes side by side.

use std::marker::PhantomData;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use super::grid::Grid;
use super::scratch::Scratch;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::{LoopNest, MAX_OPERANDS, Snapshot};

/// Strided lanes are staged side by side, so that each cache line is fetched once, within this many elements.
const BATCH: usize = 16;
const STAGED: usize = 1 << 18;
/// Short lanes are staged in about this many elements, and panels have about this many, which stay in a core's caches.
const CACHED: usize = 1 << 12;
const PANEL: usize = 1 << 14;
/// The fewest lanes that are worth a panel, the fewest that one is cut down to, and the most in one.
const NARROWEST: usize = 8;
const NARROW: usize = 64;
pub const WIDEST: usize = 1024;
/// How many rows [`State`] can give.
const STATE_ROWS: usize = 4;

/// What a lane function needs besides its operands.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub dim: usize,
    /// The time for one input element, in additions.
    pub cost: usize,
    /// Working memory, in `u128`s.
    pub spare: usize,
}

/// Lanes side by side: a contiguous row for each position along them.
pub struct Panel<'a, T> {
    grid: Grid,
    pub width: usize,
    pub len: usize,
    elements: PhantomData<&'a mut T>,
}

impl<T> Panel<'_, T> {
    #[inline(always)]
    pub fn row(&self, at: usize) -> &[T] {
        assert!(at < self.len);
        // SAFETY: a panel has `len` rows of `width` elements.
        unsafe { slice::from_raw_parts(self.grid.at(0, at).ptr.cast(), self.width) }
    }

    /// Of an output.
    #[inline(always)]
    pub fn row_mut(&mut self, at: usize) -> &mut [T] {
        assert!(at < self.len);
        // SAFETY: as above, and only this task has these lanes of the output.
        unsafe { slice::from_raw_parts_mut(self.grid.at(0, at).ptr.cast(), self.width) }
    }

    /// The row before this one of an output, and the row itself.
    #[inline(always)]
    pub fn after(&mut self, at: usize) -> (&[T], &mut [T]) {
        let before: *const [T] = self.row(at.wrapping_sub(1));
        // SAFETY: an output's rows are apart.
        (unsafe { &*before }, self.row_mut(at))
    }
}

/// Room for what each lane of a panel carries from one row to the next.
pub struct State<'a> {
    room: &'a mut [u128],
    width: usize,
}

impl<'a> State<'a> {
    #[inline(always)]
    pub fn filled<A: Element>(&mut self, value: A) -> &'a mut [A] {
        let own = self.room.split_off_mut(..self.width).expect("a kernel keeps few rows");
        // SAFETY: no element is larger or more aligned than `u128`, and any bits are a valid one.
        let row = unsafe { slice::from_raw_parts_mut(own.as_mut_ptr().cast(), self.width) };
        row.fill(value);
        row
    }
}

/// The forms of kernels for panels, whose outputs come first. Each goes with the length below which it repays transposing
/// contiguous lanes.
pub type Across<'a, A, B, const N: usize> = &'a (dyn Fn(Panel<B>, [Panel<A>; N], State) + Sync);
pub type ChoosesAcross<'a, T> = &'a (dyn Fn(Panel<i64>, Panel<T>, Panel<T>, State) + Sync);

/// Some lanes of each operand, in the dtypes asked for: as contiguous rows, or as a panel.
struct Batch {
    grids: [Grid; MAX_OPERANDS],
    lens: [usize; MAX_OPERANDS],
    count: usize,
    spare: *mut [u128],
}

impl Batch {
    #[inline(always)]
    fn lane<T>(&self, operand: usize, lane: usize) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.grids[operand].at(0, lane).ptr.cast(), self.lens[operand])
    }

    fn panel<T>(&self, operand: usize) -> Panel<'_, T> {
        Panel { grid: self.grids[operand], width: self.count, len: self.lens[operand], elements: PhantomData }
    }

    /// # Safety
    /// It is called once.
    unsafe fn state(&self) -> State<'_> {
        // SAFETY: the spare memory is this task's.
        State { room: unsafe { &mut *self.spare }, width: self.count }
    }
}

type Visit<'a> = &'a (dyn Fn(&Batch) + Sync);

impl Lanes {
    /// Calls `function(out, inputs, spare)` per lane. `out` is fresh, and may differ from the inputs along `dim`.
    pub fn run<A: Element, B: Element, const N: usize>(
        self,
        out: &Snapshot,
        inputs: [&Snapshot; N],
        function: impl Fn(&mut [B], [&[A]; N], &mut [u128]) + Sync,
    ) -> Result<()> {
        self.run_or(out, inputs, function, None)
    }

    /// Like `run`, but it takes `across` where that is quicker.
    pub fn run_or<A: Element, B: Element, const N: usize>(
        self,
        out: &Snapshot,
        inputs: [&Snapshot; N],
        function: impl Fn(&mut [B], [&[A]; N], &mut [u128]) + Sync,
        across: Option<(Across<A, B, N>, usize)>,
    ) -> Result<()> {
        let mut operands = [(out, B::DTYPE); MAX_OPERANDS];
        operands[1..=N].copy_from_slice(&inputs.map(|input| (input, A::DTYPE)));
        // SAFETY: `visit_all` passes lanes of the dtypes asked for, and the spare memory.
        let each = |batch: &Batch| unsafe {
            for lane in 0..batch.count {
                let mut inputs: [&[A]; N] = [&[]; N];
                for (i, input) in inputs.iter_mut().enumerate() {
                    *input = &*batch.lane(i + 1, lane);
                }
                function(&mut *batch.lane(0, lane), inputs, &mut *batch.spare)
            }
        };
        let together = across.map(|(across, _)| {
            // SAFETY: this is the only call.
            move |batch: &Batch| unsafe {
                across(batch.panel(0), std::array::from_fn(|i| batch.panel(i + 1)), batch.state())
            }
        });
        self.visit_all(
            &operands[..=N],
            N,
            &each,
            together.as_ref().map(|visit| visit as Visit),
            across.map_or(0, |both| both.1),
        )
    }

    /// For `function(positions, values, input, spare)`, whose `values` are empty unless they are wanted.
    pub fn choose<T: Element>(
        self,
        (positions, values): (&Snapshot, Option<&Snapshot>),
        input: &Snapshot,
        function: impl Fn(&mut [i64], &mut [T], &[T], &mut [u128]) + Sync,
        across: Option<(ChoosesAcross<T>, usize)>,
    ) -> Result<()> {
        let operands = [(positions, DType::I64), (input, T::DTYPE), (values.unwrap_or(input), T::DTYPE)];
        // SAFETY: `visit_all` passes lanes of the dtypes asked for, and the spare memory.
        let each = |batch: &Batch| unsafe {
            for lane in 0..batch.count {
                function(&mut *batch.lane(0, lane), &mut *batch.lane(2, lane), &*batch.lane(1, lane), &mut *batch.spare)
            }
        };
        let together = across.map(|(across, _)| {
            // SAFETY: this is the only call.
            move |batch: &Batch| unsafe { across(batch.panel(0), batch.panel(2), batch.panel(1), batch.state()) }
        });
        let operands = &operands[..2 + usize::from(values.is_some())];
        self.visit_all(
            operands,
            1,
            &each,
            together.as_ref().map(|visit| visit as Visit),
            across.map_or(0, |both| both.1),
        )
    }

    /// The operands are an output, so many `inputs`, and any further outputs.
    fn visit_all(
        self,
        operands: &[(&Snapshot, DType)],
        inputs: usize,
        each: Visit,
        together: Option<Visit>,
        short: usize,
    ) -> Result<()> {
        if operands[0].0.numel() == 0 {
            return Ok(());
        }
        let mut lens = [0; MAX_OPERANDS];
        lens.iter_mut().zip(operands).for_each(|(len, (operand, _))| *len = operand.sizes()[self.dim]);
        let (plan, longest) = (self.plan(operands), lens.into_iter().fold(1, usize::max));
        let beside = plan.axis(0);
        let work = plan.steps(0).saturating_mul(longest + 16).saturating_mul(self.cost);

        let grids = operands.iter().zip(beside.strides).map(|(&(operand, _), pitch)| {
            let step = operand.strides()[self.dim].wrapping_mul(operand.dtype().size() as isize);
            Grid { step, pitch, ..Grid::flat(operand) }
        });
        let mut grids: SmallVec<[_; MAX_OPERANDS]> = grids.collect();
        let is_direct =
            |i: usize, grid: Grid, width| lens[i] > 0 && grid.dtype == operands[i].1 && grid.has_contiguous_rows(width);
        let is_staged_across = (0..grids.len()).any(|i| !is_direct(i, grids[i].transposed(), beside.size));
        let is_crosswise =
            |(grid, len): (&Grid, usize)| len <= 1 || grid.step == 0 || grid.pitch.abs() < grid.step.abs();
        let together = together.filter(|_| {
            beside.size >= NARROWEST
                && lens[1] > 0
                && (longest < short || grids.iter().zip(lens).all(is_crosswise))
                && (!is_staged_across || longest <= STAGED / NARROW)
        });

        // Enough tasks for every thread. A lane's result does not depend on its batch.
        let wanted = if work < PARALLEL_WORK { 1 } else { (2 * parallel::num_threads()).div_ceil(plan.steps(1)) };
        let (batch, spare) = if together.is_some() {
            grids.iter_mut().for_each(|grid| *grid = grid.transposed());
            let most = (PANEL / longest).clamp(if is_staged_across { NARROW } else { 4 * NARROW }, WIDEST);
            let batches = beside.size.div_ceil(most).max(wanted.min(beside.size / NARROW));
            let width = beside.size.div_ceil(batches).next_multiple_of(32).min(beside.size);
            (width, STATE_ROWS * width)
        } else {
            let most = (STAGED / longest).clamp(1, BATCH).max(CACHED / longest);
            (most.min(beside.size.div_ceil(wanted)), self.spare)
        };
        let extent = |i: usize, count: usize| if together.is_some() { (count, lens[i]) } else { (lens[i], count) };

        // Lanes that lie a multiple of a large power of two apart would all compete for one set of the cache.
        let pitch = |i: usize, width: usize| match operands[i].1.size() {
            size if together.is_none() && batch > 1 && (width * size).is_multiple_of(1024) => width + 64 / size,
            _ => width,
        };

        // Each operand's place in the scratch memory, if it has to be staged.
        let (mut stages, mut spare_end) = ([None; MAX_OPERANDS], spare);
        for i in (0..grids.len()).filter(|&i| !is_direct(i, grids[i], extent(i, batch).0)) {
            stages[i] = Some(spare_end);
            spare_end = spare_end.saturating_add((batch * pitch(i, lens[i])).div_ceil(16 / operands[i].1.size()));
        }
        let scratch_bytes = spare_end.saturating_mul(size_of::<u128>());

        let (batches, exhausted) = (beside.size.div_ceil(batch), AtomicBool::new(false));
        let run = |tasks: std::ops::Range<usize>| {
            let Some(mut scratch) = Scratch::try_new(scratch_bytes) else { return exhausted.store(true, Relaxed) };
            let room: *mut u128 = scratch.ptr();
            let (nothing, spare) =
                (Grid::packed(room.cast(), DType::U8, 0), std::ptr::slice_from_raw_parts_mut(room, spare));
            let mut own = Batch { grids: [nothing; MAX_OPERANDS], lens, count: 0, spare };
            for task in tasks {
                let (first, offsets) = (task % batches * batch, plan.offsets(1, task / batches));
                let origin = |i: usize| grids[i].shifted(offsets[i] + first as isize * beside.strides[i]);
                own.count = batch.min(beside.size - first);
                for (i, stage) in stages.iter().enumerate().take(grids.len()) {
                    let (width, height) = extent(i, own.count);
                    let staged = |at| Grid::packed(room.wrapping_add(at).cast(), operands[i].1, pitch(i, width));
                    own.grids[i] = stage.map_or(origin(i), staged);
                    if stage.is_some() && (1..=inputs).contains(&i) {
                        // SAFETY: the operand has `count` lanes from here, and its stage has room for a batch.
                        unsafe { own.grids[i].copy_from(origin(i), width, height) };
                    }
                }
                together.unwrap_or(each)(&own);
                for i in (0..grids.len()).filter(|&i| stages[i].is_some() && !(1..=inputs).contains(&i)) {
                    let (width, height) = extent(i, own.count);
                    // SAFETY: as above.
                    unsafe { origin(i).copy_from(own.grids[i], width, height) };
                }
            }
        };
        match batches * plan.steps(1) {
            // This leaves the threads to a kernel that can share one lane among them.
            1 => parallel::blocking(work, &|| run(0..1)),
            tasks => parallel::for_ranges(tasks, work, &run),
        }
        ensure!(!exhausted.into_inner(), OutOfMemory, "not enough memory for {scratch_bytes} bytes of working space");
        Ok(())
    }

    /// The loops over the lanes, in the output's order unless that has one element for each.
    fn plan(self, operands: &[(&Snapshot, DType)]) -> LoopNest {
        let mut sizes = operands[0].0.sizes.clone();
        let leader = usize::from(std::mem::replace(&mut sizes[self.dim], 1) == 1).min(operands.len() - 1);
        let mut layouts: SmallVec<[_; MAX_OPERANDS]> =
            operands.iter().map(|(x, _)| (&***x, x.dtype().size())).collect();
        layouts.swap(0, leader);
        let mut plan = LoopNest::new(&sizes, &layouts);
        plan.axes.iter_mut().for_each(|axis| axis.strides.swap(0, leader));
        plan
    }
}
