//! Resizing, sampling and pooling of images.

/// Each comment starts with its `writes <- reads`.
pub enum Spatial {}
