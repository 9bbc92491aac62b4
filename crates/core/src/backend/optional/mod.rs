//! Families of optional primitives. Each has a composite in `ops`, for devices and operands that it does not support.

mod distance;
mod grouped;
mod layer;
mod loss;
mod movement;
mod spatial;
mod tally;

pub use distance::*;
pub use grouped::*;
pub use layer::*;
pub use loss::*;
pub use movement::*;
pub use spatial::*;
pub use tally::*;
