//! Matrix products.

use crate::backend::{Call, Primitive, submit};
use crate::dtype::{C128, DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::{Dims, broadcast_into};
use crate::ops::pointwise::arithmetic::checked_factor;
use crate::record::{input, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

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

/// On the CPU, a complex product with many contiguous rows is quickest as one real product: of the parts as they lie,
/// and a 2 x 2 block for each element of `b`.
fn as_real_product([out, a]: [&Snapshot; 2], b: &Snapshot) -> Option<Result<[Snapshot; 3]>> {
    let suits = matches!(a.dtype(), DType::C64 | DType::C128) && a.device() == crate::Device::Cpu && a.is_contiguous();
    (suits && a.sizes[a.ndim() - 2] >= 32 && a.numel() > 0 && out.numel() > 0).then(|| {
        let parts = |rows: &Snapshot| Tensor::from_snapshot(rows.clone()).view_as_real()?.flatten(-2, -1)?.snapshot();
        let b = Tensor::from_snapshot(b.clone());
        let turned = b.imag()?.neg()?.complex(&b.real()?)?;
        Ok([
            parts(out)?,
            parts(a)?,
            parts(&crate::ops::stack(&[b, turned], -2)?.flatten(-3, -2)?.contiguous()?.snapshot()?)?,
        ])
    })
}

/// `alpha * a @ b + addend` for batches of matrices.
fn product(a: &Tensor, b: &Tensor, alpha: Scalar, addend: Option<&Tensor>) -> Result<Tensor> {
    let (left, right) = (a.snapshot()?, b.snapshot()?);
    let result = left.new_empty(&product_shape(&left, &right)?, left.dtype())?;
    if let Some(addend) = addend {
        a.check_same_dtype(addend)?;
    }
    let bias = addend.map(Tensor::snapshot).transpose()?;
    bias.iter().try_for_each(|bias| crate::Geometry::clone(bias).expand(result.sizes()))?;
    let gemm = |[out, a, b]: [&Snapshot; 3], bias: Option<&Snapshot>, accumulate| {
        submit(Call::new(Primitive::Gemm { alpha, accumulate }, &[out], &[a.into(), b.into(), bias.into()]))
    };
    match (!matches!(alpha, Scalar::Complex(_))).then(|| as_real_product([&result, &left], &right)).flatten() {
        None => gemm([&result, &left, &right], bias.as_ref(), false)?,
        Some(real) => {
            bias.iter().try_for_each(|bias| result.assign(bias))?;
            gemm(real?.each_ref(), None, bias.is_some())?
        }
    }
    // A gradient laid out like its input, a transposed weight for one, accumulates without a copy.
    let is_transposed = [&left, &right].map(|x| x.strides[x.ndim() - 2] == 1 && x.strides[x.ndim() - 1] > 1);
    let inputs = [a.into(), b.into(), addend.map_or(0.into(), Into::into)];
    record("matmul", &inputs, &[input(1), input(0)], Tensor::from_snapshot(result), move |context, which| {
        let grad = context.grad().clone();
        let (a, b) = match which {
            0 => (grad, context.input(1)?.adjoint()?),
            1 => (context.input(0)?.adjoint()?, grad),
            _ => return Ok(grad),
        };
        let alpha = conjugate(alpha);
        if is_transposed[which] { product(&b.mt()?, &a.mt()?, alpha, None)?.mt() } else { product(&a, &b, alpha, None) }
    })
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
            (_, 1) => self.matmul(&other.unsqueeze(1)?)?.squeeze(Some(&[-1])),
            (1, _) => self.unsqueeze(0)?.matmul(other)?.squeeze(Some(&[-2])),
            (3.., 2) => self.by_rows(|rows| product(rows, other, 1.into(), None)),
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
        if ranks[1] == 1 {
            let column = self.with_rank(1)?.unsqueeze(-1)?;
            return column.add_matmul(a, &b.unsqueeze(1)?, [2, 2], beta, alpha)?.squeeze(Some(&[1]));
        }
        let factor = |name, factor: Scalar| match (!factor.dtype().is_complex() || factor.equals(factor.real()))
            && factor.fits(self.dtype())
        {
            true => Ok(factor.cast(self.dtype().computed())),
            false => checked_factor(name, factor, self.dtype()),
        };
        let (beta, alpha) = (factor("beta", beta)?, factor("alpha", alpha)?);
        let addend = if beta.is_nonzero() { self.scaled(beta)? } else { self.copied()?.fill(0)? };
        if !alpha.is_nonzero() {
            return product(&a.copied()?.fill(0)?, &b.copied()?.fill(0)?, alpha, Some(&addend));
        }
        product(a, b, alpha, Some(&addend))
    }

    /// `self @ weight.T + bias`.
    pub fn linear(&self, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        if weight.ndim() == 2 && bias.is_none_or(|bias| bias.ndim() <= 1) {
            return self.by_rows(|rows| product(rows, &weight.t()?, 1.into(), bias));
        }
        let result = self.matmul(&weight.t()?)?;
        bias.map_or(Ok(result.clone()), |bias| result.add(bias))
    }

    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        self.check_factors(other, [1, 1])?;
        self.unsqueeze(1)?.mul(other)
    }
}
