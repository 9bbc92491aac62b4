//! The settings that `rtensor.backends` shows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Switch {
    /// Whether `float32` factors may be rounded to 10 bits of fraction.
    Tf32Products,
    Tf32Convolutions,
    Cudnn,
}

static STATES: [AtomicBool; 3] = [AtomicBool::new(false), AtomicBool::new(false), AtomicBool::new(true)];

impl Switch {
    pub fn is_on(self) -> bool {
        STATES[self as usize].load(Relaxed)
    }

    pub fn set(self, is_on: bool) {
        STATES[self as usize].store(is_on, Relaxed);
    }
}
