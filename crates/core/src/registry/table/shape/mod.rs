//! Views, and copies that join, repeat or reorder elements.

pub(super) mod assemble;
pub(super) mod join;
pub(super) mod pad;
pub(super) mod properties;
pub(super) mod rearrange;
pub(super) mod split;
pub(super) mod view;
pub(super) mod view_copy;

topics!(assemble, join, pad, properties, rearrange, split, view, view_copy);
