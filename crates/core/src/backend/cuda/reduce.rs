//! Reductions. How values are grouped depends on the layout and the GPU's size alone, so results repeat.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, address_or_null, depth, layout, stored};
use super::map::{PACKED_FROM, PACKET};
use super::teams::Teams;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::{Axis, LoopNest, Snapshot};

/// `fold` names a template in `folds.cuh`.
pub fn reduce(
    gpu: &Gpu,
    fold: &'static str,
    compute: DType,
    out: &Snapshot,
    input: &Snapshot,
    centre: Option<&Snapshot>,
) -> Result<()> {
    if out.numel() == 0 {
        return Ok(());
    }
    let kept = LoopNest::new(out.sizes(), &[input, out, centre.unwrap_or(out)].map(layout));
    let sizes: crate::Dims = input.sizes().iter().zip(out.sizes()).map(|(&own, &left)| own / left).collect();
    let mut folded = LoopNest::new(&sizes, &[layout(input)]);
    let (start, element, inner) = (address(gpu, input)?, input.dtype().size(), folded.axis(0));

    let width = (PACKET / element).min(8);
    let outer = kept.axes.iter().chain(folded.axes.iter().skip(1)).map(|axis| axis.strides[0].unsigned_abs());
    let is_aligned = outer.chain([start as usize, inner.size * element]).all(|bytes| bytes % (width * element) == 0);
    let packs = is_aligned && inner.strides[0] == element as isize && input.numel() >= PACKED_FROM;
    let width = if packs { width } else { 1 };
    if packs {
        folded.axes[0] = Axis { size: inner.size / width, strides: inner.strides.map(|step| step * width as isize) };
    }

    let depth = depth(kept.axes.len().max(folded.axes.len()))?;
    let kernel = Kernel::new("reduce.cuh", "Reduce").numbers([width, depth]).types([fold]);
    let kernel = kernel.types([input.dtype(), compute, out.dtype()].map(stored));
    let teams = Teams::new(gpu, &kept, folded.steps(0), folded.axis(0).strides[0]);
    let [parts, part_length] = teams.parts(gpu, folded.steps(0));
    let totals = teams.totals(out, parts)?;
    let others = [address(gpu, out)?, address_or_null(gpu, centre)?, address_or_null(gpu, totals.as_ref())?];
    let launch = |start, teams: Teams, parts, part_length, folded: &LoopNest| {
        let mut arguments = Arguments::default();
        arguments.words([start]).words(others).sizes(teams.fields()).divisor(kept.steps(0));
        arguments.sizes([parts, part_length]).loops(&kept, depth, 0..3).loops(folded, depth, 0..1);
        // SAFETY: the loops were planned from these snapshots, and the totals have a row for each part.
        unsafe { gpu.launch(&kernel, teams.blocks(parts), &arguments) }
    };
    launch(start, teams, parts, part_length, &folded)?;
    if let Some(totals) = &totals {
        let [across, down] = [[1, kept.steps(0)], [parts, 1]].map(|sizes| LoopNest::new(&sizes, &[layout(totals)]));
        launch(0, Teams::new(gpu, &across, parts, down.axis(0).strides[0]), 1, parts, &down)?;
    }
    Ok(())
}
