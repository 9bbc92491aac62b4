//! Per-thread working memory for kernels.

use std::mem::ManuallyDrop;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::dtype::Element;
use crate::storage::Block;
use crate::storage::cache::{Cache, SCRATCH};

/// Larger blocks come from the cache of tensors' memory, and go back there.
const KEPT_BYTES: usize = 4 << 20;

static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

thread_local!(static STOCK: &'static Cache<Block> = &SCRATCH[THREADS_SEEN.fetch_add(1, Relaxed) % SCRATCH.len()]);

/// Inner loops return no errors, so this one unwinds, and the caller of the engine finds it in the payload.
#[cold]
fn refused(bytes: usize) -> ! {
    resume_unwind(Box::new(error!(OutOfMemory, "not enough memory for {bytes} bytes of working space")))
}

/// `Vec::push`, for a list that grows with the input.
#[inline(always)]
pub fn push<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() && list.try_reserve(1).is_err() {
        refused(2 * size_of_val(&list[..]));
    }
    list.push(item);
}

/// `collect`, for such a list.
pub fn list_of<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let (mut list, least) = (Vec::new(), items.size_hint().0);
    list.try_reserve(least).unwrap_or_else(|_| refused(least.saturating_mul(size_of::<T>())));
    items.for_each(|item| push(&mut list, item));
    list
}

/// Uninitialised, cache-line-aligned memory that returns to its thread's stock when dropped.
pub struct Scratch(ManuallyDrop<Block>);

impl Scratch {
    pub fn new(bytes: usize) -> Scratch {
        Scratch::try_new(bytes).unwrap_or_else(|| refused(bytes))
    }

    pub fn try_new(bytes: usize) -> Option<Scratch> {
        if bytes > KEPT_BYTES {
            return Block::new(bytes).ok().map(|block| Scratch(ManuallyDrop::new(block)));
        }
        // A block that is too small makes way for the new one, so that the stock does not grow in number.
        let spare = STOCK.with(|stock| stock.take(|block| block.size() >= bytes).or_else(|| stock.take(|_| true)));
        let spare = spare.filter(|block| block.size() >= bytes);
        let block = spare.or_else(|| Block::exact(bytes.checked_next_multiple_of(64)?))?;
        Some(Scratch(ManuallyDrop::new(block)))
    }

    pub fn ptr<T>(&mut self) -> *mut T {
        self.0.ptr().as_ptr().cast()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.0) };
        match block.size() {
            bytes @ ..=KEPT_BYTES => STOCK.with(|stock| stock.put(block, bytes)),
            _ => block.recycle(),
        }
    }
}

/// Scratch that grows to whatever is asked of it.
#[derive(Default)]
pub struct Memory {
    scratch: Option<Scratch>,
    initialised: usize,
}

impl Memory {
    #[inline]
    pub fn zeroed<T: Element>(&mut self, len: usize) -> &mut [T] {
        let bytes = len.saturating_mul(size_of::<T>());
        self.scratch.take_if(|scratch| scratch.0.size() < bytes);
        // SAFETY: the scratch has room for this many bytes.
        unsafe { self.scratch.get_or_insert_with(|| Scratch::new(bytes)).ptr::<u8>().write_bytes(0, bytes) };
        self.initialised = bytes;
        self.contents()
    }

    /// The elements that `zeroed` last gave.
    #[inline]
    pub fn contents<T: Element>(&mut self) -> &mut [T] {
        let len = self.initialised / size_of::<T>();
        // SAFETY: the scratch is aligned, these bytes are initialised, and any bits are a valid element.
        self.scratch.as_mut().map_or(&mut [], |scratch| unsafe { std::slice::from_raw_parts_mut(scratch.ptr(), len) })
    }
}
