//! Host memory that a GPU can read and write while the host goes on. Locking pages is slow, so freed blocks are kept.

use std::ptr::{NonNull, null_mut};

use cudarc::driver::sys;
use parking_lot::Mutex;

use crate::{Error, Gpu, Result};

const CACHE_BYTES: usize = 1 << 30;

/// The address and capacity of each freed block.
static CACHE: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

/// Uninitialised memory. A transfer that is under way keeps its block alive.
pub struct PageLocked {
    gpu: &'static Gpu,
    address: usize,
    capacity: usize,
}

impl PageLocked {
    /// Every GPU can use the memory, whichever allocates it.
    pub fn new(gpu: &'static Gpu, bytes: usize) -> Result<PageLocked> {
        // Four size classes per doubling let similar sizes share blocks.
        let least = bytes.clamp(4096, 1 << 56);
        let capacity = least.next_multiple_of(1 << (least.ilog2() - 2));
        // This fails in a forked child, where the cached blocks are no longer mapped.
        let _current = gpu.enter()?;
        Gpu::opened().for_each(Gpu::release_finished_transfers);
        let mut cache = CACHE.lock();
        if let Some(position) = cache.iter().rposition(|block| block.1 == capacity) {
            return Ok(PageLocked { gpu, address: cache.swap_remove(position).0, capacity });
        }
        drop(cache);
        let attempt = || {
            let mut ptr = null_mut();
            // SAFETY: a context is current.
            unsafe { driver!(cuMemHostAlloc(&mut ptr, capacity, sys::CU_MEMHOSTALLOC_PORTABLE)) }.map(|()| ptr)
        };
        let after_emptying_cache = |_| {
            let cached = std::mem::take(&mut *CACHE.lock());
            cached.into_iter().for_each(|(address, _)| free(address));
            attempt()
        };
        match attempt().or_else(after_emptying_cache) {
            Ok(ptr) => Ok(PageLocked { gpu, address: ptr as usize, capacity }),
            Err(error) if error.is_out_of_memory => {
                Err(Error { message: format!("not enough memory to pin {bytes} bytes"), ..error })
            }
            Err(error) => Err(error),
        }
    }

    pub fn ptr(&self) -> NonNull<u8> {
        NonNull::new(self.address as *mut u8).expect("the driver allocated it")
    }
}

/// A context must be current.
fn free(address: usize) {
    // SAFETY: the block came from `cuMemHostAlloc`, and nothing uses it.
    drop(unsafe { driver!(cuMemFreeHost(address as _)) });
}

impl Drop for PageLocked {
    fn drop(&mut self) {
        let mut cache = CACHE.lock();
        if cache.iter().map(|block| block.1).sum::<usize>() + self.capacity <= CACHE_BYTES {
            cache.push((self.address, self.capacity));
        } else if let Ok(_current) = self.gpu.enter() {
            drop(cache);
            free(self.address);
        }
    }
}
