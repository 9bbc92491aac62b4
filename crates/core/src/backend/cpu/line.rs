//! Feeds a pointwise kernel from operands that one loop walks, which needs no plan of tiles.

#![allow(clippy::needless_range_loop)] // only plain loops are sure to be inlined

use std::ops::Range;

use super::gemm::prefetch;
use super::grid::Grid;
use super::map::{STAGE_BYTES, TILE};
use super::scratch::Scratch;
use crate::backend::small::Spread;
use crate::dtype::DType;
use crate::formula::kernel::{Kernel, MAX_INPUTS};
use crate::strided::MAX_OPERANDS;

/// Inputs with gaps are packed this many at a time, so that fetching the next ones overlaps with the kernel.
const FETCHED_STEP: usize = 128;

/// A stage for each operand and a spare one, taken when the first is needed.
#[derive(Default)]
struct Stages(Option<Scratch>);

impl Stages {
    #[inline]
    fn of(&mut self, operand: usize, dtype: DType, width: usize) -> Grid {
        let scratch = self.0.get_or_insert_with(|| Scratch::new((MAX_OPERANDS + 1) * STAGE_BYTES));
        Grid::packed(scratch.ptr::<u8>().wrapping_add(operand * STAGE_BYTES), dtype, width)
    }

    /// Copies a row. One that must be both packed and converted passes whole through a spare stage.
    ///
    /// # Safety
    /// As for [`Grid::copy_from`].
    #[inline]
    unsafe fn load(&mut self, to: Grid, from: Grid, len: usize) {
        let is_direct =
            from.dtype == to.dtype || from.has_contiguous_rows(len) || len * from.dtype.size() > STAGE_BYTES;
        // SAFETY: the caller's promise, and the row fits the spare stage.
        unsafe {
            if is_direct {
                return to.copy_from(from, len, 1);
            }
            let packed = self.of(MAX_OPERANDS, from.dtype, len);
            packed.copy_from(from, len, 1);
            to.copy_from(packed, len, 1)
        }
    }
}

/// Whether an input can be read where it lies. Most vector loops give way to a scalar one if it is also the output.
#[inline]
fn may_read(kernel: &Kernel, input: usize, first: *const u8, out: *mut u8) -> bool {
    first != out || input == 0 && kernel.updates
}

/// Fills the row `to` with the first element of `from`, which is converted once.
///
/// # Safety
/// `to` holds `len` elements, at least one, and `from` has one that is apart from them.
unsafe fn fill(to: Grid, from: Grid, len: usize) {
    let mut slot = 0u128;
    let single = Grid::packed((&raw mut slot).cast(), to.dtype, 1);
    // SAFETY: the caller's promise, and a slot holds any element.
    unsafe {
        if from.dtype != to.dtype {
            single.copy_from(from, 1, 1);
        }
        to.copy_from(Grid { step: 0, ..if from.dtype == to.dtype { from } else { single } }, len, 1)
    }
}

/// Runs a kernel over a range of the loop, staging the operands that it cannot take as they lie.
///
/// # Safety
/// `operands`, the output first, are rows that hold the range, which is not empty. An input is the output or apart
/// from it. If the result `streams`, no input is, and the range starts on a cache line of an output that needs no stage.
pub unsafe fn run(kernel: &Kernel, operands: &[Grid], range: Range<usize>, streams: bool) {
    let (out, inputs) = (operands[0], &operands[1..]);
    let lies_ready = |grid: Grid, dtype: DType| grid.dtype == dtype && grid.has_contiguous_rows(2);
    let broadcast = kernel.run_broadcast.filter(|_| !streams && inputs[1..].iter().all(|input| input.step == 0));
    let mut stages = Stages::default();
    let result = (!lies_ready(out, kernel.output)).then(|| stages.of(0, kernel.output, 0));

    let (mut views, mut is_staged) = ([out; MAX_INPUTS], [false; MAX_INPUTS]);
    for i in 0..inputs.len() {
        let (input, dtype) = (inputs[i], kernel.inputs[i]);
        is_staged[i] = input.step != 0 && !(lies_ready(input, dtype) && may_read(kernel, i, input.ptr, out.ptr));
        views[i] = if input.step == 0 || is_staged[i] { Grid { step: 0, ..stages.of(i + 1, dtype, 0) } } else { input };
    }

    // SAFETY: a tile lies within the operands and fits the stages, so the kernel gets contiguous rows of its dtypes.
    unsafe {
        for i in 0..inputs.len() {
            if inputs[i].step == 0 {
                let len = if i > 0 && broadcast.is_some() { 1 } else { TILE.min(range.len()) };
                fill(Grid::packed(views[i].ptr, views[i].dtype, 0), inputs[i], len);
            }
        }
        let has_gaps = |&i: &usize| is_staged[i] && !inputs[i].has_contiguous_rows(2);
        // For narrow elements, the short steps cost more than they hide.
        let is_wide = |i: usize| inputs[i].dtype.size() >= 8 && inputs[i].dtype == kernel.inputs[i];
        let gapped = (0..inputs.len()).filter(has_gaps);
        let fetches =
            range.len() > 16 * TILE && (1..=2).contains(&gapped.clone().count()) && gapped.clone().all(is_wide);
        let (mut start, step) = (range.start, if fetches { FETCHED_STEP } else { TILE });
        while start < range.end {
            let (len, mut starts) = (step.min(range.end - start), [std::ptr::null(); MAX_INPUTS]);
            for i in 0..inputs.len() {
                starts[i] = views[i].at(start, 0).ptr.cast_const();
                if is_staged[i] {
                    stages.load(Grid::packed(views[i].ptr, views[i].dtype, len), inputs[i].at(start, 0), len);
                }
            }
            for i in (0..if fetches { inputs.len() } else { 0 }).filter(has_gaps) {
                let ahead = inputs[i].at(start + 2 * step, 0);
                (0..step).step_by((64 / ahead.step.unsigned_abs()).max(1)).for_each(|at| prefetch(ahead.at(at, 0).ptr));
            }
            match result {
                #[cfg(target_arch = "x86_64")]
                None if streams => super::streaming::run(kernel, out.at(start, 0).ptr, starts, len),
                None => broadcast.unwrap_or(kernel.run)(out.at(start, 0).ptr, starts, len),
                Some(result) => {
                    broadcast.unwrap_or(kernel.run)(result.ptr, starts, len);
                    out.at(start, 0).copy_from(result, len, 1);
                }
            }
            start += step;
        }
    }
    #[cfg(target_arch = "x86_64")]
    if streams {
        super::streaming::fence();
    }
}

/// # Safety
/// As for [`small::run_spread`](crate::backend::small::run_spread).
pub unsafe fn run_spread(kernel: &Kernel, out: *mut u8, dtype: DType, inputs: &[Spread], len: usize) {
    let broadcast = kernel.run_broadcast.filter(|_| inputs[1..].iter().all(|input| input.period == 1));
    let (mut stages, mut starts) = (Stages::default(), [std::ptr::null(); MAX_INPUTS]);
    // SAFETY: the caller's promise, by which the operands fit the stages.
    unsafe {
        for i in 0..inputs.len() {
            let (Spread { first, dtype, step, hold, period, pitch }, wanted) = (inputs[i], kernel.inputs[i]);
            let len = if i > 0 && broadcast.is_some() { 1 } else { len };
            starts[i] = first;
            if dtype == wanted && may_read(kernel, i, first, out) && period == len && (len == 1 || step == dtype.size())
            {
                continue;
            }
            let from = Grid { ptr: first.cast_mut(), step: step as isize, pitch: pitch as isize, dtype };
            let stage = stages.of(i + 1, wanted, if hold == 1 { period } else { hold });
            starts[i] = stage.ptr;
            if period == 1 {
                fill(stage, from, len);
            } else if period == len {
                stages.load(stage, from, len);
            } else if hold == 1 {
                stage.copy_from(from, period, len / period);
            } else {
                for repeat in 0..len / (hold * period) {
                    stage.at(0, repeat * period).copy_from(from.transposed(), hold, period);
                }
            }
        }
        if dtype == kernel.output {
            return broadcast.unwrap_or(kernel.run)(out, starts, len);
        }
        let result = stages.of(0, kernel.output, len);
        broadcast.unwrap_or(kernel.run)(result.ptr, starts, len);
        Grid::packed(out, dtype, len).copy_from(result, len, 1);
    }
}
