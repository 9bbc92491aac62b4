//! Bags of embeddings and steps of recurrent layers.

/// Each comment starts with its `writes <- reads`.
pub enum Layer {}
