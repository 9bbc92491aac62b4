//! What is kept for reuse, and given back once it has lain idle or memory is refused.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rtensor_fft::Plans;

use super::block::Block;

const TICK: Duration = Duration::from_millis(500);
/// An item is given back after this many ticks without use.
const IDLE_TICKS: u64 = 3;
/// A cache that holds less is not worth a thread.
const SWEPT_FROM: usize = 1 << 20;
const MOST_ITEMS: usize = 4096;

/// Tensors' memory. Faulting in fresh pages costs more than most kernels do.
pub static BLOCKS: Cache<Block> = Cache::new(512 << 20);
/// Smaller blocks, which the C library is slow to align. They are few, so that a search for one stays short.
pub static SMALL_BLOCKS: Cache<Block> = Cache::new(128 << 10);
/// Kernels' working memory. Each thread keeps to one of these, so that its blocks stay in its core's cache.
pub static SCRATCH: [Cache<Block>; 128] = [const { Cache::new(64 << 20) }; 128];
pub static FFT_PLANS: Cache<Box<Plans>> = Cache::new(usize::MAX);

static TICKS: AtomicU64 = AtomicU64::new(0);
static IS_SWEEPING: AtomicBool = AtomicBool::new(false);

/// Its lock is only ever tried, since the allocator may come for it while this very thread holds it.
#[repr(align(64))]
pub struct Cache<T> {
    items: Mutex<Items<T>>,
    most_bytes: usize,
}

struct Items<T> {
    /// The newest is last.
    entries: VecDeque<Entry<T>>,
    bytes: usize,
}

struct Entry<T> {
    item: T,
    bytes: usize,
    last_used: u64,
}

impl<T> Items<T> {
    const EMPTY: Items<T> = Items { entries: VecDeque::new(), bytes: 0 };

    #[inline]
    fn remove(&mut self, position: usize) -> Option<Entry<T>> {
        self.entries.remove(position).inspect(|entry| self.bytes -= entry.bytes)
    }
}

impl<T> Cache<T> {
    const fn new(most_bytes: usize) -> Cache<T> {
        Cache { items: Mutex::new(Items::EMPTY), most_bytes }
    }

    /// The newest item that suits.
    #[inline]
    pub fn take(&self, suits: impl Fn(&T) -> bool) -> Option<T> {
        let mut items = self.items.try_lock()?;
        let position = items.entries.iter().rposition(|entry| suits(&entry.item))?;
        items.remove(position).map(|entry| entry.item)
    }

    /// Drops the item, or keeps it in place of the oldest ones.
    #[inline]
    pub fn put(&self, item: T, bytes: usize) {
        let Some(mut items) = self.items.try_lock().filter(|_| bytes <= self.most_bytes) else { return };
        items.entries.push_back(Entry { item, bytes, last_used: TICKS.load(Relaxed) });
        items.bytes += bytes;
        while items.bytes > self.most_bytes || items.entries.len() > MOST_ITEMS {
            items.remove(0);
        }
        if items.bytes >= SWEPT_FROM && !IS_SWEEPING.load(SeqCst) {
            drop(items);
            start_sweeper();
        }
    }
}

/// Gives another thread time to finish, but never waits for good.
pub(super) fn lock_patiently<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..64).find_map(|_| {
        mutex.try_lock().or_else(|| {
            thread::yield_now();
            None
        })
    })
}

trait Sweep {
    /// Drops what was last used before `tick`, and tells how many bytes that was.
    fn release_before(&self, tick: u64) -> usize;
    fn needs_sweeper(&self) -> bool;
    /// # Safety
    /// This is the only thread of a child that has just been forked.
    #[cfg(unix)]
    unsafe fn recover_from_fork(&self);
}

impl<T> Sweep for Cache<T> {
    fn release_before(&self, tick: u64) -> usize {
        let next = || {
            let mut items = lock_patiently(&self.items)?;
            if items.entries.front()?.last_used < tick { items.remove(0) } else { None }
        };
        std::iter::from_fn(next).map(|entry| entry.bytes).sum()
    }

    fn needs_sweeper(&self) -> bool {
        lock_patiently(&self.items).is_none_or(|items| items.bytes >= SWEPT_FROM)
    }

    #[cfg(unix)]
    unsafe fn recover_from_fork(&self) {
        if self.items.is_locked() {
            // SAFETY: the holder does not exist here, and nothing waits. What it was changing is never read.
            unsafe {
                self.items.data_ptr().write(Items::EMPTY);
                self.items.force_unlock();
            }
        }
    }
}

fn caches() -> impl Iterator<Item = &'static dyn Sweep> {
    let scratch = SCRATCH.iter().map(|cache| cache as &dyn Sweep);
    [&BLOCKS as &dyn Sweep, &SMALL_BLOCKS, &FFT_PLANS].into_iter().chain(scratch)
}

fn release_before(tick: u64) {
    if caches().map(|cache| cache.release_before(tick)).sum::<usize>() >= SWEPT_FROM {
        // SAFETY: it has no requirements. Without it, glibc keeps the freed pages that lie inside its heaps.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        unsafe {
            libc::malloc_trim(0)
        };
    }
}

/// Gives back everything that is kept for reuse.
#[cold]
pub fn release_all() {
    release_before(u64::MAX);
}

/// Starts a thread that lasts for as long as there is something to give back.
#[cold]
fn start_sweeper() {
    if IS_SWEEPING.swap(true, SeqCst) {
        return;
    }
    #[cfg(unix)]
    watch_forks();
    if !spawn_sweeper() {
        release_all();
        IS_SWEEPING.store(false, SeqCst);
    }
}

/// One of Rust's threads allocates as it starts, for which glibc sets aside 64 MB of a limited address space.
#[cfg(unix)]
fn spawn_sweeper() -> bool {
    const STACK_BYTES: usize = 256 << 10;
    extern "C" fn start(_: *mut libc::c_void) -> *mut libc::c_void {
        sweep();
        std::ptr::null_mut()
    }
    // SAFETY: the attributes are initialised before they are used, and destroyed after. The thread borrows nothing.
    unsafe {
        let (mut id, mut attributes) = (std::mem::zeroed(), std::mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let status = libc::pthread_create(&mut id, &attributes, start, std::ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        status == 0
    }
}

#[cfg(not(unix))]
fn spawn_sweeper() -> bool {
    thread::Builder::new().spawn(sweep).is_ok()
}

fn sweep() {
    let is_needed = || caches().any(Sweep::needs_sweeper);
    loop {
        thread::sleep(TICK);
        release_before((TICKS.fetch_add(1, Relaxed) + 2).saturating_sub(IDLE_TICKS));
        if !is_needed() {
            IS_SWEEPING.store(false, SeqCst);
            // A cache that filled just now counted on this thread.
            if !is_needed() || IS_SWEEPING.swap(true, SeqCst) {
                return;
            }
        }
    }
}

/// A child has no sweeper, and would have to copy each page that it reused, so it starts with empty caches.
#[cfg(unix)]
fn watch_forks() {
    extern "C" fn in_child() {
        for cache in caches() {
            // SAFETY: this runs inside `fork`, in the child.
            unsafe { cache.recover_from_fork() };
            cache.release_before(u64::MAX);
        }
        IS_SWEEPING.store(false, SeqCst);
    }
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        // SAFETY: the handler only frees memory, and the C library's allocator is usable by the time that it runs.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
