//! CUDA for rtensor: memory, kernels compiled on first use, and NVIDIA's libraries. It takes addresses and strides, and
//! knows no tensors. Every library is loaded when first needed, so building and importing need no CUDA.
//!
//! All work goes to each GPU's legacy default stream, so it runs in the order of the calls.

#[macro_use]
mod error;

mod blas;
mod cache;
mod compile;
#[cfg(feature = "emulator")]
mod emulator;
mod event;
mod fft;
mod gpu;
mod kernel;
mod library;
mod matrices;
mod memory;
mod page_locked;
mod solver;
mod transfer;

use std::sync::LazyLock;

pub use blas::{Product, Systems};
pub use error::{Error, Result};
pub use event::Event;
pub use fft::{Direction, Transform};
pub use gpu::{Gpu, device_count};
pub use kernel::{Arguments, BLOCK, Kernel};
pub use library::set_package_folders;
pub use matrices::{Matrices, Precision, Stack, int};
pub use memory::{Allocation, Usage};
pub use page_locked::PageLocked;

/// A place in a GPU's memory.
pub type Address = u64;

/// Whether this build has the emulator and `RTENSOR_EMULATOR` asks for it. So one build serves every test.
pub fn is_emulated() -> bool {
    static IS_ASKED_FOR: LazyLock<bool> = LazyLock::new(|| std::env::var_os("RTENSOR_EMULATOR").is_some());
    cfg!(feature = "emulator") && *IS_ASKED_FOR
}
