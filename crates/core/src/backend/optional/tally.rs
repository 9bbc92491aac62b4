//! Counts, sets and segments.

/// Each comment starts with its `writes <- reads`.
pub enum Tally {}
