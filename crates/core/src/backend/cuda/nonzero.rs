//! Mask compaction. It waits for the count, which is the size of its result.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{address, blocks, depth};
use super::scan::scan;
use crate::backend::Scan;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::strided::Snapshot;

/// The elements that one thread looks at.
const ITEMS: usize = 8;

pub fn nonzero(gpu: &Gpu, mask: &Snapshot) -> Result<Snapshot> {
    let (blocks, depth) = (blocks(mask.numel().div_ceil(ITEMS)), depth(mask.ndim())?);
    if blocks == 0 {
        return mask.new_empty(&[0, mask.ndim()], DType::I64);
    }
    let launch = |counts: &Snapshot, coordinates| -> Result<()> {
        let mut arguments = Arguments::default();
        arguments.words([address(gpu, mask)?, address(gpu, counts)?, coordinates]);
        arguments.sizes([mask.numel(), ITEMS, mask.ndim()]);
        (0..depth).for_each(|dim| _ = arguments.divisor(mask.sizes().get(dim).copied().unwrap_or(1)));
        // SAFETY: the mask is contiguous, each block has a count, and it writes no more rows than it counted.
        Ok(unsafe { gpu.launch(&Kernel::new("nonzero.cuh", "Nonzero").numbers([depth]), blocks, &arguments) }?)
    };
    let (counts, running) = (mask.new_empty(&[blocks], DType::I64)?, mask.new_empty(&[blocks], DType::I64)?);
    launch(&counts, 0)?;
    scan(gpu, Scan::Sum, &running, &counts, 0)?;
    let count = i64::from_scalar(running.narrowed(0, blocks - 1..blocks)?.only_value()?);
    let coordinates = mask.new_empty(&[count as usize, mask.ndim()], DType::I64)?;
    launch(&running, address(gpu, &coordinates)?)?;
    Ok(coordinates)
}
