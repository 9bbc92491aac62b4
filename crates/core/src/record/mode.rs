//! What this thread records: a graph for backward passes, tangents, or both.

use std::cell::Cell;

use crate::parallel::Flag;

#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub reverse: bool,
    /// A bit for each dual level whose tangents are carried along.
    pub forward: u32,
}

thread_local!(static MODE: Cell<Mode> = const { Cell::new(Mode { reverse: true, forward: 0 }) });

impl Mode {
    #[inline]
    pub fn current() -> Mode {
        MODE.get()
    }

    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let _restore = Flag::set(&MODE, self);
        body()
    }
}

/// Whether this thread records operations for backward passes.
#[inline]
pub fn is_grad_enabled() -> bool {
    MODE.get().reverse
}

/// Whether it records them for those, or for tangents.
#[inline]
pub fn is_recording() -> bool {
    let mode = MODE.get();
    mode.reverse || mode.forward != 0
}

pub fn set_grad_enabled(reverse: bool) {
    MODE.set(Mode { reverse, ..MODE.get() });
}

/// Chooses the dual levels whose tangents are carried along, a bit for each, and returns the former choice.
pub fn set_forward_levels(forward: u32) -> u32 {
    MODE.replace(Mode { forward, ..MODE.get() }).forward
}

/// Runs `body` with recording for backward passes switched on or off.
pub fn with_grad<R>(reverse: bool, body: impl FnOnce() -> R) -> R {
    Mode { reverse, ..MODE.get() }.run(body)
}

/// Runs `body` with no recording of either kind.
pub fn unrecorded<R>(body: impl FnOnce() -> R) -> R {
    Mode { reverse: false, forward: 0 }.run(body)
}
