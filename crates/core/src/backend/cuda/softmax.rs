//! Softmax and its logarithms.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, depth, lanes, step, stored};
use super::teams::Teams;
use crate::backend::Softmax;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn softmax(gpu: &Gpu, form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    if out.numel() == 0 {
        return Ok(());
    }
    let (lanes, len) = (lanes([input, out], dim), input.sizes()[dim]);
    let (teams, depth) = (Teams::new(gpu, &lanes, len, step(input, dim)), depth(lanes.axes.len())?);
    let kernel = Kernel::new("softmax.cuh", "Softmax").numbers([depth, form as usize]);
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, input)?, address(gpu, out)?]).sizes(teams.fields()).sizes([len]);
    arguments.strides([step(input, dim), step(out, dim)]).loops(&lanes, depth, 0..2);
    // SAFETY: the lanes were planned from these snapshots.
    Ok(unsafe { gpu.launch(&kernel.types([input.dtype(), out.dtype()].map(stored)), teams.blocks(1), &arguments) }?)
}
