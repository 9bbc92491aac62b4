//! Device memory. A block belongs to the stream that it was allocated on, whose later work may reuse it at once, so
//! neither allocating nor freeing waits for the GPU.
//!
//! Blocks come from the driver's stream-ordered pool, and small ones are also kept in lists by size. Graphs, and GPUs
//! that have no such pool, take plain blocks and keep them all in lists.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use cudarc::driver::sys::{self, CUmemPool_attribute::*, CUmemoryPool};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Address, Error, Event, Gpu, Result, Stream};

/// Blocks are multiples of this, which is also their alignment.
const GRAIN: usize = 256;
/// Up to this size, blocks are powers of two.
const SMALL: usize = 1 << 20;
const LISTED_BYTES: usize = 64 << 20;
/// Every GPU has more than this.
const HUGE: usize = 1 << 31;

/// A quantity that rises and falls.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub current: usize,
    pub peak: usize,
    /// The sums of all its rises, and of all its falls.
    pub allocated: usize,
    pub freed: usize,
}

impl Gauge {
    fn set(&mut self, value: usize) {
        self.allocated += value.saturating_sub(self.current);
        self.freed += self.current.saturating_sub(value);
        (self.current, self.peak) = (value, self.peak.max(value));
    }
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The live blocks, their bytes, and the bytes that were asked for.
    pub blocks: Gauge,
    pub bytes: Gauge,
    pub requested: Gauge,
    /// The bytes that the driver has given us, in use or cached.
    pub reserved: Gauge,
    /// How often the cache was emptied to make room, and how often that did not help.
    pub retries: usize,
    pub refusals: usize,
}

impl Usage {
    fn gauges(&mut self) -> [&mut Gauge; 4] {
        [&mut self.blocks, &mut self.bytes, &mut self.requested, &mut self.reserved]
    }
}

#[derive(Clone, Copy)]
struct Block {
    address: Address,
    capacity: usize,
    stream: &'static Stream,
    is_plain: bool,
}

/// Spare blocks, by their stream and capacity.
#[derive(Default)]
struct Lists {
    blocks: FxHashMap<(usize, usize), Vec<Block>>,
    bytes: usize,
}

impl Lists {
    fn take(&mut self, stream: &Stream, capacity: usize) -> Option<Block> {
        self.blocks.get_mut(&(stream.number(), capacity))?.pop().inspect(|_| self.bytes -= capacity)
    }

    fn put(&mut self, block: Block) {
        self.bytes += block.capacity;
        self.blocks.entry((block.stream.number(), block.capacity)).or_default().push(block);
    }

    fn drain(&mut self) -> impl Iterator<Item = Block> + use<> {
        std::mem::take(self).blocks.into_values().flatten()
    }
}

/// A block that no tensor holds.
pub(crate) struct Freed {
    block: Block,
    pool: Option<Arc<Pool>>,
}

impl Freed {
    pub fn capacity(&self) -> usize {
        self.block.capacity
    }
}

type Users = SmallVec<[&'static Stream; 1]>;

#[derive(Default)]
struct State {
    lists: Lists,
    /// Until other streams have reached these events.
    in_use: Vec<(Vec<Event>, Freed)>,
    /// Until a capture has ended.
    postponed: Vec<(Freed, Users)>,
    /// Of pools that have gone. Giving them back waits for the GPU.
    orphans: Vec<Block>,
    plain_bytes: usize,
    limit: Option<usize>,
    usage: Usage,
}

pub(crate) struct Allocator {
    /// Null if the GPU has none.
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
        if crate::driver::attribute(index, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0 {
            // SAFETY: the pointers are to values of the documented types.
            unsafe {
                driver!(cuMemPoolCreate(&mut pool, &properties))?;
                driver!(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut kept).cast()))?;
            }
        }
        Ok(Allocator { pool, state: Mutex::default() })
    }
}

/// The memory of some graphs. Nothing else gets it while one of them, or a tensor from one, lives.
pub struct Pool {
    pub gpu: u8,
    spare: Mutex<Lists>,
}

impl Pool {
    pub fn new(gpu: &Gpu) -> Arc<Pool> {
        Arc::new(Pool { gpu: gpu.index, spare: Mutex::default() })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let gpu = Gpu::get(self.gpu).expect("it is open");
        gpu.allocator.state.lock().orphans.extend(self.spare.get_mut().drain());
    }
}

/// Uninitialised memory on a GPU. Work that is queued before it is dropped may still use it.
pub struct Allocation {
    block: Block,
    requested: usize,
    pool: Option<Arc<Pool>>,
    /// The streams that have used it, other than its own.
    users: Mutex<Users>,
    bounds: [AtomicI64; 2],
}

impl Allocation {
    #[inline]
    pub fn address(&self) -> Address {
        self.block.address
    }

    /// Keeps it from being reused until `stream` has run what it has by the time that it is dropped.
    pub fn note_use(&self, stream: &'static Stream) {
        let mut users = self.users.lock();
        if stream != self.block.stream && !users.contains(&stream) {
            users.push(stream);
        }
    }

    /// What the caller last noted of the least and the greatest value in it; zeros at first.
    pub fn bounds(&self) -> [i64; 2] {
        self.bounds.each_ref().map(|bound| bound.load(Relaxed))
    }

    #[inline]
    pub fn set_bounds(&self, bounds: [i64; 2]) {
        self.bounds.iter().zip(bounds).for_each(|(bound, value)| bound.store(value, Relaxed));
    }

    pub(crate) fn is_from(&self, pool: &Arc<Pool>) -> bool {
        self.pool.as_ref().is_some_and(|own| Arc::ptr_eq(own, pool))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let gpu = self.block.stream.device();
        gpu.count([1, self.block.capacity, self.requested], usize::saturating_sub);
        gpu.free(Freed { block: self.block, pool: self.pool.take() }, std::mem::take(self.users.get_mut()));
    }
}

impl Gpu {
    fn count(&self, amounts: [usize; 3], change: fn(usize, usize) -> usize) {
        for (gauge, amount) in self.allocator.state.lock().usage.gauges().into_iter().zip(amounts) {
            gauge.set(change(gauge.current, amount));
        }
    }

    /// For the current stream.
    pub fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let (stream, pool) = (self.stream(), self.if_capturing(|capture| capture.pool.clone())?);
        let is_plain = pool.is_some() || self.allocator.pool.is_null();
        // No GPU has this much, and the cap keeps the rounding from overflowing.
        let capacity = match bytes.clamp(GRAIN, 1 << 56) {
            least @ ..=SMALL => least.next_power_of_two(),
            // Eight sizes to each doubling let similar tensors share the blocks of a list.
            least => least.next_multiple_of(if is_plain { 1 << (least.ilog2() - 3) } else { GRAIN }),
        };
        self.release_finished();
        let (listed, is_allowed) = {
            let mut state = self.allocator.state.lock();
            let is_allowed = state.limit.is_none_or(|limit| state.usage.bytes.current + capacity <= limit);
            let take = || match &pool {
                Some(pool) => pool.spare.lock().take(stream, capacity),
                None => state.lists.take(stream, capacity),
            };
            (is_allowed.then(take).flatten(), is_allowed)
        };
        let block = match listed {
            Some(block) => block,
            None => {
                let address = if is_allowed { self.fetch(capacity, stream, is_plain)? } else { None };
                Block { address: address.map_or_else(|| self.refuse(bytes), Ok)?, capacity, stream, is_plain }
            }
        };
        self.count([1, capacity, bytes], usize::saturating_add);
        #[cfg(feature = "emulator")]
        crate::emulator::set_extent(block.address, Some(bytes), stream);
        Ok(Allocation { block, requested: bytes, pool, users: Mutex::default(), bounds: Default::default() })
    }

    /// From the driver, unless there is no room.
    fn fetch(&self, capacity: usize, stream: &Stream, is_plain: bool) -> Result<Option<Address>> {
        let attempt = || {
            let (_current, mut address) = (self.enter()?, 0);
            // SAFETY: the pool and the stream are this context's.
            let outcome = unsafe {
                match is_plain {
                    true => driver!(cuMemAlloc_v2(&mut address, capacity)),
                    false => {
                        driver!(cuMemAllocFromPoolAsync(&mut address, capacity, self.allocator.pool, stream.handle))
                    }
                }
            };
            match outcome {
                Err(error) if error.is_out_of_memory => Ok(None),
                outcome => outcome.map(|()| Some(address)),
            }
        };
        // The pool might take all that it can before it refuses more than the GPU has.
        if capacity >= HUGE && capacity > self.free_and_total()?[1] {
            return Ok(None);
        }
        let mut address = attempt()?;
        if address.is_none() {
            self.allocator.state.lock().usage.retries += 1;
            address = self.empty_cache().and_then(|()| attempt())?;
        }
        if is_plain && address.is_some() {
            self.allocator.state.lock().plain_bytes += capacity;
        }
        Ok(address)
    }

    #[cold]
    fn refuse(&self, bytes: usize) -> Result<Address> {
        let ([free, total], mut state) = (self.free_and_total()?, self.allocator.state.lock());
        state.usage.refusals += 1;
        let (index, allocated) = (self.index, state.usage.bytes.current);
        let limit = state.limit.map(|limit| format!(" of the {limit} allowed")).unwrap_or_default();
        let message = format!(
            "not enough memory on cuda:{index} to allocate {bytes} bytes: {free} of {total} are free, and tensors \
             hold {allocated}{limit}; delete some, or use a smaller batch"
        );
        Err(Error { is_out_of_memory: true, ..Error::new(message) })
    }

    fn free(&self, freed: Freed, users: Users) {
        // A capture can reuse only its own blocks, and only those that no other stream has seen.
        if self.has_capture() && !(users.is_empty() && freed.pool.is_some()) {
            return self.allocator.state.lock().postponed.push((freed, users));
        } else if users.is_empty() {
            return freed.block.stream.release_after_batch(freed);
        }
        // It fails only once the context is lost, and the memory with it.
        if let Ok(events) = freed.block.stream.flush().and_then(|()| users.into_iter().map(Stream::mark).collect()) {
            self.allocator.state.lock().in_use.push((events, freed));
        }
    }

    pub(crate) fn free_postponed(&self) {
        let postponed = std::mem::take(&mut self.allocator.state.lock().postponed);
        postponed.into_iter().for_each(|(freed, users)| self.free(freed, users));
    }

    /// Releases the blocks that other streams have done with.
    fn release_finished(&self) {
        if crate::has_side_streams() && !self.has_capture() {
            let is_done =
                |(events, _): &mut (Vec<Event>, Freed)| events.iter().all(|end| end.is_done().unwrap_or(false));
            let finished: Vec<_> = self.allocator.state.lock().in_use.extract_if(.., is_done).collect();
            finished.into_iter().for_each(|(_, freed)| self.release(freed));
        }
    }

    /// Lets its stream's later work reuse a block.
    pub(crate) fn release(&self, Freed { block, pool }: Freed) {
        #[cfg(feature = "emulator")]
        crate::emulator::set_extent(block.address, None, block.stream);
        if let Some(pool) = pool {
            return pool.spare.lock().put(block);
        }
        let mut state = self.allocator.state.lock();
        if block.is_plain || block.capacity <= SMALL && state.lists.bytes < LISTED_BYTES {
            return state.lists.put(block);
        }
        // It fails only once the context is lost, and the memory with it.
        drop(self.give_back(block));
    }

    fn give_back(&self, block: Block) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the block came from there, and its stream orders this after its last use or has been waited for.
        unsafe {
            match block.is_plain {
                true => driver!(cuMemFree_v2(block.address)),
                false => driver!(cuMemFreeAsync(block.address, block.stream.handle)),
            }
        }
    }

    /// Waits for the GPU, and gives the memory that nothing uses back to the driver. During a capture it cannot.
    pub fn empty_cache(&self) -> Result<()> {
        if self.has_capture() {
            return Ok(());
        }
        self.usage().and_then(|_| self.synchronize())?;
        self.release_finished();
        let spare: Vec<Block> = {
            let state = &mut *self.allocator.state.lock();
            state.lists.drain().chain(state.orphans.drain(..)).collect()
        };
        let (plain, pooled): (Vec<Block>, Vec<Block>) = spare.into_iter().partition(|block| block.is_plain);
        pooled.into_iter().try_for_each(|block| self.give_back(block))?;
        // Another thread may have used one of them since the last wait.
        self.synchronize()?;
        self.allocator.state.lock().plain_bytes -= plain.iter().map(|block| block.capacity).sum::<usize>();
        plain.into_iter().try_for_each(|block| self.give_back(block))?;
        let (_current, pool) = (self.enter()?, self.allocator.pool);
        // SAFETY: the pool is this context's.
        if pool.is_null() { Ok(()) } else { unsafe { driver!(cuMemPoolTrimTo(pool, 0)) } }
    }

    /// What is reserved falls only in `empty_cache`, so looking here and there is enough to know its peak.
    pub fn usage(&self) -> Result<Usage> {
        let (_current, pool, mut bytes) = (self.enter()?, self.allocator.pool, 0u64);
        if !pool.is_null() {
            // SAFETY: this attribute has 64 bits.
            unsafe {
                driver!(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, (&raw mut bytes).cast()))
            }?;
        }
        let state = &mut *self.allocator.state.lock();
        state.usage.reserved.set(bytes as usize + state.plain_bytes);
        Ok(state.usage)
    }

    pub fn reset_peaks(&self) -> Result<()> {
        self.usage()?;
        self.allocator.state.lock().usage.gauges().into_iter().for_each(|gauge| gauge.peak = gauge.current);
        Ok(())
    }

    pub fn reset_totals(&self) {
        let usage = &mut self.allocator.state.lock().usage;
        usage.gauges().into_iter().for_each(|gauge| (gauge.allocated, gauge.freed) = (0, 0));
        (usage.retries, usage.refusals) = (0, 0);
    }

    /// Refuses blocks that would take the live ones past so many bytes.
    pub fn set_limit(&self, bytes: Option<usize>) {
        self.allocator.state.lock().limit = bytes;
    }

    /// The bytes of the whole device, as the driver counts them.
    pub fn free_and_total(&self) -> Result<[usize; 2]> {
        let (_current, mut free, mut total) = (self.enter()?, 0, 0);
        // SAFETY: a context is current.
        unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok([free, total])
    }
}
