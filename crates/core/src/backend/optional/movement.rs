//! Copies that follow a pattern, with no index tensor.

/// Each comment starts with its `writes <- reads`.
pub enum Movement {}
