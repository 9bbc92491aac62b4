//! The packed forms of weights that `compile` keeps from call to call.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::backend::queue;
pub(crate) use crate::storage::tracking::Packed;
use crate::strided::Snapshot;

/// The kernels that pack, whose forms differ.
#[derive(Clone, Copy)]
pub enum Packer {
    Product,
    Convolution,
    Winograd,
}

/// `weight` as `fill` packs it into `bytes` bytes, if that is kept. `plan` has whatever else decides the form.
pub fn kept(
    weight: &Snapshot,
    packer: Packer,
    plan: &[usize],
    bytes: usize,
    fill: &dyn Fn(*mut u8) -> bool,
) -> Option<Arc<Packed>> {
    if !queue::keeps_weights() {
        return None;
    }
    let head = [packer as usize, weight.dtype() as usize, weight.offset(), weight.ndim(), bytes];
    let words = head.iter().chain(weight.sizes()).chain(plan).map(|&word| word as isize);
    let key: SmallVec<[isize; 32]> = words.chain(weight.strides().iter().copied()).collect();
    weight.buffer().packed(&key, bytes, fill)
}
