//! Counts the floating-point operations that each thread submits, as they would be written on paper.

use std::cell::Cell;

use super::{Call, Grouped, Layer, Primitive};
use crate::strided::Snapshot;

thread_local!(static COUNTS: Cell<[u128; 3]> = const { Cell::new([0; 3]) });

/// This thread's counts so far, for products, convolutions and attention.
pub fn flops() -> [u128; 3] {
    COUNTS.get()
}

#[inline]
pub(super) fn count(call: &Call) {
    let size = |operand: &Snapshot| operand.numel() as u128;
    let from_end = |operand: &Snapshot, place: usize| operand.sizes[operand.sizes.len() - place] as u128;
    let (kind, products) = match call.op {
        Primitive::Gemm { .. } => (0, size(call.writes[0]) * from_end(call.read(0), 1)),
        Primitive::Grouped(Grouped::Product, packing) => (0, size(call.writes[0]) * packing.cols as u128),
        Primitive::Convolve { unknown, .. } => {
            let [_, weight, output] = call.by_role(unknown);
            (1, size(output) * size(weight) / weight.sizes[0] as u128)
        }
        Primitive::Attention(_) => (2, (size(call.read(0)) + size(call.writes[0])) * from_end(call.read(1), 2)),
        // The scores are computed again, and each of the two products has two gradients.
        Primitive::AttentionBackward(_) => {
            (2, (3 * size(call.read(3)) + 2 * size(call.read(0))) * from_end(call.read(4), 2))
        }
        Primitive::Layer(Layer::Recur(layer) | Layer::RecurBackward(layer)) => {
            (0, layer.start_of(layer.steps) as u128 * size(call.read(0)))
        }
        _ => return,
    };
    let mut counts = COUNTS.get();
    counts[kind] = counts[kind].saturating_add(products.saturating_mul(2));
    COUNTS.set(counts);
}
