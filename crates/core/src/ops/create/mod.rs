//! New tensors: filled, random, or copied from others.

pub(crate) mod copy;
pub(crate) mod factory;
pub(crate) mod pieces;
pub(crate) mod random;
