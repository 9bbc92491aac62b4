//! Reductions over any set of dimensions. An empty list of dimensions means all of them.

pub(crate) mod differences;
mod kernels;
mod moments;
mod norm;
pub(crate) mod scan;
pub(crate) mod segment;
pub(crate) mod softmax;
pub(crate) mod statistics;

use kernels::{CHECKSUM, MAX, MIN, PRODUCT, QUICK_SUM, SUM};

use super::cat;
use super::pointwise::unsupported;
use crate::backend::small;
use crate::backend::{Call, Primitive, ReduceOp, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{DimSet, Dims, Geometry};
use crate::record::{OUTPUT, input, record};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// The dimensions that a reduction runs over, and whether the result keeps them.
#[derive(Clone, Copy)]
pub(super) struct ReducedDims {
    dims: DimSet,
    keepdim: bool,
}

impl ReducedDims {
    pub fn new(dims: &[i64], keepdim: bool, ndim: usize) -> Result<ReducedDims> {
        Ok(ReducedDims { dims: DimSet::or_all(dims, ndim)?, keepdim })
    }

    fn keeping(self) -> ReducedDims {
        ReducedDims { keepdim: true, ..self }
    }

    /// The result's shape.
    #[inline(always)]
    pub fn shape(self, sizes: &[usize]) -> Dims {
        let size = |(dim, &size): (usize, &usize)| {
            if self.dims.contains(dim) { self.keepdim.then_some(1) } else { Some(size) }
        };
        sizes.iter().enumerate().filter_map(size).collect()
    }

    /// How many elements go into each result.
    fn count(self, sizes: &[usize]) -> usize {
        sizes.iter().enumerate().filter(|(dim, _)| self.dims.contains(*dim)).map(|(_, size)| size).product()
    }

    /// Makes a result broadcast against an input of shape `sizes`.
    pub fn restore(self, result: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        if self.keepdim || result.ndim() == 0 {
            Ok(result.clone())
        } else {
            result.reshaped(&self.keeping().shape(sizes))
        }
    }

    /// The reduced dimensions moved to the end and joined into one, and the order of dimensions that this took.
    pub fn gathered(self, tensor: &Tensor) -> Result<(Tensor, Dims)> {
        let sizes = tensor.sizes();
        let mut order: Dims = (0..sizes.len()).collect();
        order.sort_by_key(|&dim| self.dims.contains(dim));
        let mut joined = ReducedDims { keepdim: false, ..self }.shape(&sizes);
        joined.push(self.count(&sizes));
        Ok((tensor.permuted(order.clone())?.reshaped(&joined)?, order))
    }

    fn reduce(
        self,
        op: &'static ReduceOp,
        values: &Snapshot,
        compute: DType,
        dtype: DType,
        centre: Option<&Snapshot>,
    ) -> Result<Tensor> {
        let Some(kernel) = (op.cpu)(compute) else {
            return Err(unsupported(values.dtype(), |dtype| (op.cpu)(dtype).is_some()));
        };
        let (ndim, len) = (values.ndim(), self.count(values.sizes()));
        let is_plain = centre.is_none() && values.dtype() == compute && values.device() == Device::Cpu;
        if is_plain
            && (1..=small::REDUCED[1]).contains(&len)
            && (1..=small::REDUCED[0] * len).contains(&values.numel())
            && values.is_contiguous()
        {
            let folded = || (0..ndim).map(|dim| self.dims.contains(dim));
            if folded().is_sorted() || folded().rev().is_sorted() {
                let ((result, to), count) = (Tensor::fresh(&self.shape(values.sizes()), dtype)?, values.numel() / len);
                // SAFETY: the folded dimensions all follow the others, or all precede them, and the sizes were checked.
                unsafe { small::reduce(kernel, (to, dtype), values, [count, len], folded().is_sorted()) };
                return Ok(result);
            }
        }
        let mut result = values.new_empty(&self.keeping().shape(values.sizes()), dtype)?;
        submit(Call::new(Primitive::Reduce { op, compute }, &[&result], &[values.into(), centre.into()]))?;
        if !self.keepdim {
            result = result.view(|geometry| {
                Geometry::contiguous(&self.shape(values.sizes())).map(|dropped| *geometry = dropped)
            })?;
        }
        Ok(Tensor::from_snapshot(result))
    }

    /// A sum or product of the values as `dtype` holds them, stored as `stored`.
    fn accumulate(self, op: &'static ReduceOp, tensor: &Tensor, dtype: DType, stored: DType) -> Result<Tensor> {
        let mut values = tensor.snapshot()?;
        let own = values.dtype();
        if own != dtype && (own.widest() != dtype.widest() || own.promote(dtype).is_ok_and(|common| common != dtype)) {
            values = tensor.detach().to_dtype(dtype)?.snapshot()?;
        }
        self.reduce(op, &values, values.dtype().computed(), stored, None)
    }

    fn sum(self, tensor: &Tensor, dtype: DType, stored: DType) -> Result<Tensor> {
        let op = if dtype.computed() == DType::F32 { &QUICK_SUM } else { &SUM };
        record("sum", &[tensor.into()], &[], self.accumulate(op, tensor, dtype, stored)?, move |context, _| {
            self.restore(context.grad(), context.sizes(0))?.broadcast_to(context.sizes(0))
        })
    }
}

impl DType {
    fn logical(self) -> DType {
        if self == DType::U8 { DType::U8 } else { DType::Bool }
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
        self.masked_fill(&self.isnan()?, 0)?.sum(dims, keepdim, dtype)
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
                reduced
                    .restore(context.grad(), context.sizes(0))?
                    .mul_conj(&context.input(0)?.product_of_others(reduced)?)
            },
        )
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
    pub(super) fn product_beside(&self) -> Result<Tensor> {
        self.product_before(-1)?.mul(&self.flip(&[-1])?.product_before(-1)?.flip(&[-1])?)
    }

    /// The product of the elements before each one along `dim`, which is not empty.
    pub(super) fn product_before(&self, dim: i64) -> Result<Tensor> {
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
    pub(super) fn share_among_ties(&self, name: &'static str, reduced: ReducedDims, chosen: Tensor) -> Result<Tensor> {
        record(name, &[self.into()], &[input(0) | OUTPUT], chosen, move |context, _| {
            let (values, sizes) = (context.input(0)?, context.sizes(0));
            let chosen = reduced.restore(&context.output()?, sizes)?;
            let ties = values.eq(&chosen)?.logical_or(&values.isnan()?.logical_and(&chosen.isnan()?)?)?;
            let count = reduced.keeping().sum(&ties, DType::I64, DType::I64)?;
            ties.where_(&reduced.restore(context.grad(), sizes)?.div(&count)?, 0)
        })
    }

    fn reduce_as_bool(&self, op: &'static ReduceOp, dims: &[i64], keepdim: bool, dtype: DType) -> Result<Tensor> {
        let values = self.snapshot()?;
        ReducedDims::new(dims, keepdim, values.ndim())?.reduce(op, &values, DType::Bool, dtype, None)
    }

    /// Whether all elements are non-zero. As in PyTorch, `uint8` keeps its dtype.
    pub fn all(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.reduce_as_bool(&MIN, dims, keepdim, self.dtype().logical())
    }

    pub fn any(&self, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        self.reduce_as_bool(&MAX, dims, keepdim, self.dtype().logical())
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
        self.reduce_as_bool(&SUM, dims, keepdim, DType::I64)
    }
}
