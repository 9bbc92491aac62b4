//! Ordering values, and searching them.

pub(super) mod order;
pub(super) mod search;
pub(super) mod sets;

topics!(order, search, sets);
