//! The two kernels that sparse tensors need beyond the dense primitives.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{address, blocks, stored};
use crate::backend::SparseRows;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn search(gpu: &Gpu, out: &Snapshot, sorted: &Snapshot, values: &Snapshot, right: bool) -> Result<()> {
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, out)?, address(gpu, sorted)?, address(gpu, values)?]);
    arguments.sizes([values.numel(), sorted.sizes()[1], right.into()]).divisor(values.sizes()[1]);
    let kernel = Kernel::new("sparse.cuh", "Search").types([stored(sorted.dtype())]);
    // SAFETY: the operands are contiguous, and of these shapes.
    Ok(unsafe { gpu.launch(&kernel, blocks(values.numel()), &arguments) }?)
}

pub fn spmm(gpu: &Gpu, out: &Snapshot, rows: SparseRows, table: &Snapshot) -> Result<()> {
    let mut arguments = Arguments::default();
    for operand in [out, rows.starts, rows.columns, rows.weights, table] {
        arguments.words([address(gpu, operand)?]);
    }
    arguments.sizes([out.sizes()[0], rows.weights.numel(), table.sizes()[0]]).divisor(out.sizes()[1]);
    let kernel = Kernel::new("sparse.cuh", "CombineRows").types([stored(out.dtype())]);
    // SAFETY: the operands are contiguous and of these shapes, and the kernel clamps the starts and the columns.
    Ok(unsafe { gpu.launch(&kernel, blocks(out.numel()), &arguments) }?)
}
