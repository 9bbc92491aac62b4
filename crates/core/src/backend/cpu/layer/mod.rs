//! Bags of rows, recurrent layers and dropout masks.

mod bags;
mod chance;
mod lists;
mod recurrent;
mod steps;
mod sums;

use crate::backend::{Call, Layer, SparseRows};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::strided::Snapshot;

/// The one read that counts is the table, or the weight.
pub fn supports(op: &Layer, call: &Call) -> bool {
    let (dtype, has_elements) = (call.read(0).dtype(), call.read(0).numel() > 0);
    match op {
        Layer::Chance { .. } | Layer::Group { .. } | Layer::Owners | Layer::Merge => true,
        Layer::Sums { .. } => has_elements && (dtype.is_inexact() || dtype == DType::I64),
        _ => has_elements && dtype.is_float(),
    }
}

pub fn run(op: &Layer, call: &Call) -> Result<()> {
    match *op {
        Layer::Sums { skipped, is_mean } => {
            sums::run(call.writes[0], [0, 1, 2].map(|at| call.read(at)), call.optional(3), skipped, is_mean)
        }
        Layer::Maxima { skipped } => bags::maxima(skipped, call),
        Layer::MaximaBackward => bags::maxima_backward(call),
        Layer::Dots { skipped } => bags::dots(skipped, call),
        Layer::Group { count, skipped } => lists::group(count, skipped, call),
        Layer::Owners => {
            lists::owners(call);
            Ok(())
        }
        Layer::Merge => lists::merge(call),
        Layer::Recur(ref layer) => recurrent::forward(layer, call),
        Layer::RecurBackward(ref layer) => recurrent::backward(layer, call),
        Layer::Chance { ref generator, p } => {
            chance::fill(call.writes[0], generator, p);
            Ok(())
        }
    }
}

pub fn spmm(out: &Snapshot, SparseRows { starts, columns, weights }: SparseRows, table: &Snapshot) -> Result<()> {
    sums::run(out, [starts, columns, table], Some(weights), None, false)
}

/// The elements of a contiguous result.
///
/// # Safety
/// Nothing else reads or writes them meanwhile.
#[expect(clippy::mut_from_ref)]
unsafe fn elements_mut<T: Element>(result: &Snapshot) -> &mut [T] {
    match super::elements::<T>(result).len() {
        0 => &mut [],
        // SAFETY: the caller's promise, and the snapshot is this many contiguous elements.
        len => unsafe { std::slice::from_raw_parts_mut(result.ptr().cast(), len) },
    }
}
