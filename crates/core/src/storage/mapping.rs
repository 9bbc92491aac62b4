//! Memory that other processes can map too.

use std::any::Any;
use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Access, Buffer, Device, Storage, WeakStorage};
use crate::error::Result;

/// What the host attaches to a part of a mapping. It is dropped once nothing can reach those bytes.
pub type Keeper = Box<dyn Any + Send + Sync>;

/// A shared mapping of the start of a file. It needs no open descriptor.
pub struct Mapping {
    ptr: NonNull<u8>,
    len: usize,
    /// By offset and length, so that a storage that arrives twice is one storage.
    storages: Mutex<FxHashMap<(usize, usize), WeakStorage>>,
}

// SAFETY: the bytes are reached only through buffers, and any thread may unmap them.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

/// The owner of a buffer in a mapping.
pub(super) struct Part {
    _mapping: Arc<Mapping>,
    pub keeper: Keeper,
    /// Whether the storage may leave for private memory, as it can when no other process is meant to see it.
    pub is_resizable: bool,
}

impl Mapping {
    /// `populate` brings in all the pages at once, which is quicker than a fault for each.
    ///
    /// # Safety
    /// The file must have at least `len` bytes for as long as the mapping lives.
    #[cfg(unix)]
    pub unsafe fn new(descriptor: c_int, len: usize, populate: bool) -> io::Result<Arc<Mapping>> {
        #[cfg(target_os = "linux")]
        let flags = libc::MAP_SHARED | if populate { libc::MAP_POPULATE } else { 0 };
        #[cfg(not(target_os = "linux"))]
        let (flags, _) = (libc::MAP_SHARED, populate);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the system chooses the address, so no memory is replaced.
        let ptr = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, descriptor, 0) };
        let ptr = NonNull::new(ptr.cast()).filter(|_| ptr != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)?;
        Ok(Arc::new(Mapping { ptr, len, storages: Mutex::default() }))
    }

    /// # Safety
    /// As on Unix.
    #[cfg(not(unix))]
    pub unsafe fn new(_descriptor: c_int, _len: usize, _populate: bool) -> io::Result<Arc<Mapping>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn buffer(self: &Arc<Self>, offset: usize, len: usize, keeper: Keeper, is_resizable: bool) -> Result<Buffer> {
        ensure!(
            offset <= self.len && len <= self.len - offset && offset.is_multiple_of(16),
            Value,
            "expected an aligned part of {} shared bytes, got {len} from {offset}",
            self.len
        );
        // SAFETY: the range was just checked, and the part keeps the mapping alive.
        Ok(unsafe { Buffer::shared(self.ptr.add(offset), len, Part { _mapping: self.clone(), keeper, is_resizable }) })
    }

    /// The storage of these bytes. If there is one already, `keeper` is dropped.
    pub fn storage(self: &Arc<Self>, offset: usize, len: usize, keeper: Keeper, is_resizable: bool) -> Result<Storage> {
        let buffer = self.buffer(offset, len, keeper, is_resizable)?;
        let known = self.storages.lock().get(&(offset, len)).and_then(WeakStorage::upgrade);
        // One that has been resized or moved is no longer here.
        let known = known.filter(|storage| storage.with_buffer(Buffer::address) == buffer.address());
        let storage = known.unwrap_or_else(|| Storage::holding(Arc::new(buffer)));
        let mut storages = self.storages.lock();
        storages.retain(|_, storage| storage.is_alive());
        storages.insert((offset, len), storage.downgrade());
        Ok(storage)
    }

    /// Moves the contents of a host storage here. Every view follows.
    pub fn adopt(self: &Arc<Self>, storage: &Storage, offset: usize, keeper: Keeper) -> Result<()> {
        ensure!(storage.device() == Device::Cpu, Runtime, "expected memory on the cpu, got {}", storage.device());
        let old = storage.buffer();
        old.check_unbatched()?;
        old.settle(Access::Write)?;
        let new = Arc::new(self.buffer(offset, old.len(), keeper, false)?.writable_if(old.is_writable()));
        new.copy_from(0, &old, 0, old.len(), false)?;
        *storage.0.buffer.lock() = new;
        self.storages.lock().insert((offset, old.len()), storage.downgrade());
        Ok(())
    }
}

#[cfg(unix)]
impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and every buffer in it has gone.
        unsafe { libc::munmap(self.ptr.as_ptr().cast(), self.len) };
    }
}

impl Storage {
    /// What `read` makes of the keeper, if this storage lies in a [`Mapping`].
    pub fn with_keeper<T>(&self, read: impl FnOnce(&Keeper) -> T) -> Option<T> {
        self.buffer().part().map(|part| read(&part.keeper))
    }
}
