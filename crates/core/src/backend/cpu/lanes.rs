//! Runs a function of slices on each lane: the elements along one dimension, at one position in the others.

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use super::grid::Grid;
use super::scratch::Scratch;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::parallel;
use crate::strided::{LoopNest, MAX_OPERANDS, Snapshot};

/// Strided lanes are staged side by side, so that each cache line is fetched once, within this many elements.
const BATCH: usize = 16;
const STAGED: usize = 1 << 18;

/// What a lane function needs besides its operands.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub dim: usize,
    /// The time for one input element, in additions.
    pub cost: usize,
    /// Working memory, in `u128`s.
    pub spare: usize,
}

type Visit<'a> = &'a (dyn Fn([*mut u8; MAX_OPERANDS], *mut u128) + Sync);

impl Lanes {
    /// Calls `function(out, inputs, spare)` per lane. `out` is fresh, and may differ from the inputs along `dim`.
    pub fn run<A: Element, B: Element, const N: usize>(
        self,
        out: &Snapshot,
        inputs: [&Snapshot; N],
        function: impl Fn(&mut [B], [&[A]; N], &mut [u128]) + Sync,
    ) -> Result<()> {
        let mut operands = [(out, B::DTYPE); MAX_OPERANDS];
        operands[1..=N].copy_from_slice(&inputs.map(|input| (input, A::DTYPE)));
        let lens = operands.map(|(operand, _)| operand.sizes()[self.dim]);
        // SAFETY: `visit_all` passes contiguous lanes of the dtypes asked for, and the spare memory.
        self.visit_all(&operands[..=N], &|lanes, spare| unsafe {
            let inputs = std::array::from_fn(|i| slice::from_raw_parts(lanes[i + 1].cast(), lens[i + 1]));
            function(
                slice::from_raw_parts_mut(lanes[0].cast(), lens[0]),
                inputs,
                slice::from_raw_parts_mut(spare, self.spare),
            )
        })
    }

    fn visit_all(self, operands: &[(&Snapshot, DType)], visit: Visit) -> Result<()> {
        let (out, dim) = (operands[0].0, self.dim);
        if out.numel() == 0 {
            return Ok(());
        }
        let mut sizes = out.sizes.clone();
        sizes[dim] = 1;
        let layouts: SmallVec<[_; MAX_OPERANDS]> = operands.iter().map(|(x, _)| (&***x, x.dtype().size())).collect();
        let plan = LoopNest::new(&sizes, &layouts);
        let beside = plan.axis(0);
        let longest = operands.iter().map(|(operand, _)| operand.sizes()[dim]).max().unwrap_or(0).max(1);
        let batch = (STAGED / longest).clamp(1, BATCH).min(beside.size).min(plan.steps(0).div_ceil(8));

        // Each operand's grid, lane length, and place in the scratch memory if it has to be staged.
        let mut spare_end = self.spare;
        let lanes = operands.iter().zip(beside.strides).map(|(&(operand, dtype), pitch)| {
            let step = operand.strides()[dim].wrapping_mul(operand.dtype().size() as isize);
            let (grid, len) = (Grid { step, pitch, ..Grid::flat(operand) }, operand.sizes()[dim]);
            let stage = (len == 0 || grid.dtype != dtype || !grid.has_contiguous_rows(len)).then(|| {
                let start = spare_end;
                spare_end = start.saturating_add((batch * len).div_ceil(16 / dtype.size()));
                start
            });
            (grid, len, stage)
        });
        let lanes: SmallVec<[_; MAX_OPERANDS]> = lanes.collect();
        let scratch_bytes = spare_end.saturating_mul(size_of::<u128>());

        let (batches, exhausted) = (beside.size.div_ceil(batch), AtomicBool::new(false));
        let work = plan.steps(0).saturating_mul(longest + 16).saturating_mul(self.cost);
        parallel::for_ranges(batches * plan.steps(1), work, &|tasks| {
            let Some(mut scratch) = Scratch::try_new(scratch_bytes) else { return exhausted.store(true, Relaxed) };
            let spare: *mut u128 = scratch.ptr();
            for task in tasks {
                let (first, offsets) = (task % batches * batch, plan.offsets(1, task / batches));
                let count = batch.min(beside.size - first);
                let origin = |i: usize| lanes[i].0.shifted(offsets[i]).at(0, first);
                let mut views = [origin(0); MAX_OPERANDS];
                for (i, &(_, len, stage)) in lanes.iter().enumerate() {
                    views[i] =
                        stage.map_or(origin(i), |at| Grid::packed(spare.wrapping_add(at).cast(), operands[i].1, len));
                    if i > 0 && stage.is_some() {
                        // SAFETY: the operand has `count` lanes from here, and its stage has room for a batch.
                        unsafe { views[i].copy_from(origin(i), len, count) };
                    }
                }
                (0..count).for_each(|lane| visit(views.map(|view| view.at(0, lane).ptr), spare));
                if lanes[0].2.is_some() {
                    // SAFETY: as above.
                    unsafe { origin(0).copy_from(views[0], lanes[0].1, count) };
                }
            }
        });
        ensure!(!exhausted.into_inner(), OutOfMemory, "not enough memory for {scratch_bytes} bytes of working space");
        Ok(())
    }
}
