//! Lets a test check that operators reach memory only through `submit` and the path of small calls.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static IS_ON: AtomicBool = AtomicBool::new(false);
/// Shared among threads, since a kernel's workers act on its caller's permit.
static PERMITS: AtomicUsize = AtomicUsize::new(0);
static STRAYS: AtomicUsize = AtomicUsize::new(0);

/// How often `body` took the address of a tensor's elements with no permit. No other thread may use the engine.
pub fn count_stray_accesses(body: impl FnOnce()) -> usize {
    IS_ON.store(true, Relaxed);
    body();
    IS_ON.store(false, Relaxed);
    STRAYS.swap(0, Relaxed)
}

pub struct Permit(());

#[inline(always)]
pub fn permit() -> Option<Permit> {
    IS_ON.load(Relaxed).then(|| {
        PERMITS.fetch_add(1, Relaxed);
        Permit(())
    })
}

impl Drop for Permit {
    fn drop(&mut self) {
        PERMITS.fetch_sub(1, Relaxed);
    }
}

#[inline(always)]
pub(super) fn note_access() {
    if IS_ON.load(Relaxed) && PERMITS.load(Relaxed) == 0 {
        STRAYS.fetch_add(1, Relaxed);
    }
}
