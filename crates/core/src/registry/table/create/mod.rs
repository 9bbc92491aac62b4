//! New tensors: filled, random, or copied from others.

pub(super) mod copy;
pub(super) mod factory;
pub(super) mod random;

topics!(copy, factory, random);
