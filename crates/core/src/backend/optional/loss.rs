//! Losses, fused with their gradients.

/// Each comment starts with its `writes <- reads`.
pub enum Loss {}
