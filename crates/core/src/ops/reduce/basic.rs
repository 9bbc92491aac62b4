//! Sums, products, extrema and logical reductions.

use super::ReducedDims;
use super::kernels::{CHECKSUM, MAX, MIN, NONZEROS, PRODUCT};
use crate::backend::ReduceOp;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MemoryFormat};
use crate::ops::cat;
use crate::ops::pointwise::division::DIV;
use crate::record::{OUTPUT, Out, input, record};
use crate::tensor::Tensor;

impl DType {
    fn logical(self) -> DType {
        if self == DType::U8 { DType::U8 } else { DType::Bool }
    }

    /// The dtype that elements are told from zero in.
    fn counted(self) -> DType {
        if self.is_float() || self == DType::I64 { self.computed() } else { DType::Bool }
    }

    /// The dtype of a sum or product, unless the caller names one.
    pub(crate) fn accumulated(self) -> DType {
        if self.is_inexact() || self == DType::U64 { self } else { DType::I64 }
    }
}

impl Tensor {
    pub fn sum(&self, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        let dtype = dtype.unwrap_or_else(|| self.dtype().accumulated());
        ReducedDims::new(dims, keepdim, self.ndim())?.sum(self, dtype, dtype)
    }

    pub fn sum_all(&self) -> Result<Tensor> {
        self.sum(&[], false, None)
    }

    /// Sums away what broadcasting from `sizes` would add.
    pub fn sum_to(&self, sizes: &[usize]) -> Result<Tensor> {
        let own = self.sizes();
        if *own == *sizes {
            return Ok(self.clone());
        }
        let mut expanded = Geometry::contiguous(sizes)?;
        expanded.expand(&own)?;
        let dims: Dims<i64> = (0..own.len()).filter(|&dim| expanded.strides[dim] == 0).map(|dim| dim as i64).collect();
        self.sum(&dims, true, None)?.reshaped(sizes)
    }

    pub fn nansum(&self, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        let dtype = dtype.unwrap_or_else(|| self.dtype().accumulated());
        ReducedDims::new(dims, keepdim, self.ndim())?.nansum(self, dtype, dtype)
    }

    pub fn prod(&self, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        let (reduced, dtype) =
            (ReducedDims::new(dims, keepdim, self.ndim())?, dtype.unwrap_or(self.dtype().accumulated()));
        record(
            "prod",
            &[self.into()],
            &[input(0)],
            reduced.accumulate(&PRODUCT, self, dtype, dtype)?,
            move |context, _| {
                let (grad, values) = (reduced.restore(context.grad(), context.sizes(0))?, context.input(0)?);
                let quick = match context.differentiable {
                    true => None,
                    false => values.detach().product_gradient(&grad.detach(), reduced)?,
                };
                quick.map_or_else(|| grad.mul_conj(&values.product_of_others(reduced)?), Ok)
            },
        )
    }

    /// The gradient as the whole product over each factor, unless a product is out of range and the others' may not be.
    fn product_gradient(&self, grad: &Tensor, reduced: ReducedDims) -> Result<Option<Tensor>> {
        const LEAST: f64 = f64::MIN_POSITIVE;
        // It leaves room for the gradient as a factor.
        const GREATEST: f64 = 1e250;
        if self.numel() == 0 || grad.dtype().is_complex() != self.dtype().is_complex() {
            return Ok(None);
        }
        let (dtype, reduced) = (self.dtype(), reduced.keeping());
        let product = reduced.accumulate(&PRODUCT, self, dtype, dtype.widest())?;
        let size = product.abs()?;
        if size.may_leave(LEAST, GREATEST)? {
            // Beside factors that are not tiny, a product that vanishes leaves the others' to vanish too.
            let least_factor = if dtype.real() == DType::F64 { 1e-3 } else { 1e-45 };
            let least = self.extreme_magnitude(false, reduced)?.to_dtype(DType::F64)?;
            let vanishes = size.lt(LEAST)?.logical_and(&least.ge(least_factor)?)?;
            let is_exact = size.is_within(LEAST, GREATEST)?;
            if vanishes.logical_or(&is_exact)?.logical_not()?.may_hold()? {
                return Ok(None);
            }
        }
        grad.mul_conj(&product)?.wide_quotient(&self.conj()?).map(Some)
    }

    /// Whether these numbers are known to keep their digits in single precision, or to vanish over any such divisor.
    pub(super) fn fits_single(&self) -> Result<bool> {
        let size = self.detach().abs()?;
        Ok(!size.lt(1e-91)?.where_(1.0, &size)?.may_leave(1e-37, 1e38)?)
    }

    /// These few numbers in double precision, over each of `factors` and in their dtype. It has no history.
    fn wide_quotient(&self, factors: &Tensor) -> Result<Tensor> {
        let dtype = factors.dtype();
        if dtype == dtype.widest() || dtype == dtype.computed() && self.fits_single()? {
            return self.to_dtype(dtype)?.div(factors);
        }
        // With a dimension, the wide operand decides the dtype of the division.
        let (wide, result) = (self.with_rank(factors.ndim())?, factors.empty_like(dtype, MemoryFormat::Preserve)?);
        DIV.apply(&[(&wide).into(), factors.into()], Out::Into(&result))
    }

    /// For each element the product of the rest of its group, found without dividing by what may be zero.
    fn product_of_others(&self, reduced: ReducedDims) -> Result<Tensor> {
        if self.numel() == 0 {
            return self.zero_gradient();
        }
        let (lanes, order) = reduced.gathered(self)?;
        let others = lanes.product_beside()?;
        let (own, ndim) = (self.sizes(), order.len() as i64);
        let destination: Dims<i64> = order.iter().map(|&dim| dim as i64).collect();
        others
            .reshaped(&order.iter().map(|&dim| own[dim]).collect::<Dims>())?
            .movedim(&(0..ndim).collect::<Dims<i64>>(), &destination)
    }

    /// The product of the other elements in the last dimension, which is not empty.
    pub(crate) fn product_beside(&self) -> Result<Tensor> {
        self.product_before(-1)?.mul(&self.flip(&[-1])?.product_before(-1)?.flip(&[-1])?)
    }

    /// The product of the elements before each one along `dim`, which is not empty.
    pub(crate) fn product_before(&self, dim: i64) -> Result<Tensor> {
        let ones = self.new_full(&self.narrow(dim, 0, 1)?.sizes(), 1.into())?;
        cat(&[ones, self.slice(dim, None, Some(-1), 1)?], dim)?.cumprod(dim, None)
    }

    /// The greatest element; NaN if there is one. Ties share the gradient.
    pub fn amax(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.extremum("amax", &MAX, dims, keepdim)
    }

    pub fn amin(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.extremum("amin", &MIN, dims, keepdim)
    }

    fn extremum(&self, name: &'static str, op: &'static ReduceOp, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let values = self.snapshot()?;
        let (reduced, dtype) = (ReducedDims::new(dims, keepdim, values.ndim())?, values.dtype());
        if reduced.count(values.sizes()) == 0 {
            let kind = if dims.is_empty() { crate::ErrorKind::Runtime } else { crate::ErrorKind::Index };
            return Err(crate::Error::new(
                kind,
                format_args!("expected elements to choose from, got shape {}", values.shape()),
            ));
        }
        let result = reduced.reduce(op, &values, dtype.computed(), dtype, None)?;
        self.share_among_ties(name, reduced, result)
    }

    /// Records `chosen` as one element of each group, whose gradient the elements equal to it share.
    pub(in crate::ops) fn share_among_ties(
        &self,
        name: &'static str,
        reduced: ReducedDims,
        chosen: Tensor,
    ) -> Result<Tensor> {
        record(name, &[self.into()], &[input(0) | OUTPUT], chosen, move |context, _| {
            let (values, sizes) = (context.input(0)?.detach(), context.sizes(0));
            let chosen = reduced.restore(&context.output()?.detach(), sizes)?;
            let count = reduced.keeping().count_ties(&values, &chosen)?;
            values.if_tied(&chosen, &reduced.restore(context.grad(), sizes)?.div(&count)?)
        })
    }

    /// Whether all elements of each group are not zero, or else some.
    fn holds_for(&self, every: bool, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let values = self.snapshot()?;
        let (reduced, dtype) = (ReducedDims::new(dims, keepdim, values.ndim())?, values.dtype());
        // Counting reads wide elements where they lie, which repays a further step if there are many.
        let count = reduced.count(values.sizes());
        if dtype.counted() == DType::Bool || count < 32 || every && values.numel() < 4096 {
            return reduced.reduce(if every { &MIN } else { &MAX }, &values, DType::Bool, dtype.logical(), None);
        }
        let found =
            reduced.reduce(&NONZEROS, &values, dtype.counted(), if every { DType::I64 } else { DType::Bool }, None)?;
        if every { found.eq(count) } else { Ok(found) }
    }

    /// Whether all elements are non-zero. As in PyTorch, `uint8` keeps its dtype.
    pub fn all(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.holds_for(true, dims, keepdim)
    }

    pub fn any(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.holds_for(false, dims, keepdim)
    }

    pub fn all_true(&self) -> Result<bool> {
        Ok(self.all(&[], false)?.item()?.is_nonzero())
    }

    pub fn any_true(&self) -> Result<bool> {
        Ok(self.any(&[], false)?.item()?.is_nonzero())
    }

    /// An `int64` that all but surely differs between two tensors of one layout and device unless their bits agree.
    pub fn checksum(&self) -> Result<Tensor> {
        let values = self.snapshot()?.view(|geometry| {
            let Geometry { sizes, strides, .. } = geometry;
            sizes
                .iter_mut()
                .zip(strides)
                .filter(|(_, stride)| **stride == 0)
                .for_each(|(size, _)| *size = 1.min(*size));
            Ok(())
        })?;
        let values = if values.is_dense() { values } else { values.duplicate(values.dtype(), false)? };
        let word = [DType::U8, DType::I16, DType::I32][values.dtype().real().size().min(4).ilog2() as usize];
        let per_element = values.dtype().size() / word.size();
        let words = values.view_as(word, |geometry| {
            Geometry::new(&[geometry.numel() * per_element], &[1], geometry.offset * per_element)
                .map(|flat| *geometry = flat)
        })?;
        ReducedDims::new(&[], false, 1)?.reduce(&CHECKSUM, &words, word, DType::I64, None)
    }

    pub fn count_nonzero(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let values = self.snapshot()?;
        let reduced = ReducedDims::new(dims, keepdim, values.ndim())?;
        reduced.reduce(&NONZEROS, &values, values.dtype().counted(), DType::I64, None)
    }
}
