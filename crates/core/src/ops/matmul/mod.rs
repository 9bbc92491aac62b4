//! Matrix products, and what is made of them.

pub(crate) mod contract;
pub(crate) mod distance;
pub(crate) mod einsum;
pub(crate) mod grouped;
pub(crate) mod product;

/// The start and length of each piece of `0..len`.
fn spans(len: usize, step: usize) -> impl Iterator<Item = (i64, i64)> {
    (0..len).step_by(step.max(1)).map(move |start| (start as i64, step.max(1).min(len - start) as i64))
}
