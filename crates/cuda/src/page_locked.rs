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
        gpu.release_finished_transfers();
        let mut cache = CACHE.lock();
        if let Some(position) = cache.iter().rposition(|block| block.1 == capacity) {
            return Ok(PageLocked { gpu, address: cache.swap_remove(position).0, capacity });
        }
        drop(cache);
        let (_current, mut ptr) = (gpu.enter()?, null_mut());
        // SAFETY: a context is current.
        match unsafe { driver!(cuMemHostAlloc(&mut ptr, capacity, sys::CU_MEMHOSTALLOC_PORTABLE)) } {
            Ok(()) => Ok(PageLocked { gpu, address: ptr as usize, capacity }),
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

impl Drop for PageLocked {
    fn drop(&mut self) {
        let mut cache = CACHE.lock();
        if cache.iter().map(|block| block.1).sum::<usize>() + self.capacity <= CACHE_BYTES {
            cache.push((self.address, self.capacity));
        } else if let Ok(_current) = self.gpu.enter() {
            // SAFETY: the block came from `cuMemHostAlloc`, and nothing uses it.
            unsafe { sys::cuMemFreeHost(self.address as _) };
        }
    }
}
