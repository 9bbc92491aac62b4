//! The tensor functions of Torch7's TH and THC, on ordinary tensors of any dtype. docs/th.md states their rules.
//!
//! Each is one row of a table. A language binding calls it with [`Arg`]s, and C through an entry point of its own.

#[macro_use]
mod function;

mod elements;
pub mod handles;
mod header;
mod math;
mod pointers;
mod table;
mod views;

pub use elements::{Data, access_element};
pub use function::{Arg, Function, Kind, Value};
pub use pointers::take_last_error;
pub use table::{MATH, TENSOR};
