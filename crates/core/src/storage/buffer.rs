use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Device;
use super::block::Block;
use crate::error::Result;

/// A run of bytes that never moves or changes size. Kernels and exports keep it alive while they use it.
pub struct Buffer {
    ptr: NonNull<u8>,
    len: usize,
    device: Device,
    writable: bool,
    exports: AtomicU32,
    block: Option<Block>,
    _foreign_owner: Option<Box<dyn Send + Sync>>,
}

// SAFETY: the bytes are reached only through raw pointers, and the owner may be dropped on any thread.
unsafe impl Send for Buffer {}
// SAFETY: as above. Racing on the same elements is the caller's error, as docs/architecture.md explains.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Uninitialised memory.
    #[inline]
    pub(crate) fn new(len: usize, device: Device) -> Result<Arc<Buffer>> {
        device.check_usable()?;
        let block = Block::new(len)?;
        let (ptr, block) = (block.ptr(), Some(block));
        Ok(Arc::new(Buffer { ptr, len, device, writable: true, exports: 0.into(), block, _foreign_owner: None }))
    }

    /// # Safety
    /// `len` bytes at `ptr` must stay readable, and writable if so declared, until `owner` is dropped.
    pub(super) unsafe fn foreign(ptr: *mut u8, len: usize, writable: bool, owner: Box<dyn Send + Sync>) -> Arc<Buffer> {
        let ptr = NonNull::new(ptr).unwrap_or(NonNull::<u128>::dangling().cast());
        let (device, _foreign_owner) = (Device::Cpu, Some(owner));
        Arc::new(Buffer { ptr, len, device, writable, exports: 0.into(), block: None, _foreign_owner })
    }

    #[inline]
    pub(crate) fn ptr(&self) -> *mut u8 {
        self.ptr.as_ptr()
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
        self.block.is_some()
    }

    pub(super) fn check_replaceable(&self) -> Result<()> {
        ensure!(self.is_owned(), Runtime, "expected resizable storage, got memory borrowed from another library");
        ensure!(
            self.exports.load(Relaxed) == 0,
            Runtime,
            "expected resizable storage, got one that a NumPy array or DLPack capsule still shares; delete that first"
        );
        Ok(())
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            block.recycle();
        }
    }
}

/// Keeps memory that another library is using alive, and its storage from being reallocated.
pub struct ExportGuard(Arc<Buffer>);

impl ExportGuard {
    pub(crate) fn new(buffer: Arc<Buffer>) -> ExportGuard {
        buffer.exports.fetch_add(1, Relaxed);
        ExportGuard(buffer)
    }
}

impl Drop for ExportGuard {
    fn drop(&mut self) {
        self.0.exports.fetch_sub(1, Relaxed);
    }
}
