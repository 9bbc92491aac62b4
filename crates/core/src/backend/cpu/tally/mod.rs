//! Counts, sets and segments, and the way to the other kernels of that family.

mod histogram;
mod runs;
mod segments;
mod sets;

use super::sort::{self, with_keyed};
use super::{scan, softmax};
use crate::backend::{Call, Choice, SortOp, Tally};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn supports(op: &Tally, call: &Call) -> bool {
    let dtype = call.read(0).dtype();
    match op {
        Tally::CumprodBackward { .. } => dtype.is_inexact(),
        Tally::SoftmaxBackward { .. } | Tally::Segments(_) => dtype.is_float(),
        _ => !dtype.is_complex(),
    }
}

pub fn run(op: &Tally, call: &Call) -> Result<()> {
    if !supports(op, call) || !shapes_agree(op, call) {
        let reads = call.reads.iter().filter_map(|source| source.tensor());
        let shapes: Vec<_> = call.writes.iter().copied().chain(reads).map(|operand| operand.sizes()).collect();
        bail!(
            Runtime,
            "expected operands that agree, got shapes {shapes:?}; did a tensor's data change during the call?"
        );
    }
    let (out, input) = (call.writes.first().copied(), call.read(0));
    match *op {
        Tally::Choose { choice, dim } => {
            sort::choose(choice, (call.writes[0], call.writes.get(1).copied()), input, dim)
        }
        Tally::OrderRows => with_keyed!(input.dtype(), T => sets::order_rows::<T>(call.writes[0], input)),
        Tally::Distinct { ref groups, is_counted } => {
            with_keyed!(input.dtype(), T => sets::distinct::<T>(groups, out, input, is_counted))
        }
        Tally::Runs { ref groups, is_counted } => {
            with_keyed!(input.dtype(), T => runs::runs::<T>(groups, out, input, is_counted))
        }
        Tally::Members { invert } => {
            with_keyed!(input.dtype(), T => sets::members::<T>(call.writes[0], input, call.read(1), invert))
        }
        Tally::Histogram(binning) => histogram::histogram(binning, call),
        Tally::Segments(fold) => segments::fold(fold, call.writes[0], input, call.read(1)),
        Tally::Spread => segments::spread(call.writes[0], input, call.read(1)),
        Tally::SoftmaxBackward { is_log, dim } => softmax::backward(is_log, call.writes[0], input, call.read(1), dim),
        Tally::CumprodBackward { dim } => scan::product_backward(call.writes[0], input, call.read(1), dim),
    }
}

fn is_packed(operand: &Snapshot, sizes: &[usize], dtype: DType) -> bool {
    operand.sizes() == sizes && operand.dtype() == dtype && operand.is_contiguous()
}

/// All that the kernels assume of their operands.
fn shapes_agree(op: &Tally, call: &Call) -> bool {
    let (input, writes) = (call.read(0), call.writes);
    match *op {
        Tally::Choose { choice, dim } => {
            let (Some(&len), Some(&wanted)) = (input.sizes().get(dim), writes[0].sizes().get(dim)) else {
                return false;
            };
            let fits = match choice {
                Choice::Sorted(SortOp::Leading { .. }) => wanted <= len,
                Choice::Running { .. } => wanted == len,
                Choice::GivenRanks => len > 0 && dim + 1 == input.ndim() && writes[0].is_contiguous(),
                _ => len > 0 && wanted == 1,
            };
            let mut sizes = input.sizes.clone();
            sizes[dim] = wanted;
            fits && writes[0].dtype() == DType::I64 && writes.iter().all(|out| out.sizes == sizes)
        }
        Tally::OrderRows => {
            input.ndim() == 2
                && is_packed(input, input.sizes(), with_keyed!(input.dtype(), T => <T as crate::Element>::DTYPE))
                && is_packed(writes[0], &input.sizes[..1], DType::I64)
        }
        Tally::Distinct { .. } | Tally::Runs { .. } => {
            input.ndim() == 1 && writes.iter().all(|inverse| is_packed(inverse, input.sizes(), DType::I64))
        }
        Tally::Members { .. } => {
            [input.ndim(), call.read(1).ndim()] == [1; 2] && is_packed(writes[0], input.sizes(), DType::Bool)
        }
        Tally::Histogram(binning) => histogram::shapes_agree(binning, call),
        Tally::Segments(_) | Tally::Spread => {
            let is_fold = matches!(op, Tally::Segments(_));
            let (whole, folded) = if is_fold { (input, writes[0]) } else { (writes[0], input) };
            let (&[batch, _, columns], &[_, count, _]) = (whole.sizes(), folded.sizes()) else { return false };
            is_packed(folded, &[batch, count, columns], if is_fold { folded.dtype() } else { whole.dtype() })
                && is_packed(whole, whole.sizes(), if is_fold { whole.dtype().computed() } else { whole.dtype() })
                && is_packed(call.read(1), &[batch, count], DType::I64)
        }
        Tally::SoftmaxBackward { dim, .. } | Tally::CumprodBackward { dim } => {
            dim < input.ndim() && [call.read(1), writes[0]].iter().all(|other| other.sizes() == input.sizes())
        }
    }
}
