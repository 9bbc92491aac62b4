//! Reading and writing at given positions.

pub(crate) mod gather;
pub(crate) mod subscript;
