//! Hashes of values.

use super::ReducedDims;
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
        let wide = self.detach().to_dtype(if self.dtype().is_float() { DType::F64 } else { DType::I64 })?;
        let mut words = reduced.gathered(&wide)?.0.view_dtype(DType::I64)?;
        let mut hash = words.new_zeros(&words.sizes()[..words.ndim() - 1])?;
        // Each round folds the words in half, and takes in the odd one.
        while let len @ 1.. = words.size(-1)? as i64 {
            if len % 2 == 1 {
                hash = hash.bitwise_xor(&words.select(-1, -1)?)?;
            }
            words = words.narrow(-1, 0, len / 2)?.bitwise_xor(&words.narrow(-1, len / 2, len / 2)?)?;
        }
        hash.reshaped(&reduced.shape(&sizes))?.view_dtype(DType::U64)
    }
}
