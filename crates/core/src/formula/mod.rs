//! What an operator needs to state its formula for one element: vector functions, and the macros and types that turn a
//! closure into a loop. Nothing here knows a device or a tensor.

mod bfloat16;
pub mod blocks;
pub mod extremum;
pub mod kernel;
pub mod reduce;
pub mod simd;
pub mod vmath;

pub use bfloat16::{round_to_bf16, widen_bf16};
pub use kernel::Kernel;
pub(crate) use kernel::kernels;
pub use reduce::ReduceKernel;
