//! Layers that only the CPU runs in one pass. Each has a composite in `ops`, which serves GPUs and higher derivatives.
//!
//! Operands are not empty, and of one floating-point dtype unless said otherwise. Half precision is computed in
//! `float32`.

pub mod attention;
pub mod rows;
pub mod stage;

use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// The loops rest on this, and not on the operator's checks: another thread may have replaced a tensor's data since.
pub fn check_operand(operand: &Snapshot, sizes: &[usize], dtype: DType) -> Result<()> {
    ensure!(
        operand.sizes() == sizes && operand.dtype() == dtype,
        Runtime,
        "expected a {dtype} operand of shape {sizes:?}, got a {} one of shape {}; did its data change during the call?",
        operand.dtype(),
        operand.shape()
    );
    Ok(())
}

/// Replaces each element by a function of it and its index. It vectorises whole if the slices that `change` reads have
/// been cut to the same length.
#[inline(always)]
#[expect(clippy::needless_range_loop)]
pub fn update<T: Copy>(values: &mut [T], mut change: impl FnMut(T, usize) -> T) {
    for at in 0..values.len() {
        values[at] = change(values[at], at);
    }
}
