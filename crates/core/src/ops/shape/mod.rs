//! Views, and copies that join, repeat or reorder elements.

pub(crate) mod assemble;
pub(crate) mod join;
pub(crate) mod pad;
pub(crate) mod rearrange;
pub(crate) mod split;
pub(crate) mod triangle;
pub(crate) mod view;
