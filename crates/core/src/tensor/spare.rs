//! Reusing whole small tensors. A new one takes four allocations, which cost more than most operations on it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Data, Inner, Meta, Tensor};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::storage::Device;
use crate::strided::Snapshot;

const MOST_SPARE: usize = 8;
const SMALL_BYTES: usize = 16 << 10;

// Nothing else can reach these tensors, their storages or their buffers.
thread_local!(static SPARE: RefCell<Vec<Tensor>> = const { RefCell::new(Vec::new()) });

impl Tensor {
    /// Drops this handle. If it was the last trace of a small, plain tensor, this thread keeps that for reuse.
    #[inline]
    pub fn recycle(mut self) {
        if self.0.may_be_view.load(Relaxed) {
            return;
        }
        let Some(Inner { meta, legacy_flags, .. }) = Arc::get_mut(&mut self.0) else { return };
        let Meta { data, edge: None, frozen: false, view: None, grad: None, names: None, links: None } = meta.get_mut()
        else {
            return;
        };
        let Data { storage, conj: false, private_version: None, repr: None, .. } = data else { return };
        if *legacy_flags.get_mut() == 1 && storage.reset_if_sole(SMALL_BYTES) {
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MOST_SPARE {
                    spare.push(self);
                }
            });
        }
    }

    /// Frees the tensors that this thread keeps for reuse.
    pub fn drop_spares() {
        let _ = SPARE.try_with(RefCell::take);
    }

    /// An uninitialised, contiguous tensor in host memory, and its first element.
    #[inline]
    pub(crate) fn fresh(sizes: &[usize], dtype: DType) -> Result<(Tensor, *mut u8)> {
        let bytes = sizes.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
        let is_small = (1..=SMALL_BYTES).contains(&bytes) && sizes.len() <= crate::MAX_DIMS;
        let spare = if is_small { SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten() } else { None };
        let Some(tensor) = spare else { return Tensor::allocated(sizes, dtype) };
        // SAFETY: nothing else can reach a spare tensor, its storage or its buffer.
        let ptr = unsafe {
            let data = &mut (*tensor.0.meta.data_ptr()).data;
            data.geometry.set_contiguous(sizes);
            data.dtype = dtype;
            data.storage.reuse(bytes)?
        };
        Ok((tensor, ptr))
    }

    #[inline(never)]
    fn allocated(sizes: &[usize], dtype: DType) -> Result<(Tensor, *mut u8)> {
        let memory = Snapshot::allocate(Geometry::contiguous(sizes)?, dtype, Device::Cpu)?;
        let ptr = crate::backend::small::start_of(memory.buffer());
        Ok((Tensor::from_snapshot(memory), ptr))
    }
}
