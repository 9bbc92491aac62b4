//! Products of tensors that are a matrix product, or a pointwise one, in another shape.

use crate::error::Result;
use crate::geometry::{DimSet, Dims};
use crate::ops::shape::view::existing_dim;
use crate::tensor::Tensor;

impl Tensor {
    /// Sums the products over pairs of dimensions. The result has the others of this tensor, then those of `other`.
    pub(crate) fn tensordot(&self, other: &Tensor, own_dims: &[i64], other_dims: &[i64]) -> Result<Tensor> {
        let is_paired = own_dims.len() == other_dims.len();
        ensure!(is_paired, Runtime, "expected equally many dimensions, got {own_dims:?} and {other_dims:?}");
        let (mut a, mut b) = (self.clone(), other.clone());
        for (&own, &theirs) in own_dims.iter().zip(other_dims) {
            match (a.size(own)?, b.size(theirs)?) {
                (left, right) if left == right => {}
                (_, 1) => a = a.sum(&[own], true, Some(a.dtype()))?,
                (1, _) => b = b.sum(&[theirs], true, Some(b.dtype()))?,
                (left, right) => {
                    bail!(Runtime, "expected equal sizes in dimensions {own} and {theirs}, got {left} and {right}")
                }
            }
        }
        let as_rows = |tensor: &Tensor, dims: &[i64]| -> Result<(Tensor, Dims)> {
            let (sizes, summed) = (tensor.sizes(), DimSet::new(dims, tensor.ndim())?);
            let inner = dims.iter().map(|&dim| existing_dim(dim, sizes.len())).collect::<Result<Dims>>()?;
            let outer: Dims = (0..sizes.len()).filter(|&dim| !summed.contains(dim)).collect();
            let shape = [&outer, &inner].map(|dims| dims.iter().map(|&dim| sizes[dim]).product());
            let rows = tensor.permuted(outer.iter().chain(&inner).copied().collect())?.reshaped(&shape)?;
            Ok((rows, outer.iter().map(|&dim| sizes[dim]).collect()))
        };
        let ((a, leading), (b, trailing)) = (as_rows(&a, own_dims)?, as_rows(&b, other_dims)?);
        a.matmul(&b.t()?)?.reshaped(&[&leading[..], &trailing].concat())
    }

    /// The Kronecker product: a copy of `other` for each element, scaled by it.
    pub(crate) fn kron(&self, other: &Tensor) -> Result<Tensor> {
        let ndim = self.ndim().max(other.ndim());
        let (a, b) = (self.with_rank(ndim)?.sizes(), other.with_rank(ndim)?.sizes());
        let blocks = self.reshaped(&a.iter().flat_map(|&size| [size, 1]).collect::<Dims>())?;
        let within = other.reshaped(&b.iter().flat_map(|&size| [1, size]).collect::<Dims>())?;
        blocks.mul(&within)?.reshaped(&a.iter().zip(&b).map(|(a, b)| a.saturating_mul(*b)).collect::<Dims>())
    }

    /// `self @ weight[i] @ other + bias[i]` for each `i`, over the last dimensions.
    pub(crate) fn bilinear(&self, other: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        weight.check_rank("the weight", 3)?;
        let (a, b, sizes) = (self.sizes(), other.sizes(), weight.sizes());
        let fits = matches!((a.split_last(), b.split_last()), (Some((left, a)), Some((right, b)))
            if a == b && [*left, *right] == sizes[1..]);
        ensure!(fits, Runtime, "expected inputs that suit a weight of shape {sizes:?}, got {a:?} and {b:?}");
        [other, weight].into_iter().chain(bias).try_for_each(|operand| self.check_same_dtype(operand))?;
        let halfway = self.upcast()?.tensordot(&weight.upcast()?, &[-1], &[1])?;
        let result = halfway.matmul(&other.upcast()?.unsqueeze(-1)?)?.select(-1, 0)?;
        let Some(bias) = bias else { return result.to_dtype(self.dtype()) };
        ensure!(*bias.sizes() == sizes[..1], Runtime, "expected {} biases, got shape {:?}", sizes[0], bias.sizes());
        result.add(bias)?.to_dtype(self.dtype())
    }
}
