//! Matrix products.

use crate::backend::{Call, Primitive, submit};
use crate::dtype::{C128, DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::{Dims, Geometry, broadcast_into};
use crate::ops::pointwise::arithmetic::{MUL, checked_factor};
use crate::record::{Out, input, is_recorded, record_rule, with_tangent};
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// A matrix of many rows takes a batch of such narrow ones as a single product, so that it is read only once.
const FEW_COLUMNS: usize = 12;
const MANY_ROWS: usize = 48;

fn conjugate(number: Scalar) -> Scalar {
    if let Scalar::Complex(_) = number { C128::from_scalar(number).conj().into() } else { number }
}

/// The shape of the product of two batches of matrices.
#[inline]
fn product_shape(a: &Snapshot, b: &Snapshot) -> Result<Dims> {
    ensure!(a.dtype() == b.dtype(), Runtime, "expected tensors of the same dtype, got {} and {}", a.dtype(), b.dtype());
    ensure!(a.dtype() != DType::Bool, Runtime, "expected numbers, got bool");
    let ([a_batch @ .., m, a_inner], [b_batch @ .., b_inner, n]) = (a.sizes(), b.sizes()) else {
        bail!(Runtime, "expected matrices, got shapes {} and {}", a.shape(), b.shape())
    };
    ensure!(a_inner == b_inner, Runtime, "expected shapes that can be multiplied, got {} and {}", a.shape(), b.shape());
    let mut sizes = Dims::from_slice(a_batch);
    if !b_batch.is_empty() {
        broadcast_into(&mut sizes, b_batch)?;
    }
    sizes.extend_from_slice(&[*m, *n]);
    Ok(sizes)
}

/// A vector as a matrix, with a size of 1 at `dim`.
#[inline(always)]
fn as_matrices(factor: &Tensor, dim: usize) -> Result<Snapshot> {
    let memory = factor.snapshot()?;
    if memory.ndim() == 1 { memory.view(|layout| layout.unsqueeze(dim)) } else { Ok(memory) }
}

/// `alpha * a @ b + beta * addend` for batches of matrices. A vector counts as a row on the left and as a column on the
/// right, and leaves no dimension in the result.
fn product(a: &Tensor, b: &Tensor, alpha: Scalar, addend: Option<(&Tensor, Scalar)>) -> Result<Tensor> {
    let (left, right, is_vector) = (as_matrices(a, 0)?, as_matrices(b, 1)?, [a, b].map(|x| x.ndim() == 1));
    let matrices = left.new_empty(&product_shape(&left, &right)?, left.dtype())?;
    let (mut bias, mut accumulate) = (None, false);
    if let Some((addend, beta)) = addend {
        a.check_same_dtype(addend)?;
        let given = addend.snapshot()?;
        let given = if is_vector[1] && given.ndim() > 0 { given.view(|x| x.unsqueeze(x.ndim()))? } else { given };
        let expanded = || given.view(|layout| layout.expand(matrices.sizes()));
        if given.sizes() != &matrices.sizes()[matrices.ndim() - 1..] {
            expanded()?;
        }
        bias = match () {
            _ if beta.equals(1.0) => Some(given),
            _ if !beta.is_nonzero() => {
                matrices.device().check_same(given.device())?;
                None
            }
            _ if given.numel() < matrices.numel() => Some(Tensor::from_snapshot(given).mul(beta)?.snapshot()?),
            _ => {
                let [addend, result] = [expanded()?, matrices.clone()].map(Tensor::from_snapshot);
                MUL.apply(&[(&addend).into(), beta.into()], Out::Into(&result))?;
                accumulate = true;
                None
            }
        };
    }
    let reads = [(&left).into(), (&right).into(), bias.as_ref().into()];
    submit(Call::new(Primitive::Gemm { alpha, accumulate }, &[&matrices], &reads))?;
    let result = if is_vector == [false; 2] {
        matrices
    } else {
        let kept = |&dim: &usize| (dim + 2).checked_sub(matrices.ndim()).is_none_or(|side| !is_vector[side]);
        matrices.view(|layout| {
            layout.pick((0..matrices.ndim()).filter(kept));
            Ok(())
        })?
    };
    // A gradient laid out like its input, a transposed weight for one, accumulates without a copy.
    let is_transposed = [&left, &right].map(|x| x.strides[x.ndim() - 2] == 1 && x.strides[x.ndim() - 1] > 1);
    let inputs = [a.into(), b.into(), addend.map_or(0.into(), |(addend, _)| addend.into())];
    let beta = addend.map_or(1.into(), |(_, beta)| conjugate(beta));
    let gradient = move |context: &Context, which: usize| {
        let grad = context.grad();
        if which == 2 {
            return if beta.is_nonzero() { grad.scaled(beta) } else { grad.zero_gradient() };
        }
        let (other, alpha) = (context.input(1 - which)?, conjugate(alpha));
        let sums_samples = !context.summed_levels(which).is_empty();
        // Against a vector nothing is summed.
        match (is_vector[which], is_vector[1 - which], which) {
            (true, true, _) => return grad.scaled(alpha)?.mul_conj(&other),
            _ if sums_samples => {}
            (false, true, 0) => return grad.scaled(alpha)?.unsqueeze(-1)?.mul_conj(&other),
            (false, true, _) => return grad.scaled(alpha)?.unsqueeze(-2)?.mul_conj(&other.unsqueeze(-1)?),
            _ => {}
        }
        let lost = [-2, -1][which];
        let (summed, grad) = ([-1, -2][which], if is_vector[which] { grad.unsqueeze(lost)? } else { grad.clone() });
        let (grad, other) = match is_vector[1 - which] {
            true => (grad.unsqueeze(summed)?, other.conj()?.unsqueeze(lost)?),
            false => (grad, other.adjoint()?),
        };
        let [grad, other] = context.with_samples_summed(which, (grad, summed), (other, lost))?;
        let (a, b) = if which == 0 { (grad, other) } else { (other, grad) };
        let [a, b] = with_batches_summed(a, b, context.sizes(which))?;
        match () {
            _ if is_vector[which] => product(&a, &b, alpha, None)?.squeeze(Some(&[lost])),
            _ if is_transposed[which] => product(&b.mt()?, &a.mt()?, alpha, None)?.mt(),
            _ => product(&a, &b, alpha, None),
        }
    };
    let tangent = move |context: &Context, given: &[Option<Tensor>]| {
        let mut total = given[2].clone().filter(|_| beta.is_nonzero()).map(|addend| (addend, conjugate(beta)));
        for (which, tangent) in given[..2].iter().enumerate().filter_map(|(at, own)| Some((at, own.as_ref()?))) {
            let (other, addend) = (context.input(1 - which)?, total.as_ref().map(|(addend, beta)| (addend, *beta)));
            let [a, b] = if which == 0 { [tangent, &other] } else { [&other, tangent] };
            let sum = match addend {
                Some((addend, beta)) if is_vector[0] => product(a, b, alpha, None)?.add(&addend.scaled(beta)?)?,
                _ => product(a, b, alpha, addend)?,
            };
            total = Some((sum, 1.into()));
        }
        total.map_or_else(|| context.grad().zero_gradient(), |(total, beta)| total.scaled(beta))
    };
    let (reads, result) = ([input(1), input(0)], Tensor::from_snapshot(result));
    record_rule("matmul", &inputs, &reads, result, || with_tangent(gradient, tangent))
}

/// The factors of the gradient for an operand of these `sizes`. The batch dimensions along which that was broadcast
/// join the sum, unless a matrix for each would take less memory than rearranging the factors does.
fn with_batches_summed(a: Tensor, b: Tensor, sizes: &[usize]) -> Result<[Tensor; 2]> {
    let batch = a.ndim().max(b.ndim()) - 2;
    if batch == 0 {
        return Ok([a, b]);
    }
    let (left, right) = (a.with_rank(batch + 2)?, b.with_rank(batch + 2)?);
    let (own, others) = (left.sizes(), right.sizes());
    let (m, k, n) = (own[batch], own[batch + 1], others[batch + 1]);
    let is_broadcast = |dim: usize| (dim + sizes.len()).checked_sub(batch + 2).is_none_or(|dim| sizes[dim] == 1);
    let (summed, kept): (Vec<usize>, Vec<usize>) =
        (0..batch).partition(|&dim| is_broadcast(dim) && own[dim] != 1 && own[dim] == others[dim]);
    if summed.is_empty() || m.saturating_mul(n) <= k.saturating_mul(m + n) / 2 {
        return Ok([a, b]);
    }
    let depth = summed.iter().fold(k, |depth, &dim| depth * own[dim]);
    let as_rows = |factor: &Tensor| {
        let mut sizes = factor.sizes();
        summed.iter().for_each(|&dim| sizes[dim] = 1);
        sizes[batch + 1] = depth;
        factor.permuted([&kept[..], &[batch], &summed, &[batch + 1]].concat().into())?.reshaped(&sizes)
    };
    Ok([as_rows(&left)?, as_rows(&right.mt()?)?.mt()?])
}

impl Tensor {
    pub(crate) fn check_rank(&self, role: &str, ndim: usize) -> Result<()> {
        ensure!(
            self.ndim() == ndim,
            Runtime,
            "expected {role} to have {ndim} dimensions, got shape {:?}",
            self.sizes()
        );
        Ok(())
    }

    /// A vector counts as a row on the left and as a column on the right; batch dimensions broadcast.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        match (self.ndim(), other.ndim()) {
            (0, _) | (_, 0) => bail!(Runtime, "expected tensors with at least one dimension, got a 0-dim one"),
            (3.., 2) => self.by_rows(|rows| product(rows, other, 1.into(), None)),
            (2, 3..)
                if other.size(-1)? <= FEW_COLUMNS
                    && self.size(0)? >= MANY_ROWS
                    && self.size(1)? == other.size(-2)? =>
            {
                other.mt()?.by_rows(|columns| product(columns, &self.t()?, 1.into(), None))?.mt()?.contiguous()
            }
            _ => product(self, other, 1.into(), None),
        }
    }

    /// Applies a product to all the rows of a batch as one matrix.
    fn by_rows(&self, multiply: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let mut sizes = self.sizes();
        let Some(width) = sizes.pop() else {
            bail!(Runtime, "expected a tensor with at least one dimension, got a 0-dim one")
        };
        if sizes.len() == 1 {
            return multiply(self);
        }
        let result = multiply(&self.reshaped(&[sizes.iter().product(), width])?)?;
        sizes.push(result.size(1)?);
        result.reshaped(&sizes)
    }

    /// `matmul` for operands of exactly these ranks, whose batches do not broadcast.
    pub(crate) fn matmul_of_ranks(&self, other: &Tensor, ranks: [usize; 2]) -> Result<Tensor> {
        self.check_factors(other, ranks)?;
        self.matmul(other)
    }

    pub(crate) fn check_factors(&self, other: &Tensor, [own_rank, other_rank]: [usize; 2]) -> Result<()> {
        self.check_rank("the first factor", own_rank)?;
        other.check_rank("the second factor", other_rank)?;
        let (own, others) = (self.size(0)?, other.size(0)?);
        ensure!(own_rank < 3 || own == others, Runtime, "expected batches of the same size, got {own} and {others}");
        Ok(())
    }

    /// `beta * self + alpha * a @ b` for factors of these ranks. NaN does not spread from a term whose factor is 0.
    pub(crate) fn add_matmul(
        &self,
        a: &Tensor,
        b: &Tensor,
        ranks: [usize; 2],
        beta: Scalar,
        alpha: Scalar,
    ) -> Result<Tensor> {
        a.check_factors(b, ranks)?;
        let factor = |name, factor: Scalar| match (!factor.dtype().is_complex() || factor.equals(factor.real()))
            && factor.fits(self.dtype())
        {
            true => Ok(factor.cast(self.dtype().computed())),
            false => checked_factor(name, factor, self.dtype()),
        };
        let (beta, alpha) = (factor("beta", beta)?, factor("alpha", alpha)?);
        if !alpha.is_nonzero() {
            return product(&a.copied()?.fill(0)?, &b.copied()?.fill(0)?, alpha, Some((self, beta)));
        }
        product(a, b, alpha, Some((self, beta)))
    }

    /// The usual layer of inference, with no tensors for its views. Operands that do not agree are left to the general way.
    fn unrecorded_linear(&self, weight: &Tensor, bias: Option<&Tensor>) -> Result<Option<Tensor>> {
        if is_recorded(&[self.into(), weight.into(), bias.map_or(0.into(), Into::into)]) || !self.dtype().is_float() {
            return Ok(None);
        }
        let (input, weight, bias) = (self.snapshot()?, weight.snapshot()?, bias.map(Tensor::snapshot).transpose()?);
        let (&[n, k], Some((&width, batch))) = (weight.sizes(), input.sizes().split_last()) else { return Ok(None) };
        let agrees = width == k
            && weight.dtype() == input.dtype()
            && bias.as_ref().is_none_or(|bias| bias.sizes() == [n] && bias.dtype() == input.dtype());
        let m = batch.iter().product();
        let Some(rows) = input.reshaped(&[m, k]).filter(|_| agrees) else { return Ok(None) };
        let columns = weight.view(|layout| {
            layout.pick([1, 0].into_iter());
            Ok(())
        })?;
        let (rows, matrix) = (input.laid_out(rows)?, input.new_empty(&[m, n], input.dtype())?);
        let reads = [(&rows).into(), (&columns).into(), bias.as_ref().into()];
        submit(Call::new(Primitive::Gemm { alpha: 1.into(), accumulate: false }, &[&matrix], &reads))?;
        if batch.len() == 1 {
            return Ok(Some(Tensor::from_snapshot(matrix)));
        }
        let mut sizes = Dims::from_slice(batch);
        sizes.push(n);
        Ok(Some(Tensor::from_snapshot(matrix.laid_out(Geometry::contiguous(&sizes)?)?)))
    }

    /// `self @ weight.T + bias`.
    pub fn linear(&self, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        if let Some(result) = self.unrecorded_linear(weight, bias)? {
            return Ok(result);
        }
        if weight.ndim() == 2 && bias.is_none_or(|bias| bias.ndim() <= 1) {
            return self.by_rows(|rows| product(rows, &weight.t()?, 1.into(), bias.map(|bias| (bias, 1.into()))));
        }
        let result = self.matmul(&weight.t()?)?;
        bias.map_or(Ok(result.clone()), |bias| result.add(bias))
    }

    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        self.check_factors(other, [1, 1])?;
        self.unsqueeze(1)?.mul(other)
    }
}
