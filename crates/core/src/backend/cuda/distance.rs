//! Distances between all pairs of points.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{address, stored};
use crate::error::Result;
use crate::strided::Snapshot;

/// The side of a block's square of pairs.
const SIDE: usize = 16;
/// The orders that have code of their own, as `Order` in `distance.cuh` lists them.
const ORDERS: [f64; 4] = [0.0, 1.0, 2.0, f64::INFINITY];

pub fn distances(gpu: &Gpu, p: f64, out: &Snapshot, rows: &Snapshot, columns: &Snapshot) -> Result<()> {
    let &[batch, height, width] = out.sizes() else { unreachable!("a batch of matrices") };
    let [across, down] = [width, height].map(|size| size.div_ceil(SIDE));
    let order = ORDERS.iter().position(|&order| order == p).unwrap_or(ORDERS.len());
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, out)?, address(gpu, rows)?, address(gpu, columns)?]);
    arguments.sizes([height, width, rows.sizes()[2]]).floats([p]).divisor(across).divisor(down);
    let kernel = Kernel::new("distance.cuh", "Distances").numbers([order]).types([stored(out.dtype())]);
    // SAFETY: the operands are contiguous, and of these shapes.
    Ok(unsafe { gpu.launch(&kernel, batch * across * down, &arguments) }?)
}
