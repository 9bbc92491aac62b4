//! Running sums, products and extremes.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, address_or_null, depth, lanes, step, stored};
use super::teams::Teams;
use crate::backend::Scan;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn scan(gpu: &Gpu, scan: Scan, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    if out.numel() == 0 {
        return Ok(());
    }
    let (fold, compute) = match scan {
        Scan::Sum => ("Sum", out.dtype().widest()),
        Scan::Product => ("Product", out.dtype().widest()),
        Scan::LogSumExp => ("LogSumExp", out.dtype().widest()),
        Scan::ArgExtreme { largest } => (if largest { "LastMax" } else { "LastMin" }, input.dtype()),
    };
    let (lanes, len) = (lanes([input, out], dim), input.sizes()[dim]);
    let (teams, depth) = (Teams::new(gpu, &lanes, len, step(input, dim)), depth(lanes.axes.len())?);
    let [parts, part_length] = teams.parts(gpu, len);
    let totals = teams.totals(out, parts)?;
    let kernel = Kernel::new("scan.cuh", "Scan").numbers([depth]).types([fold]);
    let kernel = kernel.types([input.dtype(), compute, out.dtype()].map(stored));
    for out_address in [0, address(gpu, out)?].into_iter().skip(usize::from(parts == 1)) {
        let mut arguments = Arguments::default();
        arguments.words([address(gpu, input)?, out_address, address_or_null(gpu, totals.as_ref())?]);
        arguments.sizes(teams.fields()).divisor(lanes.steps(0)).sizes([parts, part_length, len]);
        arguments.strides([step(input, dim), step(out, dim)]).loops(&lanes, depth, 0..2);
        // SAFETY: the lanes were planned from these snapshots, and the totals have a row for each part.
        unsafe { gpu.launch(&kernel, teams.blocks(parts), &arguments) }?;
    }
    Ok(())
}
