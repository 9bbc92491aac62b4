//! What this thread may do with batched operands just now.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use crate::error::Result;
use crate::parallel::Flag;
use crate::storage::batch::{Level, Levels, Randomness, escaped};
use crate::storage::{Buffer, next_epoch};

thread_local! {
    static RUNNING: RefCell<Levels> = RefCell::default();
    static IS_IN_PASS: Cell<bool> = const { Cell::new(false) };
    static HAS_BATCHED_GRADIENTS: Cell<bool> = const { Cell::new(false) };
    /// Gradients keep the levels that began before this epoch, even if those have ended.
    static KEPT_BEFORE: Cell<u64> = const { Cell::new(0) };
    /// The buffer of the tensor that is being written, and the newest level that it may gain.
    static WRITTEN: Cell<(*const Buffer, u64)> = const { Cell::new((std::ptr::null(), 0)) };
}

impl Level {
    /// Makes this thread's random draws answer to this level.
    pub fn enter(self: &Arc<Level>) {
        RUNNING.with_borrow_mut(|running| *running = running.with(self));
    }

    pub fn leave(&self) {
        RUNNING.with_borrow_mut(|running| {
            running.position(self).into_iter().for_each(|at| *running = running.without(at));
        });
    }

    /// Whether a gradient is summed over this level on reaching an input that lacks it. While the level runs, each
    /// sample has a gradient of its own.
    pub(crate) fn is_summed(&self) -> bool {
        self.has_ended() && self.id >= KEPT_BEFORE.get()
    }
}

pub(super) fn running() -> Levels {
    RUNNING.with_borrow(Levels::clone)
}

/// Whether operators may meet batched operands, for which the optional primitives have no rules.
pub(super) fn is_batching() -> bool {
    HAS_BATCHED_GRADIENTS.get() || RUNNING.with_borrow(|running| !running.as_slice().is_empty())
}

/// Whether all samples draw what a plain call would, so that the draws can take the same way.
pub(super) fn draws_plainly() -> bool {
    running().as_slice().iter().all(|level| level.randomness == Randomness::Same)
}

pub(crate) fn check_not_escaped(levels: &Levels) -> Result<()> {
    let has_escaped = !IS_IN_PASS.get() && levels.as_slice().iter().any(|level| level.has_ended());
    if has_escaped { Err(escaped()) } else { Ok(()) }
}

/// A backward pass goes back through calls of `vmap` that have ended.
pub(crate) fn begin_pass() -> Flag {
    Flag::set(&IS_IN_PASS, true)
}

pub(crate) fn with_batched_gradients() -> Flag {
    Flag::set(&HAS_BATCHED_GRADIENTS, true)
}

/// For passes that find a tangent, which each sample has for itself.
pub(crate) fn keep_levels() -> Flag<u64> {
    Flag::set(&KEPT_BEFORE, next_epoch())
}

/// Lets a write give `buffer` only the levels that began by `epoch`. Memory that no write names is an operator's own.
pub(crate) fn limit_levels(buffer: &Arc<Buffer>, epoch: u64) -> Flag<(*const Buffer, u64)> {
    Flag::set(&WRITTEN, (Arc::as_ptr(buffer), epoch))
}

pub(super) fn may_gain(buffer: &Arc<Buffer>, level: &Level) -> bool {
    let (written, epoch) = WRITTEN.get();
    buffer.is_private() && (written != Arc::as_ptr(buffer) || level.id <= epoch)
}
