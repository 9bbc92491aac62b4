//! Reading and writing at given positions.

pub(super) mod gather;
pub(super) mod subscript;

topics!(gather, subscript);
