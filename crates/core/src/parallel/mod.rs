//! Splitting work among threads.

mod interrupt;
mod pool;
mod read_ahead;

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::thread::LocalKey;

pub(crate) use interrupt::check_interrupt;
pub use interrupt::set_interrupt_hook;
pub(crate) use pool::note_weight;
pub use pool::{MAX_THREADS, num_threads, set_num_threads};
pub use read_ahead::prefetch;

/// Work is counted in units of about one float32 addition in a streaming loop. Less than this stays on one thread.
pub const PARALLEL_WORK: usize = 1 << 16;
/// Giving up a host's lock can cost milliseconds when another thread wants it, so only long work does.
const BLOCKING_WORK: usize = 1 << 19;
/// Work that takes under a millisecond.
pub const BRIEF_WORK: usize = 1 << 22;
/// More pieces than threads let a thread that starts late, or is descheduled, hand its share to the others.
const PIECES_PER_THREAD: usize = 4;

/// Runs a long computation on behalf of a host, which may release its interpreter lock meanwhile.
pub type BlockingHook = fn(&(dyn Fn() + Sync));

static BLOCKING_HOOK: OnceLock<BlockingHook> = OnceLock::new();

thread_local! {
    static IN_REGION: Cell<bool> = const { Cell::new(false) };
    static KEEPS_HOST_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// Changes one of this thread's settings until it is dropped.
pub(crate) struct Flag<T: Copy + 'static = bool>(&'static LocalKey<Cell<T>>, T);

impl<T: Copy> Flag<T> {
    pub fn set(flag: &'static LocalKey<Cell<T>>, value: T) -> Flag<T> {
        Flag(flag, flag.replace(value))
    }
}

impl<T: Copy> Drop for Flag<T> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Skips the blocking hook while the guard lives, for a thread that holds a lock which the host's others may want.
pub(crate) fn keep_host_lock() -> Flag {
    Flag::set(&KEEPS_HOST_LOCK, true)
}

/// Whether this thread is running a task of a kernel.
pub(crate) fn is_in_region() -> bool {
    IN_REGION.get()
}

/// Installs the hook that wraps every long computation. Only the first call has an effect.
pub fn set_blocking_hook(hook: BlockingHook) {
    BLOCKING_HOOK.get_or_init(|| hook);
}

/// Calls `task` once for each index below `tasks`, on several threads if `work`, their total, repays that.
/// A region inside another runs on the calling thread.
pub fn run(tasks: usize, work: usize, task: &(dyn Fn(usize) + Sync)) {
    if work < PARALLEL_WORK || IN_REGION.get() {
        return (0..tasks).for_each(task);
    }
    let _region = Flag::set(&IN_REGION, true);
    match BLOCKING_HOOK.get() {
        Some(hook) if work >= BLOCKING_WORK && !KEEPS_HOST_LOCK.get() => hook(&|| pool::run(tasks, task)),
        _ => pool::run(tasks, task),
    }
}

/// Runs a long computation that is partly serial, giving up the host's lock once rather than for each parallel part.
pub(crate) fn blocking(work: usize, body: &(dyn Fn() + Sync)) {
    match BLOCKING_HOOK.get() {
        Some(hook) if work >= BLOCKING_WORK && !IN_REGION.get() && !KEEPS_HOST_LOCK.get() => {
            let _released_already = keep_host_lock();
            hook(body)
        }
        _ => body(),
    }
}

/// Runs a call that may wait for a GPU, without the host's lock.
pub fn waiting<T: Send>(call: impl Fn() -> T + Sync) -> T {
    let result = parking_lot::Mutex::new(None);
    blocking(usize::MAX, &|| *result.lock() = Some(call()));
    result.into_inner().expect("the hook runs its work")
}

/// Covers `0..len` with consecutive ranges. Their bounds depend on the thread count, so results must not.
pub fn for_ranges(len: usize, work: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    if work < PARALLEL_WORK {
        return task(0..len);
    }
    let pieces = (num_threads() * PIECES_PER_THREAD).min(2 * (work / PARALLEL_WORK));
    let step = len.div_ceil(pieces).max(1);
    run(len.div_ceil(step), work, &move |piece| task(piece * step..len.min((piece + 1) * step)));
}
