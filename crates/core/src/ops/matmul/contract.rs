//! Products of tensors that are a matrix product, or a pointwise one, in another shape.

use super::spans;
use crate::error::Result;
use crate::geometry::{DimSet, Dims};
use crate::ops::shape::view::existing_dim;
use crate::record::{input, record};
use crate::tensor::Tensor;

/// The elements of what `bilinear` holds between its two products.
const HALFWAY: usize = 1 << 19;

/// `x[n] @ weight[o] @ y[n]` for each `n` and `o`, a few matrices of the weight at a time. Only that may be narrow.
fn bilinear_forms(x: &Tensor, y: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let (count, outputs, width) = (x.size(0)?, weight.size(0)?, x.size(1)?);
    let forms = |x: &Tensor, y: &Tensor, matrices: &Tensor| {
        let halfway = y.matmul(&matrices.upcast()?.flatten(0, 1)?.t()?)?;
        halfway.reshaped(&[count, matrices.size(0)?, width])?.matmul(&x.unsqueeze(2)?)?.select(2, 0)
    };
    let step = x.block_len(HALFWAY / x.numel().max(1));
    if step >= outputs {
        return forms(x, y, weight);
    }
    let result = x.new_zeros(&[count, outputs])?;
    for (start, len) in spans(outputs, step) {
        let found = forms(&x.detach(), &y.detach(), &weight.detach().narrow(0, start, len)?)?;
        result.narrow(1, start, len)?.copy_from(&found)?;
    }
    let reads = [input(1) | input(2), input(0) | input(2), input(0) | input(1)];
    record("bilinear", &[x.into(), y.into(), weight.into()], &reads, result, move |context, which| {
        let (grad, conjugate) = (context.grad(), |at: usize| context.input(at)?.conj());
        if which < 2 {
            let order = [[1, 0, 2], [2, 0, 1]][which];
            return bilinear_forms(grad, &conjugate(1 - which)?, &conjugate(2)?.permute(&order)?);
        }
        let (x, y, result) = (conjugate(0)?.unsqueeze(1)?, conjugate(1)?, grad.new_zeros(context.sizes(2))?);
        for (start, len) in spans(outputs, step) {
            let scaled = grad.narrow(1, start, len)?.unsqueeze(2)?.mul(&x)?.flatten(1, 2)?;
            let matrices = result.narrow(0, start, len)?;
            matrices.copy_from(&scaled.t()?.matmul(&y)?.reshaped(&matrices.sizes())?)?;
        }
        Ok(result)
    })
}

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
        let leading = &a[..a.len() - 1];
        let rows = |x: &Tensor| x.upcast()?.reshaped(&[leading.iter().product(), x.size(-1)?]);
        let result = bilinear_forms(&rows(self)?, &rows(other)?, weight)?.reshaped(&[leading, &sizes[..1]].concat())?;
        let Some(bias) = bias else { return result.to_dtype(self.dtype()) };
        ensure!(*bias.sizes() == sizes[..1], Runtime, "expected {} biases, got shape {:?}", sizes[0], bias.sizes());
        result.add(bias)?.to_dtype(self.dtype())
    }
}
