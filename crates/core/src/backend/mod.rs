//! The primitives that operators are built from, and the devices that run them. Operators see only [`submit`], and the
//! path of [`small`] calls.

pub(crate) mod batched;
mod call;
mod chain;
mod contract;
mod copy;
mod cpu;
mod cuda;
mod device;
mod file;
mod flops;
mod generator;
mod optional;
mod primitive;
pub mod queue;
pub mod small;
mod window;

pub use call::{Call, Source, submit, supports};
pub(crate) use call::{Merging, gather};
use device::{Backend, Lookup, OutOfRange, SparseRows};
pub use flops::flops;
pub use generator::Generator;
pub use optional::*;
pub use primitive::*;
pub use window::{Axis, Convolution, Role, Window};

const CHECKED_DTYPE: &str = "operators check the dtype before they call a primitive";
