//! Matrix products, and what is made of them.

pub(super) mod contract;
pub(super) mod distance;
pub(super) mod einsum;
pub(super) mod grouped;
pub(super) mod product;

topics!(contract, distance, einsum, grouped, product);
