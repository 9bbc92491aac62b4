//! Host memory. Large blocks are kept for reuse, because faulting in fresh pages costs more than most kernels do.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::ptr::NonNull;

use parking_lot::Mutex;

use crate::error::Result;

const ALIGNED_FROM: usize = 1 << 10;
const CACHED_FROM: usize = 16 << 10;
const HUGE_PAGE: usize = 2 << 20;
const CACHE_BYTES: usize = 512 << 20;
const CACHE_BLOCKS: usize = 256;

/// An uninitialised allocation.
pub struct Block {
    ptr: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block is the sole owner of plain bytes.
unsafe impl Send for Block {}

/// Freed blocks, the newest last. It is only ever tried, never waited for: a child may be forked while it is locked.
static CACHE: Mutex<(VecDeque<Block>, usize)> = Mutex::new((VecDeque::new(), 0));

fn layout_for(bytes: usize) -> Option<Layout> {
    let (size, align) = match bytes {
        ..ALIGNED_FROM => (bytes.max(1), 16),
        ALIGNED_FROM..CACHED_FROM => (bytes, 64),
        // Eight size classes per doubling let similar sizes share blocks.
        _ => {
            (bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3))?, if bytes < HUGE_PAGE { 64 } else { HUGE_PAGE })
        }
    };
    Layout::from_size_align(size, align).ok()
}

impl Block {
    #[inline]
    pub fn new(bytes: usize) -> Result<Block> {
        let block = layout_for(bytes).and_then(|layout| {
            Block::cached(layout).or_else(|| Block::fresh(layout)).or_else(|| {
                drop(CACHE.try_lock().map(|mut cache| std::mem::take(&mut *cache)));
                Block::fresh(layout)
            })
        });
        block.ok_or_else(|| error!(OutOfMemory, "not enough memory to allocate {bytes} bytes"))
    }

    #[inline]
    fn cached(layout: Layout) -> Option<Block> {
        let (blocks, total) = &mut *(layout.size() >= CACHED_FROM).then(|| CACHE.try_lock())??;
        let block = blocks.remove(blocks.iter().rposition(|block| block.layout == layout)?)?;
        *total -= layout.size();
        Some(block)
    }

    #[inline]
    fn fresh(layout: Layout) -> Option<Block> {
        // SAFETY: the layout's size is not zero.
        let ptr = NonNull::new(unsafe { alloc::alloc(layout) })?;
        #[cfg(target_os = "linux")]
        if layout.align() == HUGE_PAGE {
            // SAFETY: the range is this allocation, and the advice does not change its contents.
            unsafe { libc::madvise(ptr.as_ptr().cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        Some(Block { ptr, layout })
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    pub fn ptr(&self) -> NonNull<u8> {
        self.ptr
    }

    /// Frees the block, or keeps it in place of the oldest ones.
    #[inline]
    pub fn recycle(self) {
        if (CACHED_FROM..=CACHE_BYTES).contains(&self.layout.size())
            && let Some((blocks, total)) = CACHE.try_lock().as_deref_mut()
        {
            *total += self.layout.size();
            blocks.push_back(self);
            while *total > CACHE_BYTES || blocks.len() > CACHE_BLOCKS {
                *total -= blocks.pop_front().map_or(0, |oldest| oldest.layout.size());
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `alloc` with this layout.
        unsafe { alloc::dealloc(self.ptr.as_ptr(), self.layout) }
    }
}
