//! Layers that only the CPU runs in one pass. Each has a composite in `ops`, which serves GPUs and higher derivatives.
//!
//! Operands are in host memory, not empty, and all `float32` or all `float64` unless said otherwise.

pub mod attention;
pub mod rows;
