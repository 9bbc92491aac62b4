//! Dropout. Elements share one draw if they differ only behind the first `own_dims` dimensions.

use crate::backend::{Call, Generator, Layer, Primitive, submit};
use crate::dtype::{Bool, DType, Element};
use crate::error::Result;
use crate::formula::kernels;
use crate::ops::pointwise::activation::SELU_FLOOR;
use crate::record::Out;
use crate::tensor::{Operand, Tensor};

pointwise! {
    // NaN stays NaN where it is dropped, as in PyTorch.
    DROPOUT(x: Bool, y, z): Common, 1 [Inexact => y * if x.get() { z } else { 0u8.cast::<T>() }]
        "y * (x ? z : T())" [|g| g.zero_gradient(), |g, x, z| g.masked_product(&x, &z)];
    ALPHA_DROPOUT(x: Bool, y, z, w): Common, 1 [Inexact => (if x.get() { y } else { (-SELU_FLOOR).cast::<T>() } + w) * z]
        "((x ? y : cast<T>(-1.7580993408473766)) + w) * z"
        [|g| g.zero_gradient(), |g, x, z| g.masked_product(&x, &z)];
}

impl Tensor {
    pub(crate) fn dropout_mask(&self, p: f64, own_dims: usize, generator: &Generator) -> Result<Tensor> {
        self.dtype().check_inexact()?;
        ensure!((0.0..=1.0).contains(&p), Runtime, "expected a probability from 0 to 1, got {p}");
        let first = |part: Tensor, dim: usize| part.slice(dim as i64, None, Some(1), 1);
        let like = (own_dims..self.ndim()).try_fold(self.detach(), first)?;
        if p == 1.0 {
            return like.options().with_dtype(DType::Bool).fill(like.layout_like(None)?, false.into());
        }
        let op = Layer::Chance { generator: generator.clone(), p: 1.0 - p };
        if !like.suits(Primitive::Layer(&op))? {
            return generator.chance(&like, 1.0 - p);
        }
        let mask = like.options().with_dtype(DType::Bool).allocate(like.layout_like(None)?)?;
        submit(Call::new(Primitive::Layer(&op), &[&mask], &[]))?;
        Ok(Tensor::from_snapshot(mask))
    }

    fn masked_product<'a>(&'a self, kept: &'a Tensor, factor: impl Into<Operand<'a>>) -> Result<Tensor> {
        DROPOUT.apply(&[kept.into(), self.into(), factor.into()], Out::New)
    }

    /// Dropout with a mask that was drawn for the probability `p`.
    pub(crate) fn keeping_only(&self, kept: &Tensor, p: f64) -> Result<Tensor> {
        self.masked_product(kept, if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 })
    }

    /// Zeros each element with probability `p`, and scales the rest to keep the mean.
    pub fn dropout(&self, p: f64, generator: &Generator) -> Result<Tensor> {
        self.feature_dropout(p, self.ndim(), generator)
    }

    pub(crate) fn feature_dropout(&self, p: f64, own_dims: usize, generator: &Generator) -> Result<Tensor> {
        self.keeping_only(&self.dropout_mask(p, own_dims, generator)?, p)
    }

    /// Drops elements to the least value of `selu`, and restores a mean of 0 and a variance of 1.
    pub(crate) fn alpha_dropout(&self, p: f64, own_dims: usize, generator: &Generator) -> Result<Tensor> {
        let variance = (1.0 - p) * (1.0 + p * SELU_FLOOR * SELU_FLOOR);
        let (scale, kept) =
            (if p < 1.0 { variance.sqrt().recip() } else { 0.0 }, self.dropout_mask(p, own_dims, generator)?);
        ALPHA_DROPOUT.apply(&[(&kept).into(), self.into(), scale.into(), (p * SELU_FLOOR).into()], Out::New)
    }
}
