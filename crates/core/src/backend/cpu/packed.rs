//! The packed forms of weights that `compile` keeps from call to call.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::backend::queue;
use crate::error::Result;
pub(crate) use crate::storage::tracking::Packed;
use crate::storage::{Buffer, Device};
use crate::strided::Snapshot;

/// The kernels that pack, whose forms differ.
#[derive(Clone, Copy)]
pub enum Packer {
    Product,
    Convolution,
    Depthwise,
    Winograd,
    WinogradPanels,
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
    let key: SmallVec<[isize; 48]> = words.chain(weight.strides().iter().copied()).collect();
    weight.buffer().packed(&key, bytes, fill)
}

/// A packed weight, for good or for one call.
pub enum Form {
    Kept(Arc<Packed>),
    New(Arc<Buffer>),
}

impl Form {
    pub fn ptr(&self) -> *mut u8 {
        match self {
            Form::Kept(packed) => packed.ptr(),
            Form::New(buffer) => buffer.ptr(),
        }
    }
}

/// The [`kept`] form, or else a new one if that `is_wanted` and `fill` can make it.
pub fn kept_or_new(
    weight: &Snapshot,
    packer: Packer,
    plan: &[usize],
    bytes: usize,
    is_wanted: bool,
    fill: &dyn Fn(*mut u8) -> bool,
) -> Result<Option<Form>> {
    match kept(weight, packer, plan, bytes, fill) {
        None if is_wanted => Buffer::new(bytes, Device::Cpu).map(|new| fill(new.ptr()).then(|| Form::New(new))),
        kept => Ok(kept.map(Form::Kept)),
    }
}
