//! Device memory. It comes from a stream-ordered pool that keeps what is freed, so neither allocating nor freeing waits
//! for the GPU. Small blocks are also kept in lists by size, which saves two calls to the driver for each small tensor.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUmemPool_attribute::*, CUmemoryPool};
use parking_lot::Mutex;

use crate::gpu::STREAM;
use crate::{Address, Error, Gpu, Result};

/// Blocks are multiples of this, which is also their alignment.
const GRAIN: usize = 256;
/// The lists hold blocks of `GRAIN << class` bytes, up to a mebibyte.
const CLASSES: usize = 13;
const LISTED_BYTES: usize = 64 << 20;
/// Every GPU has more than this.
const HUGE: usize = 1 << 31;

/// Bytes of a GPU's memory.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// In live blocks.
    pub allocated: usize,
    /// The most that `allocated` has been.
    pub peak: usize,
}

#[derive(Default)]
struct State {
    lists: [Vec<Address>; CLASSES],
    listed: usize,
    usage: Usage,
}

pub(crate) struct Allocator {
    pool: CUmemoryPool,
    state: Mutex<State>,
}

impl Allocator {
    pub fn new(index: u8) -> Result<Allocator> {
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: index.into(),
            },
            win32SecurityAttributes: null_mut(),
            maxSize: 0,
            usage: 0,
            reserved: [0; _],
        };
        // By default a pool gives its memory back at every synchronisation.
        let (mut pool, mut kept) = (null_mut(), u64::MAX);
        // SAFETY: the pointers are to values of the documented types.
        unsafe {
            driver!(cuMemPoolCreate(&mut pool, &properties))?;
            driver!(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut kept).cast()))?;
        }
        Ok(Allocator { pool, state: Mutex::default() })
    }
}

/// Uninitialised memory on a GPU. Work that is queued before it is dropped may still use it.
pub struct Allocation {
    gpu: &'static Gpu,
    address: Address,
    capacity: usize,
}

fn class_of(capacity: usize) -> Option<usize> {
    Some((capacity / GRAIN).next_power_of_two().ilog2() as usize).filter(|&class| class < CLASSES)
}

impl Allocation {
    #[inline]
    pub fn address(&self) -> Address {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        #[cfg(feature = "emulator")]
        crate::emulator::set_extent(self.address, None);
        let mut state = self.gpu.allocator.state.lock();
        state.usage.allocated -= self.capacity;
        match class_of(self.capacity).filter(|_| state.listed < LISTED_BYTES) {
            Some(class) => {
                state.lists[class].push(self.address);
                state.listed += self.capacity;
            }
            // It fails only once the context is lost, and the memory with it.
            None => drop(self.gpu.free(self.address)),
        }
    }
}

impl Gpu {
    pub fn allocate(&'static self, bytes: usize) -> Result<Allocation> {
        // No GPU has this much, and the cap keeps the rounding from overflowing.
        let rounded = bytes.clamp(1, 1 << 56).next_multiple_of(GRAIN);
        let class = class_of(rounded);
        let capacity = class.map_or(rounded, |class| GRAIN << class);
        let mut state = self.allocator.state.lock();
        let address = match class.and_then(|class| state.lists[class].pop()) {
            Some(address) => {
                state.listed -= capacity;
                address
            }
            None => parking_lot::MutexGuard::unlocked(&mut state, || self.allocate_from_pool(capacity, bytes))?,
        };
        state.usage.allocated += capacity;
        state.usage.peak = state.usage.peak.max(state.usage.allocated);
        #[cfg(feature = "emulator")]
        crate::emulator::set_extent(address, Some(bytes));
        Ok(Allocation { gpu: self, address, capacity })
    }

    fn allocate_from_pool(&self, capacity: usize, requested: usize) -> Result<Address> {
        let attempt = || {
            let (_current, mut address) = (self.enter()?, 0);
            // SAFETY: the pool is this context's.
            unsafe { driver!(cuMemAllocFromPoolAsync(&mut address, capacity, self.allocator.pool, STREAM)) }?;
            Ok::<_, Error>(address)
        };
        // The pool might take all that it can before it refuses more than the GPU has.
        if capacity < HUGE || capacity <= self.free_and_total()?[1] {
            match attempt() {
                Err(error) if error.is_out_of_memory => self.empty_cache()?,
                result => return result,
            }
            match attempt() {
                Err(error) if error.is_out_of_memory => {}
                result => return result,
            }
        }
        let ([free, total], allocated, index) = (self.free_and_total()?, self.usage().allocated, self.index);
        let message = format!(
            "not enough memory on cuda:{index} to allocate {requested} bytes: {free} of {total} are free, and tensors \
             hold {allocated}; delete some, or use a smaller batch"
        );
        Err(Error { message, is_out_of_memory: true })
    }

    fn free(&self, address: Address) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the block came from the pool, and the stream orders this after its last use.
        unsafe { driver!(cuMemFreeAsync(address, STREAM)) }
    }

    /// Waits for the GPU, and gives the memory that nothing uses back to the driver.
    pub fn empty_cache(&self) -> Result<()> {
        let lists = {
            let mut state = self.allocator.state.lock();
            state.listed = 0;
            std::mem::take(&mut state.lists)
        };
        lists.into_iter().flatten().try_for_each(|address| self.free(address))?;
        self.synchronize()?;
        let _current = self.enter()?;
        // SAFETY: the pool is this context's.
        unsafe { driver!(cuMemPoolTrimTo(self.allocator.pool, 0)) }
    }

    pub fn usage(&self) -> Usage {
        self.allocator.state.lock().usage
    }

    pub fn reset_peak(&self) {
        let usage = &mut self.allocator.state.lock().usage;
        usage.peak = usage.allocated;
    }

    /// The bytes that the pool holds, in use or cached.
    pub fn reserved(&self) -> Result<usize> {
        let (_current, mut bytes) = (self.enter()?, 0u64);
        let (pool, room) = (self.allocator.pool, (&raw mut bytes).cast());
        // SAFETY: this attribute has 64 bits.
        unsafe { driver!(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, room)) }?;
        Ok(bytes as usize)
    }

    /// The bytes of the whole device, as the driver counts them.
    pub fn free_and_total(&self) -> Result<[usize; 2]> {
        let (_current, mut free, mut total) = (self.enter()?, 0, 0);
        // SAFETY: a context is current.
        unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok([free, total])
    }
}
