//! What a language binding needs to keep one object for a tensor.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{Meta, Tensor};

static RELINK_HOOK: OnceLock<fn(&Tensor)> = OnceLock::new();

/// `hook` is told of each tensor with a host handle whose base or gradient has been replaced. No lock is held.
pub fn set_relink_hook(hook: fn(&Tensor)) {
    RELINK_HOOK.get_or_init(|| hook);
}

impl Tensor {
    /// A slot in which a language binding may remember the object that wraps this tensor.
    #[inline]
    pub fn host_handle(&self) -> &AtomicPtr<()> {
        &self.0.host_handle
    }

    /// What the host handle of this view's base holds. A view that was just made is read without its lock.
    #[inline]
    pub fn host_handle_of_base(&mut self) -> Option<*mut ()> {
        if !self.0.may_be_view.load(Relaxed) {
            return None;
        }
        let read = |meta: &Meta| meta.view.as_ref().map(|view| view.base.host_handle().load(Relaxed));
        match Arc::get_mut(&mut self.0) {
            Some(inner) => read(inner.meta.get_mut()),
            None => read(&self.meta()),
        }
    }

    /// To be called after the base or the gradient has been replaced.
    pub(crate) fn relink(&self) {
        if let Some(hook) = RELINK_HOOK.get().filter(|_| !self.host_handle().load(Relaxed).is_null()) {
            hook(self);
        }
    }
}
