//! Turning refused memory into an error, where Rust's collections would abort the process.
//!
//! A small allocation that is refused draws on a reserve, and the next [`check_reserve`] fails. Code whose collections
//! grow with its input, and so may outgrow the reserve, first calls [`check_room`].

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::block::Block;
use super::cache::{lock_patiently, release_all};
use crate::error::Result;

/// The reserve is the first of these that can be had. It is never touched, so it takes only address space.
const RESERVE_BYTES: [usize; 3] = [8 << 20, 4 << 20, 2 << 20];
/// What may be allocated without asking first.
const UNCHECKED_BYTES: usize = 512 << 10;
/// Linux refuses one request for more than it has, though it would grant the same in parts.
const LARGEST_PROBE: usize = 1 << 30;

static RESERVE: Mutex<Option<Block>> = Mutex::new(None);
static HAS_RESERVE: AtomicBool = AtomicBool::new(false);

/// The system's allocator, which when refused tries again without the caches, and then without the reserve.
/// A host installs it with `#[global_allocator]`.
pub struct Allocator;

#[inline(always)]
fn persist(bytes: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let ptr = allocate();
    if ptr.is_null() { retry(bytes, &allocate) } else { ptr }
}

#[cold]
fn retry(bytes: usize, allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    release_all();
    let ptr = allocate();
    if !ptr.is_null() {
        return ptr;
    }
    if bytes > RESERVE_BYTES[0] {
        return null_mut();
    }
    if let Some(mut reserve) = lock_patiently(&RESERVE) {
        HAS_RESERVE.store(false, Relaxed);
        *reserve = None;
    }
    allocate()
}

// SAFETY: every block is the system allocator's, and a call that fails changes nothing, so it may be repeated.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        persist(layout.size(), move || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        persist(layout.size(), move || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        persist(bytes, move || unsafe { System.realloc(ptr, layout, bytes) })
    }

    #[inline]
    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(ptr, layout) }
    }
}

/// Fails if the reserve has been drawn on and cannot be had again.
#[inline(always)]
pub fn check_reserve() -> Result<()> {
    if HAS_RESERVE.load(Relaxed) { Ok(()) } else { refill_reserve() }
}

#[cold]
fn refill_reserve() -> Result<()> {
    let block = RESERVE_BYTES.into_iter().find_map(Block::exact);
    ensure!(block.is_some(), OutOfMemory, "not enough memory to go on: less than {} bytes are left", RESERVE_BYTES[2]);
    if let Some(mut reserve) = RESERVE.try_lock() {
        *reserve = block;
        HAS_RESERVE.store(true, Relaxed);
    }
    Ok(())
}

/// Fails unless `count` items of `size` bytes could be allocated now.
#[inline]
pub fn check_room(count: usize, size: usize) -> Result<()> {
    let bytes = count.saturating_mul(size);
    ensure!(
        bytes <= UNCHECKED_BYTES || has_room(bytes),
        OutOfMemory,
        "not enough memory for {bytes} bytes of working space"
    );
    Ok(())
}

#[cold]
fn has_room(bytes: usize) -> bool {
    let parts = (0..bytes).step_by(LARGEST_PROBE).map(|start| Block::exact(LARGEST_PROBE.min(bytes - start)));
    black_box(parts.collect::<Option<Vec<_>>>()).is_some()
}

/// The C library aborts if a thread that has started finds no memory for its variables.
pub(crate) fn can_start_thread(stack_bytes: usize) -> bool {
    has_room(stack_bytes + RESERVE_BYTES[0])
}
