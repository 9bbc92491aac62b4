//! New tensors: filled, random, or copied from others.

pub(crate) mod copy;
pub(crate) mod factory;
mod pieces;
pub(crate) mod random;
