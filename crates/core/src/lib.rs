//! Strided tensors with PyTorch's semantics, on vectorised, threaded kernels.
//!
//! ```
//! use rtensor_core::{Tensor, autograd};
//!
//! # fn main() -> rtensor_core::Result<()> {
//! let weights = Tensor::from_slice(&[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! weights.set_requires_grad(true)?;
//! let loss = weights.matmul(&weights.t()?)?.mul(0.5)?.sum_all()?;
//! autograd::backward(&[(loss, None)], &[], autograd::Pass::default())?;
//! assert_eq!(weights.grad().unwrap().to_vec::<f32>()?, [4.0, 6.0, 4.0, 6.0]);
//! # Ok(())
//! # }
//! ```
//!
//! The modules are declared in layers: each imports only from those before it.

#[macro_use]
#[forbid(unsafe_code)]
mod error;

#[forbid(unsafe_code)]
mod dtype;

mod geometry;

#[forbid(unsafe_code)]
pub mod profile;

mod storage;

pub mod parallel;

#[forbid(unsafe_code)]
mod strided;

mod formula;

mod backend;

mod tensor;

#[forbid(unsafe_code)]
mod record;

#[macro_use]
pub mod ops;

#[forbid(unsafe_code)]
mod layouts;

#[forbid(unsafe_code)]
pub mod autograd;

pub mod th;

#[forbid(unsafe_code)]
pub mod registry;

pub use backend::batched::count_loops;
pub use backend::{Generator, flops, queue};
pub use dtype::{Bool, C64, C128, DType, Element, Scalar, bf16, f16};
pub use error::{Error, ErrorKind, Result, has_warnings, take_warnings};
pub use formula::simd::Level as SimdLevel;
pub use geometry::{Dims, Geometry, Layout, MAX_DIMS, MemoryFormat, Shape, broadcast_shapes, checked_sizes};
pub use record::Out;
pub use storage::audit::count_stray_accesses;
pub use storage::batch::{Level, Randomness};
pub use storage::{
    Allocator, Deferred, Device, ExportGuard, Mapping, Storage, check_reserve, check_room, cuda, drop_link,
    packed_bytes, release_caches,
};
pub use tensor::host::set_relink_hook;
pub use tensor::names::Name;
pub use tensor::repr::QScheme;
pub use tensor::{Export, Operand, Tensor};
