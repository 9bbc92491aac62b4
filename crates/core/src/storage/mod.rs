//! The memory that views share.

pub mod audit;
pub(crate) mod batch;
mod block;
mod buffer;
pub(crate) mod cache;
mod deferred;
mod device;
mod lent;
mod mapping;
mod shortage;
mod teardown;
pub(crate) mod tracking;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

pub(crate) use block::Block;
pub(crate) use buffer::Buffer;
pub use buffer::ExportGuard;
pub use cache::release_all as release_caches;
pub use deferred::Deferred;
use deferred::Origin;
pub use device::Device;
pub use mapping::Mapping;
use parking_lot::Mutex;
pub use rtensor_cuda as cuda;
pub(crate) use shortage::can_start_thread;
pub use shortage::{Allocator, check_reserve, check_room};
pub use teardown::drop_link;
pub(crate) use tracking::Access;
pub use tracking::packed_bytes;

use crate::error::Result;

/// Untyped, shared, resizable memory. Clones refer to the same storage, and all follow when it is reallocated.
#[derive(Clone)]
pub struct Storage(Arc<Shared>);

#[derive(Clone)]
pub(crate) struct WeakStorage(Weak<Shared>);

impl WeakStorage {
    pub fn upgrade(&self) -> Option<Storage> {
        self.0.upgrade().map(Storage)
    }

    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn is(&self, storage: &Storage) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&storage.0)
    }
}

static EPOCH: AtomicU64 = AtomicU64::new(0);

/// A number greater than the [`Storage::epoch`] of every storage so far, and no greater than that of any to come.
pub(crate) fn next_epoch() -> u64 {
    EPOCH.fetch_add(1, Relaxed) + 1
}

struct Shared {
    buffer: Mutex<Arc<Buffer>>,
    version: AtomicU64,
    unversioned_writes: AtomicU64,
    epoch: AtomicU64,
    /// The latest write that has a name, and the version that it left.
    writer: Mutex<(&'static str, u64)>,
    device: Device,
    origin: Option<Box<Origin>>,
}

impl Drop for Shared {
    #[inline]
    fn drop(&mut self) {
        if let Some(origin) = &self.origin {
            origin.release(self);
        }
    }
}

fn check_slice(range: &Range<usize>, len: usize) -> Result<()> {
    ensure!(range.start <= range.end && range.end <= len, Index, "expected a part of {len} bytes, got {range:?}");
    Ok(())
}

impl Storage {
    /// Uninitialised memory.
    pub fn new(bytes: usize, device: Device) -> Result<Storage> {
        Buffer::new(bytes, device).map(Storage::holding)
    }

    /// Memory that belongs to `owner`. It cannot be resized.
    ///
    /// # Safety
    /// `bytes` bytes at `ptr` must stay readable on `device`, and writable if so declared, until `owner` is dropped.
    pub unsafe fn foreign(
        ptr: *mut u8,
        bytes: usize,
        device: Device,
        writable: bool,
        owner: Box<dyn Send + Sync>,
    ) -> Result<Storage> {
        let device = device.resolved();
        if device != Device::Cpu {
            device.gpu()?;
        }
        // SAFETY: the caller's promise.
        Ok(Storage::holding(unsafe { Buffer::foreign(ptr, bytes, device, writable, owner) }))
    }

    #[inline]
    pub(crate) fn holding(buffer: Arc<Buffer>) -> Storage {
        Storage::holding_from(buffer, None)
    }

    #[inline]
    fn holding_from(buffer: Arc<Buffer>, origin: Option<Box<Origin>>) -> Storage {
        let (device, writer) = (buffer.device(), Mutex::new(("", 0)));
        let (version, unversioned_writes, epoch) = (0.into(), 0.into(), EPOCH.load(Relaxed).into());
        let buffer = Mutex::new(buffer);
        Storage(Arc::new(Shared { device, buffer, version, unversioned_writes, epoch, writer, origin }))
    }

    /// A storage that shares some of these bytes. Neither can be resized while it lives.
    pub fn slice(&self, range: Range<usize>) -> Result<Storage> {
        let buffer = self.buffer();
        buffer.check_unbatched()?;
        check_slice(&range, buffer.len())?;
        if range.is_empty() || self.device() == Device::Meta {
            return Storage::new(range.len(), self.device());
        }
        self.note_unversioned_write();
        Ok(Storage::holding(buffer.window(range, Box::new(ExportGuard::new(buffer.clone())?))))
    }

    pub fn is_resizable(&self) -> bool {
        self.with_buffer(Buffer::check_replaceable).is_ok()
    }

    #[inline]
    pub(crate) fn buffer(&self) -> Arc<Buffer> {
        self.0.buffer.lock().clone()
    }

    /// Saves counting a reference. `read` runs under a lock, so it must be brief.
    #[inline]
    pub(crate) fn with_buffer<R>(&self, read: impl FnOnce(&Buffer) -> R) -> R {
        read(&self.0.buffer.lock())
    }

    /// The same memory, refusing writes.
    pub(crate) fn read_only(&self) -> Result<Storage> {
        let buffer = self.buffer();
        buffer.batch().map_or_else(|| buffer.expose(), |batch| batch.memory.expose())?;
        Ok(Storage::holding(buffer.read_only()))
    }

    /// Whether [`Storage::read_only`] made this from memory of the engine's own.
    pub fn is_read_only_copy(&self) -> bool {
        self.with_buffer(Buffer::is_read_only_copy)
    }

    pub(crate) fn downgrade(&self) -> WeakStorage {
        WeakStorage(Arc::downgrade(&self.0))
    }

    /// Counts writes, so that autograd can tell when a saved value has changed.
    pub(crate) fn version(&self) -> &AtomicU64 {
        &self.0.version
    }

    /// Counts what may have changed the contents behind the version's back: a write through `data`, or an export.
    pub(crate) fn note_unversioned_write(&self) {
        self.0.unversioned_writes.fetch_add(1, Relaxed);
    }

    /// Equal stamps mean equal contents. There is none while another library can write to the memory.
    pub(crate) fn stamp(&self) -> Option<[u64; 2]> {
        self.with_buffer(Buffer::is_private)
            .then(|| [self.0.version.load(Relaxed), self.0.unversioned_writes.load(Relaxed)])
    }

    /// Tells when it was made; see [`next_epoch`].
    pub(crate) fn epoch(&self) -> u64 {
        self.0.epoch.load(Relaxed)
    }

    pub(crate) fn writer(&self) -> &Mutex<(&'static str, u64)> {
        &self.0.writer
    }

    pub fn nbytes(&self) -> usize {
        self.0.buffer.lock().len()
    }

    /// For reaching the bytes at any later time. It is null on `meta`, and for a batch.
    pub fn data_ptr(&self) -> Result<*mut u8> {
        audit::note_access();
        self.buffer().expose().map(|()| self.address() as _)
    }

    /// Keeps its memory from reuse until `stream` has run what it has by the time that the memory is freed.
    pub fn record_stream(&self, stream: &'static rtensor_cuda::Stream) -> Result<()> {
        let buffer = self.buffer();
        buffer.settle(Access::Read).and_then(|()| buffer.place()).map(|()| buffer.record_stream(stream))
    }

    /// `data_ptr` for comparing, or for use while the memory is exported.
    pub fn address(&self) -> usize {
        let buffer = self.0.buffer.lock();
        if self.device() == Device::Meta || buffer.is_batched() { 0 } else { buffer.address() }
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Whether this is host memory that GPUs can use directly.
    pub fn is_page_locked(&self) -> bool {
        self.0.buffer.lock().is_page_locked()
    }

    /// The same for every handle to this storage, and for no other that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// Takes a buffer of `bytes` bytes, once `fill` has been given it and the old one.
    pub(crate) fn reallocate(&self, bytes: usize, fill: impl FnOnce([&Arc<Buffer>; 2]) -> Result<()>) -> Result<()> {
        let old = self.buffer();
        if bytes != old.len() {
            old.check_replaceable()?;
            let new = if old.is_page_locked() { Buffer::page_locked(bytes) } else { Buffer::new(bytes, old.device()) }?;
            fill([&new, &old])?;
            *self.0.buffer.lock() = new;
        }
        Ok(())
    }

    /// Whether nothing else, inside the engine or outside, can reach this memory.
    pub(crate) fn is_exclusive(&self) -> bool {
        let buffer = self.0.buffer.lock();
        let has_own_samples = buffer.batch().is_none_or(|batch| Arc::strong_count(&batch.memory) == 1);
        self.is_sole_handle() && Arc::strong_count(&buffer) == 1 && buffer.is_owned() && has_own_samples
    }

    pub(crate) fn is_sole_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Whether nothing else can reach this storage or its buffer, which is a block of at most `bytes` of the host's
    /// memory. If so, it forgets its writes.
    #[inline]
    pub(crate) fn reset_if_sole(&mut self, bytes: usize) -> bool {
        let Some(Shared { buffer, version, writer, .. }) = Arc::get_mut(&mut self.0) else { return false };
        let is_sole = Arc::get_mut(buffer.get_mut()).is_some_and(|buffer| buffer.is_block_within(bytes));
        if is_sole {
            (*version.get_mut(), writer.get_mut().1) = (0, 0);
        }
        is_sole
    }

    /// Makes this `bytes` uninitialised bytes.
    ///
    /// # Safety
    /// `reset_if_sole` held, and the storage has not been shared since.
    #[inline]
    pub(crate) unsafe fn reuse(&mut self, bytes: usize) -> Result<*mut u8> {
        self.0.epoch.store(EPOCH.load(Relaxed), Relaxed);
        // SAFETY: the caller's promise makes this the only access to both.
        unsafe { (*Arc::as_ptr(&*self.0.buffer.data_ptr()).cast_mut()).reuse(bytes) }
    }
}
