//! Weights of 4 or 8 bits, in groups that each have a scale.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{address, address_or_null, blocks};
use crate::backend::{Call, Grouped, Packing};
use crate::error::Result;

/// The kernel reads the weight for each row of the input. More rows are left to cuBLAS, on unpacked bands.
const FEW_ROWS: usize = 8;

pub fn supports(op: Grouped, packing: Packing, call: &Call) -> bool {
    matches!(op, Grouped::Product) && call.read(0).numel() / packing.cols <= FEW_ROWS
}

pub fn run(gpu: &Gpu, op: Grouped, packing: Packing, call: &Call) -> Result<()> {
    let (out, mut arguments) = (call.writes[0], Arguments::default());
    let bytes = address(gpu, call.read(matches!(op, Grouped::Product).into()))?;
    ensure!(bytes.is_multiple_of(4), Runtime, "expected a weight aligned to 4 bytes, got address {bytes:#x}");
    arguments.words([bytes + Packing::HEADER_BYTES as u64]).sizes([packing.rows, packing.cols, packing.tile_bytes()]);
    arguments.words(Packing::LEVELS.as_chunks().0.iter().map(|&half| u64::from_le_bytes(half)));
    arguments.words([address(gpu, out)?]);
    let (template, count) = match op {
        Grouped::Pack => bail!(Runtime, "expected a weight on the cpu to quantize, got one on {}", out.device()),
        Grouped::Unpack { first } => {
            arguments
                .words([address_or_null(gpu, call.optional(1))?])
                .sizes([first, out.numel()])
                .divisor(out.sizes[1]);
            ("Unpack", blocks(out.numel()))
        }
        Grouped::Product => {
            let count = out.numel() / packing.rows;
            arguments.words([address(gpu, call.read(0))?, address_or_null(gpu, call.optional(2))?]).divisor(count);
            ("Product", count * packing.tiles())
        }
    };
    // SAFETY: `submit` has checked the operands, and the kernel clamps the listed rows.
    Ok(unsafe { gpu.launch(&Kernel::new("grouped.cuh", template).numbers([packing.bits]), count, &arguments) }?)
}
