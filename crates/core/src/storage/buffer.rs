use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rtensor_cuda::{Allocation, Gpu, PageLocked, Stream};

use super::batch::Batch;
use super::block::Block;
use super::mapping::Part;
use super::tracking::{Tracking, may_come_late};
use super::{Device, drop_link, lent};
use crate::error::Result;
use crate::profile;

/// A run of bytes that never moves or changes size. Kernels and exports keep it alive while they use it.
pub struct Buffer {
    /// Only the host's own memory may be followed. A late buffer's tells only its alignment.
    ptr: NonNull<u8>,
    len: usize,
    device: Device,
    writable: bool,
    exports: AtomicU32,
    /// The profiler's recording that saw it allocated, or 0.
    recording: u32,
    owner: Owner,
    /// Spares plain buffers the lock.
    is_batched: AtomicBool,
    /// If there is one, its samples count and these bytes do not.
    batch: Mutex<Option<Arc<Batch>>>,
    pub(super) tracking: Tracking,
}

enum Owner {
    Host(Block),
    /// There is no memory.
    Meta,
    PageLocked {
        _block: PageLocked,
    },
    Gpu(Box<Allocation>),
    Foreign {
        keeper: Box<dyn Send + Sync>,
        was_lent: AtomicBool,
    },
    Shared(Box<Part>),
    /// Another buffer, which holds these bytes.
    Alias(Arc<Buffer>),
    /// Made under `compile`. It gets memory when that is first needed, which for a fused result is never.
    Late(OnceLock<Arc<Buffer>>),
    /// There are only the samples of its batch.
    Samples,
}

// SAFETY: the bytes are reached only through raw pointers, and the owner may be dropped on any thread.
unsafe impl Send for Buffer {}
// SAFETY: as above. Racing on the same elements is the caller's error, as docs/architecture.md explains.
unsafe impl Sync for Buffer {}

impl Buffer {
    #[inline(always)]
    fn at(ptr: NonNull<u8>, len: usize, device: Device, writable: bool, owner: Owner) -> Buffer {
        let (exports, is_batched, batch) = (0.into(), false.into(), None.into());
        Buffer {
            ptr,
            len,
            device,
            writable,
            exports,
            recording: 0,
            owner,
            is_batched,
            batch,
            tracking: Tracking::default(),
        }
    }

    #[inline]
    fn owned(ptr: NonNull<u8>, len: usize, device: Device, owner: Owner) -> Arc<Buffer> {
        let mut buffer = Buffer::at(ptr, len, device, true, owner);
        if device != Device::Meta {
            buffer.recording = profile::note_allocation(len, device != Device::Cpu);
        }
        Arc::new(buffer)
    }

    /// # Safety
    /// `len` bytes at `ptr` must lie in the mapping of `part`.
    pub(super) unsafe fn shared(ptr: NonNull<u8>, len: usize, part: Part) -> Buffer {
        Buffer::at(ptr, len, Device::Cpu, true, Owner::Shared(Box::new(part)))
    }

    pub(super) fn writable_if(mut self, writable: bool) -> Buffer {
        self.writable &= writable;
        self
    }

    pub(super) fn part(&self) -> Option<&Part> {
        if let Owner::Shared(part) = &self.owner { Some(part) } else { None }
    }

    /// Uninitialised memory.
    #[inline]
    pub(crate) fn new(len: usize, device: Device) -> Result<Arc<Buffer>> {
        if may_come_late(len, device) { Buffer::late(len, device.resolved()) } else { Buffer::at_once(len, device) }
    }

    #[inline(never)]
    fn late(len: usize, device: Device) -> Result<Arc<Buffer>> {
        if device != Device::Cpu {
            device.gpu()?;
        }
        let owner = Owner::Late(OnceLock::new());
        Ok(Arc::new(Buffer::at(NonNull::<u128>::dangling().cast(), len, device, true, owner)))
    }

    /// Gives a late buffer its memory.
    pub(crate) fn place(&self) -> Result<()> {
        if !self.is_placed() {
            self.take_over(&Buffer::at_once(self.len, self.device)?);
        }
        Ok(())
    }

    /// Gives a late buffer the memory of one of its size that nothing will use again, unless it has its own.
    pub(crate) fn take_over(&self, former: &Arc<Buffer>) {
        if let Owner::Late(memory) = &self.owner {
            memory.get_or_init(|| former.memory().clone());
        }
    }

    #[inline]
    pub(crate) fn is_placed(&self) -> bool {
        !matches!(&self.owner, Owner::Late(memory) if memory.get().is_none())
    }

    /// The buffer that owns a placed one's bytes.
    pub(crate) fn memory(self: &Arc<Buffer>) -> &Arc<Buffer> {
        if let Owner::Late(memory) = &self.owner { memory.get().unwrap_or(self) } else { self }
    }

    #[inline(always)]
    fn start(&self) -> NonNull<u8> {
        if let Owner::Late(memory) = &self.owner { self.start_of_late(memory) } else { self.ptr }
    }

    /// Addresses come with no error, so a refusal unwinds, as that of working space does.
    #[inline(never)]
    fn start_of_late(&self, memory: &OnceLock<Arc<Buffer>>) -> NonNull<u8> {
        self.place().unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)));
        memory.get().expect("it has just been placed").ptr
    }

    #[inline]
    fn at_once(len: usize, device: Device) -> Result<Arc<Buffer>> {
        if device != Device::Cpu {
            return Buffer::off_host(len, device.resolved());
        }
        let block = Block::new(len)?;
        Ok(Buffer::owned(block.ptr(), len, device, Owner::Host(block)))
    }

    #[inline(never)]
    fn off_host(len: usize, device: Device) -> Result<Arc<Buffer>> {
        if device == Device::Meta {
            return Ok(Buffer::owned(NonNull::<u128>::dangling().cast(), len, device, Owner::Meta));
        }
        let block = device.gpu()?.allocate(len)?;
        let ptr = NonNull::new(block.address() as *mut u8).expect("the driver allocated it");
        Ok(Buffer::owned(ptr, len, device, Owner::Gpu(Box::new(block))))
    }

    /// Uninitialised host memory that GPUs can use directly. With no GPU it is ordinary memory.
    pub(crate) fn page_locked(len: usize) -> Result<Arc<Buffer>> {
        if !rtensor_cuda::is_any_open() && !rtensor_cuda::is_available() {
            return Buffer::new(len, Device::Cpu);
        }
        let block = PageLocked::new(Device::Cuda(None).gpu()?, len)?;
        Ok(Buffer::owned(block.ptr(), len, Device::Cpu, Owner::PageLocked { _block: block }))
    }

    /// # Safety
    /// `len` bytes at `ptr` must stay readable on `device`, and writable if so declared, until `keeper` is dropped.
    pub(super) unsafe fn foreign(
        ptr: *mut u8,
        len: usize,
        device: Device,
        writable: bool,
        keeper: Box<dyn Send + Sync>,
    ) -> Arc<Buffer> {
        let ptr = NonNull::new(ptr).unwrap_or(NonNull::<u128>::dangling().cast());
        let first = lent::find(ptr.as_ptr() as usize, len).filter(|first| first.device == device);
        let owner = first.map_or(Owner::Foreign { keeper, was_lent: false.into() }, Owner::Alias);
        Arc::new(Buffer::at(ptr, len, device, writable, owner))
    }

    pub(super) fn read_only(self: Arc<Buffer>) -> Arc<Buffer> {
        let alias = Buffer::at(self.start(), self.len, self.device, false, Owner::Alias(self.clone()));
        self.batch().into_iter().for_each(|batch| alias.set_batch(batch));
        Arc::new(alias)
    }

    /// A buffer of `len` bytes for each sample of `batch`, which lies in this one's memory.
    pub(crate) fn standing_for(&self, batch: Batch, len: usize) -> Arc<Buffer> {
        let buffer = Buffer::at(batch.memory.start(), len, self.device, self.writable, Owner::Samples);
        buffer.set_batch(Arc::new(batch));
        Arc::new(buffer)
    }

    #[inline(always)]
    pub(crate) fn is_batched(&self) -> bool {
        self.is_batched.load(Relaxed)
    }

    #[inline]
    pub(crate) fn batch(&self) -> Option<Arc<Batch>> {
        if self.is_batched() { self.batch.lock().clone() } else { None }
    }

    /// Every tensor that shows this buffer becomes batched at once.
    pub(crate) fn set_batch(&self, batch: Arc<Batch>) {
        let _former = self.batch.lock().replace(batch);
        self.is_batched.store(true, Relaxed);
    }

    /// Some of these bytes. `keeper` must hold this buffer.
    pub(super) fn window(&self, range: Range<usize>, keeper: Box<dyn Send + Sync>) -> Arc<Buffer> {
        assert!(range.start <= range.end && range.end <= self.len);
        let ptr = self.start().map_addr(|address| address.saturating_add(range.start));
        let (len, device, writable) = (range.len(), self.device, self.writable);
        let owner = Owner::Foreign { keeper, was_lent: false.into() };
        Arc::new(Buffer::at(ptr, len, device, writable, owner))
    }

    /// The engine's own block of a GPU's memory that it lies in.
    pub(crate) fn allocation(&self) -> Option<&Allocation> {
        match &self.owner {
            Owner::Gpu(block) => Some(block),
            Owner::Late(memory) => memory.get()?.allocation(),
            Owner::Alias(whole) => whole.allocation(),
            _ => None,
        }
    }

    /// Keeps its memory from reuse until `stream` has run what it has by the time that this is dropped.
    pub(crate) fn record_stream(&self, stream: &'static Stream) {
        self.allocation().into_iter().for_each(|block| block.note_use(stream));
    }

    /// It is about to be given to the current stream of its GPU, which may be another than its own, or may be captured.
    #[inline]
    pub(crate) fn note_use(self: &Arc<Buffer>, gpu: &Gpu) -> Result<()> {
        if rtensor_cuda::has_side_streams() {
            let address = self.address() as _;
            self.record_stream(gpu.stream());
            gpu.keep_in_graph(address, self.allocation(), || Box::new(self.memory().clone()))?;
        }
        Ok(())
    }

    pub(crate) fn is_read_only_copy(&self) -> bool {
        matches!(&self.owner, Owner::Alias(whole) if whole.is_owned())
    }

    /// For reaching the bytes, which the audit notes. Outside `submit`, it must have been [settled](Buffer::settle).
    #[inline]
    pub(crate) fn ptr(&self) -> *mut u8 {
        assert!(!self.is_batched(), "the samples of a batch are reached through `submit`");
        super::audit::note_access();
        self.start().as_ptr()
    }

    /// For comparing, or for a GPU.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.start().as_ptr().addr()
    }

    /// For a power of two, up to the size of the widest element.
    #[inline(always)]
    pub(crate) fn is_aligned_to(&self, bytes: usize) -> bool {
        self.ptr.as_ptr().addr() & (bytes - 1) == 0
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn device(&self) -> Device {
        self.device
    }

    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        self.writable
    }

    pub(super) fn is_owned(&self) -> bool {
        !matches!(self.owner, Owner::Foreign { .. } | Owner::Alias(_) | Owner::Shared(_) | Owner::Samples)
    }

    /// Whether only the engine can reach it.
    pub(crate) fn is_private(&self) -> bool {
        self.is_owned() && !self.is_exported()
    }

    pub(super) fn is_exported(&self) -> bool {
        self.exports.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn is_block_within(&self, bytes: usize) -> bool {
        matches!(&self.owner, Owner::Host(block) if block.size() <= bytes)
            && !self.is_batched()
            && self.is_untouched_by_compile()
    }

    pub(super) fn is_plain_block(&self) -> bool {
        matches!(self.owner, Owner::Host(_) | Owner::Gpu(_) | Owner::Late(_)) && !self.is_batched()
    }

    /// Makes a buffer of the host that nothing else can see `len` uninitialised bytes.
    #[inline]
    pub(super) fn reuse(&mut self, len: usize) -> Result<*mut u8> {
        if !matches!(&self.owner, Owner::Host(block) if (len..=4 * len + 64).contains(&block.size())) {
            let block = Block::new(len)?;
            self.ptr = block.ptr();
            if let Owner::Host(former) = std::mem::replace(&mut self.owner, Owner::Host(block)) {
                former.recycle();
            }
        }
        self.len = len;
        Ok(self.ptr.as_ptr())
    }

    pub(super) fn is_page_locked(&self) -> bool {
        matches!(self.owner, Owner::PageLocked { .. })
    }

    pub(super) fn check_replaceable(&self) -> Result<()> {
        self.check_unbatched()?;
        ensure!(!self.is_read_only_copy(), Runtime, "expected resizable storage, got a read-only copy; clone it first");
        match self.part() {
            Some(part) => ensure!(part.is_resizable, Runtime, "expected resizable storage, got shared memory"),
            None => ensure!(
                self.is_owned(),
                Runtime,
                "expected resizable storage, got memory borrowed from another library or storage"
            ),
        }
        ensure!(
            !self.is_exported(),
            Runtime,
            "expected resizable storage, got one that a slice, NumPy array or DLPack capsule still shares; delete that first"
        );
        Ok(())
    }

    /// Copies `bytes` bytes from another buffer on any device. If it may `overlap` with the host's work, a copy to or
    /// from page-locked memory is only queued. Both must have been [settled](Buffer::settle).
    pub(crate) fn copy_from(
        self: &Arc<Buffer>,
        at: usize,
        source: &Arc<Buffer>,
        from: usize,
        bytes: usize,
        overlap: bool,
    ) -> Result<()> {
        assert!(at + bytes <= self.len && from + bytes <= source.len && !Arc::ptr_eq(self, source));
        let (to, from) = (self.ptr().wrapping_add(at), source.ptr().wrapping_add(from));
        for buffer in [self, source].into_iter().filter(|buffer| matches!(buffer.device, Device::Cuda(_))) {
            buffer.note_use(buffer.device.gpu()?)?;
        }
        let keep = |host: &Arc<Buffer>| (overlap && host.is_page_locked()).then(|| Box::new(host.clone()) as _);
        // SAFETY: both ranges lie in their buffers, on the devices that those name.
        unsafe {
            match (self.device, source.device) {
                _ if bytes == 0 => {}
                (Device::Meta, _) => {}
                (_, Device::Meta) => bail!(
                    NotImplemented,
                    "expected a tensor with values to copy, got one on the meta device; for a module, use to_empty()"
                ),
                (Device::Cpu, Device::Cpu) => to.copy_from(from, bytes),
                (Device::Cpu, gpu) => gpu.gpu()?.download(to, from as _, bytes, keep(self))?,
                (gpu, Device::Cpu) => gpu.gpu()?.upload(to as _, from, bytes, keep(source))?,
                (gpu, other) => gpu.gpu()?.copy(to as _, other.gpu()?, from as _, bytes)?,
            }
        }
        Ok(())
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.recording != 0 {
            profile::note_change(self.recording, -(self.len as i64), self.device != Device::Cpu);
        }
        match std::mem::replace(&mut self.owner, Owner::Foreign { keeper: Box::new(()), was_lent: false.into() }) {
            Owner::Host(block) => block.recycle(),
            Owner::Foreign { keeper, was_lent } => {
                if was_lent.into_inner() {
                    lent::forget(self);
                }
                drop_link(keeper);
            }
            _ => {}
        }
    }
}

/// Keeps memory that another library is using alive, and its storage from being reallocated.
pub struct ExportGuard(Arc<Buffer>);

impl ExportGuard {
    pub(crate) fn new(buffer: Arc<Buffer>) -> Result<ExportGuard> {
        buffer.settle_for_others()?;
        buffer.exports.fetch_add(1, Relaxed);
        if matches!(&buffer.owner, Owner::Foreign { was_lent, .. } if !was_lent.swap(true, Relaxed)) {
            lent::remember(&buffer);
        }
        Ok(ExportGuard(buffer))
    }
}

impl Drop for ExportGuard {
    fn drop(&mut self) {
        self.0.exports.fetch_sub(1, Relaxed);
    }
}
