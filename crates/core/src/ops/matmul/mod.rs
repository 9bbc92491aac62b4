//! Matrix products, and what is made of them.

pub(crate) mod contract;
pub(crate) mod distance;
pub(crate) mod einsum;
pub(crate) mod grouped;
pub(crate) mod product;
