//! Lets a host stop a long run of operations, as Python does at Ctrl-C.

use std::sync::OnceLock;

use crate::error::Result;

static HOOK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Installs a hook whose error ends the run. Only the first call has an effect.
pub fn set_interrupt_hook(hook: fn() -> Result<()>) {
    HOOK.get_or_init(|| hook);
}

/// For loops over operators whose length the user sets. The hook may run the host's code, so no lock may be held.
pub(crate) fn check_interrupt() -> Result<()> {
    HOOK.get().filter(|_| !super::IN_REGION.get()).map_or(Ok(()), |hook| hook())
}
