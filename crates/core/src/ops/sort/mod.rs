//! Ordering values, and searching them.

pub(crate) mod order;
pub(crate) mod search;
pub(crate) mod sets;
