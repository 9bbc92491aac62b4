//! Order statistics. An extreme is a reduction; the rest sort each lane, as `sort.cuh` describes.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, blocks, depth, lanes, opaque, step, stored};
use super::reduce::reduce;
use crate::backend::SortOp;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// The entries that a block sorts in shared memory.
const TILE: usize = 2048;
/// The results of one thread of a merge.
const ITEMS: usize = 8;

/// As in `sort.cuh`.
enum Wanted {
    Leading,
    Middle,
    MiddleOrNan,
    MiddleOfNumbers,
}

pub fn sort(gpu: &Gpu, rank: SortOp, positions: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    let (len, picks) = (input.sizes()[dim], positions.sizes()[dim]);
    let (wanted, descending, kept) = match rank {
        _ if positions.numel() == 0 => return Ok(()),
        SortOp::Extreme { largest } => {
            return reduce(gpu, if largest { "FirstMax" } else { "FirstMin" }, input.dtype(), positions, input, None);
        }
        SortOp::Leading { descending } => (Wanted::Leading, descending, picks),
        SortOp::Median { .. } if !input.dtype().is_float() => (Wanted::Middle, false, len),
        SortOp::Median { skip_nan: false } => (Wanted::MiddleOrNan, false, len),
        SortOp::Median { skip_nan: true } => (Wanted::MiddleOfNumbers, false, len),
    };
    let is_narrow = input.dtype().size() <= 4 && len < u32::MAX as usize;
    let (key, entry) = if is_narrow { (DType::U32, DType::U64) } else { (DType::U64, opaque(DType::C128)) };
    let (lanes, width) = (lanes([input, positions], dim), len.min(TILE).next_power_of_two());
    let (count, depth) = (lanes.steps(0), depth(lanes.axes.len())?);

    let (mut runs, mut run_length) = (len.div_ceil(width), width.min(kept));
    let mut sorted = input.new_empty(&[count, runs, run_length], entry)?;
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, input)?, address(gpu, &sorted)?]).sizes([len, descending.into(), width, run_length]);
    arguments.strides([step(input, dim)]).divisor(runs).loops(&lanes, depth, 0..1);
    let kernel = Kernel::new("sort.cuh", "SortRuns").numbers([depth]).types([input.dtype(), key].map(stored));
    // SAFETY: the lanes were planned from the snapshot of the input, and each of their runs has room.
    unsafe { gpu.launch(&kernel, (count * runs).div_ceil(TILE / width), &arguments) }?;

    while runs > 1 {
        let (pairs, merged_length) = (runs.div_ceil(2), kept.min(2 * run_length));
        let (merged, threads) =
            (input.new_empty(&[count, pairs, merged_length], entry)?, merged_length.div_ceil(ITEMS));
        let mut arguments = Arguments::default();
        arguments.words([address(gpu, &sorted)?, address(gpu, &merged)?]);
        arguments.sizes([count, runs, run_length, merged_length, ITEMS]).divisor(threads).divisor(pairs);
        let kernel = Kernel::new("sort.cuh", "MergeRuns").types([stored(key)]);
        // SAFETY: both arrays have the shapes that the kernel is told.
        unsafe { gpu.launch(&kernel, blocks(count * pairs * threads), &arguments) }?;
        (sorted, runs, run_length) = (merged, pairs, merged_length);
    }

    let mut arguments = Arguments::default();
    arguments.words([address(gpu, &sorted)?, address(gpu, positions)?]).sizes([wanted as usize, kept]);
    arguments.strides([step(positions, dim)]).divisor(picks).loops(&lanes, depth, 1..2);
    let kernel = Kernel::new("sort.cuh", "PickPositions").numbers([depth]).types([stored(key)]);
    // SAFETY: each lane is now one run of `kept` entries, and the lanes were planned from the snapshot of the positions.
    Ok(unsafe { gpu.launch(&kernel, blocks(count * picks), &arguments) }?)
}
