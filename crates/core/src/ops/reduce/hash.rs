//! Hashes of values.

use super::ReducedDims;
use super::kernels::XOR;
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;

impl Tensor {
    /// The exclusive or of the bits of the elements, each widened to 64.
    pub fn xor_hash(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let (sizes, reduced) = (self.sizes(), ReducedDims::new(dims, keepdim, self.ndim())?);
        self.check_ordered()?;
        ensure!(!dims.is_empty() || self.numel() > 0, Runtime, "expected elements or a dim, got shape {sizes:?}");
        ensure!(reduced.count(&sizes) > 0, Index, "expected elements along {dims:?}, got shape {sizes:?}");
        let wide = if self.dtype().is_float() { DType::F64 } else { DType::I64 };
        reduced.reduce(&XOR, &self.snapshot()?, wide, DType::U64, None)
    }
}
