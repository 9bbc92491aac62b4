//! CUDA for rtensor: memory, kernels compiled on first use, and NVIDIA's libraries. It takes addresses and strides, and
//! knows no tensors. Every library is loaded when first needed, so building and importing need no CUDA.
//!
//! Work goes to the calling thread's current stream, where it runs in the order of the calls.

#[macro_use]
mod error;

mod batch;
mod blas;
mod blas_lt;
mod cache;
mod compile;
mod dnn;
mod driver;
#[cfg(feature = "emulator")]
mod emulator;
mod event;
mod fault;
mod fft;
mod functions;
mod gpu;
mod graph;
mod kernel;
mod library;
mod matrices;
mod memory;
mod page_locked;
mod schedule;
mod solver;
mod stream;
mod switches;
mod transfer;

use std::sync::LazyLock;

pub use batch::{Merging, Writer, gather, is_gathering, touching};
pub use blas::{Product, Systems};
pub use dnn::{Convolution, cudnn_version};
pub use driver::{device_count, is_available};
pub use error::{Error, Result};
pub use event::Event;
pub use fault::{Fault, name_operation};
pub use fft::{Direction, Transform};
pub use gpu::{Gpu, is_any_open};
pub use graph::{Graph, Keeper};
pub use kernel::{Arguments, BLOCK, Kernel};
pub use library::set_package_folders;
pub use matrices::{Matrices, Precision, Stack, int};
pub use memory::{Allocation, Gauge, Pool, Usage};
pub use page_locked::PageLocked;
pub use stream::{Stream, Streams, has_side_streams};
pub use switches::Switch;

/// A place in a GPU's memory.
pub type Address = u64;

/// Whether this build has the emulator and `RTENSOR_EMULATOR` asks for it. So one build serves every test.
pub fn is_emulated() -> bool {
    static IS_ASKED_FOR: LazyLock<bool> = LazyLock::new(|| std::env::var_os("RTENSOR_EMULATOR").is_some());
    cfg!(feature = "emulator") && *IS_ASKED_FOR
}
