//! Dropout. Elements share one draw if they differ only behind the first `own_dims` dimensions.

use crate::backend::Generator;
use crate::error::Result;
use crate::ops::pointwise::activation::SELU_FLOOR;
use crate::tensor::Tensor;

impl Tensor {
    pub(crate) fn dropout_mask(&self, p: f64, own_dims: usize, generator: &Generator) -> Result<Tensor> {
        self.dtype().check_inexact()?;
        let first = |part: Tensor, dim: usize| part.slice(dim as i64, None, Some(1), 1);
        generator.chance(&(own_dims..self.ndim()).try_fold(self.detach(), first)?, 1.0 - p)
    }

    /// Zeros each element with probability `p`, and scales the rest to keep the mean.
    pub fn dropout(&self, p: f64, generator: &Generator) -> Result<Tensor> {
        self.feature_dropout(p, self.ndim(), generator)
    }

    pub(crate) fn feature_dropout(&self, p: f64, own_dims: usize, generator: &Generator) -> Result<Tensor> {
        self.mul(&self.dropout_mask(p, own_dims, generator)?)?.mul(if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 })
    }

    /// Drops elements to the least value of `selu`, and restores a mean of 0 and a variance of 1.
    pub(crate) fn alpha_dropout(&self, p: f64, own_dims: usize, generator: &Generator) -> Result<Tensor> {
        let variance = (1.0 - p) * (1.0 + p * SELU_FLOOR * SELU_FLOOR);
        let scale = if p < 1.0 { variance.sqrt().recip() } else { 0.0 };
        self.dropout_mask(p, own_dims, generator)?.where_(self, -SELU_FLOOR)?.add(p * SELU_FLOOR)?.mul(scale)
    }
}
