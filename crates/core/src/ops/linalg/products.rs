//! Products and arrangements that need no factorisation.

use crate::backend::{Call, Primitive, submit, supports};
use crate::error::Result;
use crate::geometry::{broadcast_shapes, wrap_dim};
use crate::ops::{broadcast_tensors, stack};
use crate::record::{input, record};
use crate::tensor::Tensor;

/// Finding the cheapest order takes cubic time, so a longer chain goes in runs of this many.
const LONGEST_PLANNED: usize = 256;

/// The product of a chain of matrices, in the cheapest order. The first and the last may be vectors.
pub fn multi_dot(tensors: &[Tensor]) -> Result<Tensor> {
    ensure!(tensors.len() >= 2, Runtime, "expected at least two tensors, got {}", tensors.len());
    let (mut chain, last) = (tensors.to_vec(), tensors.len() - 1);
    let mut dropped = Vec::new();
    for (position, dim) in [(0, 0), (last, 1)].into_iter().filter(|&(position, _)| tensors[position].ndim() == 1) {
        chain[position] = chain[position].unsqueeze(dim)?;
        dropped.push(dim);
    }
    chain.iter().try_for_each(|matrix| matrix.check_rank("each factor", 2))?;
    while chain.len() > 1 {
        chain = chain.chunks(LONGEST_PLANNED).map(cheapest_product).collect::<Result<_>>()?;
    }
    chain[0].squeeze(Some(&dropped))
}

fn cheapest_product(chain: &[Tensor]) -> Result<Tensor> {
    let count = chain.len();
    let sizes: Vec<f64> = chain
        .iter()
        .map(|matrix| matrix.sizes()[0])
        .chain([chain[count - 1].sizes()[1]])
        .map(|size| size as f64)
        .collect();
    // For each run of factors, its least cost and the first factor of its right half.
    let mut best = vec![vec![(0.0, 0); count]; count];
    for (first, last) in (1..count).flat_map(|len| (0..count - len).map(move |first| (first, first + len))) {
        let cost = |split: usize| {
            best[first][split - 1].0 + best[split][last].0 + sizes[first] * sizes[split] * sizes[last + 1]
        };
        best[first][last] =
            (first + 1..=last).map(|split| (cost(split), split)).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    }
    fn product(chain: &[Tensor], best: &[Vec<(f64, usize)>], first: usize, last: usize) -> Result<Tensor> {
        if first == last {
            return Ok(chain[first].clone());
        }
        let split = best[first][last].1;
        product(chain, best, first, split - 1)?.matmul(&product(chain, best, split, last)?)
    }
    product(chain, &best, 0, count - 1)
}

/// A matrix with the given ones along its diagonal. A vector counts as one row.
pub fn block_diag(tensors: &[Tensor]) -> Result<Tensor> {
    let Some(first) = tensors.first() else { return Tensor::empty(&[1, 0], Default::default()) };
    let (mut dtype, mut sizes) = (first.dtype(), [0usize; 2]);
    let blocks = tensors.iter().map(|tensor| tensor.with_rank(2)).collect::<Result<Vec<_>>>()?;
    for block in &blocks {
        block.check_rank("each block", 2)?;
        first.device().check_same(block.device())?;
        dtype = dtype.promote(block.dtype())?;
        sizes = [0, 1].map(|dim| sizes[dim].saturating_add(block.sizes()[dim]));
    }
    let (result, mut corner) = (Tensor::full(&sizes, 0.into(), first.options().with_dtype(dtype))?, [0; 2]);
    for block in &blocks {
        let [rows, cols] = [0, 1].map(|dim| block.sizes()[dim] as i64);
        result.narrow(0, corner[0], rows)?.narrow(1, corner[1], cols)?.copy_from(block)?;
        corner = [corner[0] + rows, corner[1] + cols];
    }
    Ok(result)
}

impl Tensor {
    /// Sums products over the last dimension of both, for every pair of positions in the others.
    pub fn inner(&self, other: &Tensor) -> Result<Tensor> {
        let (own, others) = (self.sizes(), other.sizes());
        let (Some((&len, rows)), Some((&other_len, cols))) = (own.split_last(), others.split_last()) else {
            return self.mul(other);
        };
        ensure!(
            len == other_len,
            Runtime,
            "expected last dimensions of the same size, got shapes {own:?} and {others:?}"
        );
        let [a, b] =
            [(self, rows), (other, cols)].map(|(tensor, outer)| tensor.reshaped(&[outer.iter().product(), len]));
        a?.matmul(&b?.t()?)?.reshaped(&[rows, cols].concat())
    }

    /// The inner products along `dim`, with this tensor conjugated.
    pub fn vecdot(&self, other: &Tensor, dim: i64) -> Result<Tensor> {
        self.check_same_dtype(other)?;
        self.dtype().check_inexact()?;
        if self.ndim() == 1 && self.sizes() == other.sizes() {
            return wrap_dim(dim, 1).and_then(|_| self.conj()?.matmul(other));
        }
        let compute = self.dtype().computed();
        self.conj()?.to_dtype(compute)?.mul(other)?.sum(&[dim], false, None)?.to_dtype(self.dtype())
    }

    /// The cross products along `dim`, or along the first dimension of size 3.
    pub fn cross(&self, other: &Tensor, dim: Option<i64>) -> Result<Tensor> {
        self.check_same_dtype(other)?;
        let (own, others) = (self.sizes(), other.sizes());
        let dim = dim
            .map_or_else(|| Ok(own.iter().position(|&size| size == 3).unwrap_or(0)), |dim| wrap_dim(dim, own.len()))?;
        let fits = own.len() == others.len() && own.get(dim) == Some(&3) && others[dim] == 3;
        ensure!(
            fits,
            Runtime,
            "expected the same rank, and size 3 in dimension {dim}, got shapes {own:?} and {others:?}"
        );
        let (a, b, kind) = (self.snapshot()?, other.snapshot()?, Primitive::Cross { dim });
        let reads = [(&a).into(), (&b).into()];
        if supports(&Call::new(kind, &[], &reads))? {
            let out = a.new_empty(&broadcast_shapes([&own, &others])?, a.dtype())?;
            submit(Call::new(kind, &[&out], &reads))?;
            let (inputs, dim) = ([self.into(), other.into()], Some(dim as i64));
            return record(
                "cross",
                &inputs,
                &[input(1), input(0)],
                Tensor::from_snapshot(out),
                move |context, which| {
                    let (other, grad) = (context.input(1 - which)?.conj()?, context.grad());
                    if which == 0 { other.cross(grad, dim) } else { grad.cross(&other, dim) }
                },
            );
        }
        let (both, compute) = (broadcast_tensors(&[self.clone(), other.clone()])?, self.dtype().computed());
        let (a, b) = (both[0].to_dtype(compute)?.unbind(dim as i64)?, both[1].unbind(dim as i64)?);
        let parts = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i].mul(&b[j])?.sub(&a[j].mul(&b[i])?));
        stack(&parts.into_iter().collect::<Result<Vec<_>>>()?, dim as i64)?.to_dtype(self.dtype())
    }
}
