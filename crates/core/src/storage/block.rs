//! Host memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;

use super::cache::{BLOCKS, Cache, SMALL_BLOCKS, release_all};
use super::shortage::check_reserve;
use crate::error::Result;

const ALIGNED_FROM: usize = 1 << 10;
const LARGE_FROM: usize = 16 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// An uninitialised allocation. It comes straight from the system, so that a refusal never draws on the reserve.
pub struct Block {
    ptr: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block is the sole owner of plain bytes.
unsafe impl Send for Block {}

fn layout_for(bytes: usize) -> Option<Layout> {
    let (size, align) = match bytes {
        ..ALIGNED_FROM => (bytes.max(1), 16),
        ALIGNED_FROM..LARGE_FROM => (bytes.next_multiple_of(256), 64),
        // Eight size classes per doubling let similar sizes share blocks.
        _ => {
            (bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3))?, if bytes < HUGE_PAGE { 64 } else { HUGE_PAGE })
        }
    };
    Layout::from_size_align(size, align).ok()
}

#[inline]
fn cache_for(layout: Layout) -> Option<&'static Cache<Block>> {
    match layout.size() {
        ..ALIGNED_FROM => None,
        ALIGNED_FROM..LARGE_FROM => Some(&SMALL_BLOCKS),
        _ => Some(&BLOCKS),
    }
}

impl Block {
    #[inline]
    pub fn new(bytes: usize) -> Result<Block> {
        check_reserve()?;
        let block = layout_for(bytes).and_then(|layout| Block::cached(layout).or_else(|| Block::fresh(layout)));
        block.ok_or_else(|| error!(OutOfMemory, "not enough memory to allocate {bytes} bytes"))
    }

    /// A fresh block of just this size, aligned to a cache line.
    pub fn exact(bytes: usize) -> Option<Block> {
        Block::fresh(Layout::from_size_align(bytes.max(1), 64).ok()?)
    }

    /// A fresh block that will be kept for long, in huge pages if it fills one.
    pub fn kept(bytes: usize) -> Option<Block> {
        Block::fresh(Layout::from_size_align(bytes.max(1), if bytes < HUGE_PAGE { 64 } else { HUGE_PAGE }).ok()?)
    }

    #[inline]
    fn cached(layout: Layout) -> Option<Block> {
        cache_for(layout)?.take(|block| block.layout == layout)
    }

    #[inline]
    fn fresh(layout: Layout) -> Option<Block> {
        // SAFETY: the layout's size is not zero.
        let allocate = || NonNull::new(unsafe { System.alloc(layout) });
        let ptr = allocate().or_else(|| {
            release_all();
            allocate()
        })?;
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

    /// Frees the block, or keeps it for reuse.
    #[inline]
    pub fn recycle(self) {
        if let Some(cache) = cache_for(self.layout) {
            let bytes = self.size();
            cache.put(self, bytes);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `alloc` with this layout.
        unsafe { System.dealloc(self.ptr.as_ptr(), self.layout) }
    }
}
