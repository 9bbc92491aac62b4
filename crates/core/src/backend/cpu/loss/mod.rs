//! Losses, fused with their gradients.

mod cross_entropy;
mod ctc;
mod margin;
mod rows;
mod total;

use super::grid::Grid;
use crate::backend::{Call, Loss};
use crate::dtype::{DType, Element, bf16, f16};
use crate::error::Result;

pub fn supports(op: &Loss, call: &Call) -> bool {
    match op {
        Loss::Total { .. } => call.reads.iter().filter_map(|source| source.tensor()).all(|input| input.numel() > 0),
        _ => call.read(0).dtype().is_float() && call.read(0).ndim() > 0 && call.read(0).numel() > 0,
    }
}

pub fn run(op: &Loss, call: &Call) -> Result<()> {
    match *op {
        Loss::Total { map, compute, divisor } => total::total(map, compute, divisor, call),
        Loss::Rows(loss, reduction) => rows::run(loss, reduction, false, call),
        Loss::RowsBackward(loss, reduction) => rows::run(loss, reduction, true, call),
        Loss::Ctc { blank, zero_infinity } => ctc::run(blank, zero_infinity, call),
    }
}

/// The first element of a grid.
///
/// # Safety
/// It has one.
#[inline(always)]
unsafe fn read_one(grid: Grid) -> f64 {
    // SAFETY: the caller's promise.
    unsafe {
        match grid.dtype {
            DType::F32 => grid.ptr.cast::<f32>().read().cast(),
            DType::F64 => grid.ptr.cast::<f64>().read(),
            DType::BF16 => grid.ptr.cast::<bf16>().read().cast(),
            DType::F16 => grid.ptr.cast::<f16>().read().cast(),
            _ => {
                let mut value = 0f64;
                Grid::packed((&raw mut value).cast(), DType::F64, 1).copy_from(grid, 1, 1);
                value
            }
        }
    }
}

/// # Safety
/// The grid has an element, which is the caller's to write.
#[inline(always)]
unsafe fn write_one(grid: Grid, mut value: f64) {
    // SAFETY: the caller's promise.
    unsafe {
        match grid.dtype {
            DType::F32 => grid.ptr.cast::<f32>().write(value.cast()),
            DType::F64 => grid.ptr.cast::<f64>().write(value),
            DType::BF16 => grid.ptr.cast::<bf16>().write(value.cast()),
            _ => grid.copy_from(Grid::packed((&raw mut value).cast(), DType::F64, 1), 1, 1),
        }
    }
}
