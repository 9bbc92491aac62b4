//! Reductions over any set of dimensions. An empty list of dimensions means all of them.

pub(crate) mod basic;
pub(crate) mod differences;
mod formulas;
mod hash;
pub(crate) mod histogram;
mod kernels;
mod moments;
mod norm;
pub(crate) mod scan;
pub(crate) mod segment;
pub(crate) mod softmax;
pub(crate) mod statistics;

use kernels::{NAN_SUM, QUICK_SUM, SUM, TIES};

use super::pointwise::unsupported;
use crate::backend::small;
use crate::backend::{Call, Primitive, ReduceOp, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{DimSet, Dims, Geometry};
use crate::record::{input, record};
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

    /// How many elements precede the reduced dimensions, are in them and follow them, if they are neighbours.
    #[inline]
    fn as_matrices(self, sizes: &[usize]) -> Option<[usize; 3]> {
        let (mut parts, mut part) = ([1; 3], 0);
        for (dim, &size) in sizes.iter().enumerate() {
            part = match (self.dims.contains(dim), part) {
                (true, 2) => return None,
                (true, _) => 1,
                (false, 0) => 0,
                (false, _) => 2,
            };
            parts[part] *= size;
        }
        Some(parts)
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
        let is_plain = centre.is_none() && values.dtype() == compute && values.device() == Device::Cpu;
        if is_plain
            && let Some(sizes) = self.as_matrices(values.sizes())
            && small::can_reduce(sizes)
            && values.is_contiguous()
            && !values.is_batched()
        {
            // The engine may add in another order, so this waits for a queue rather than joining it.
            values.buffer().settle(crate::storage::Access::Read)?;
            let (result, to) = Tensor::fresh(&self.shape(values.sizes()), dtype)?;
            // SAFETY: the values are such matrices, and the sizes were checked.
            unsafe { small::reduce(kernel, (to, dtype), values, sizes) };
            return Ok(result);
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

    /// How many floats of each group equal `chosen`, which broadcasts against them. NaN equals NaN.
    fn count_ties(self, tensor: &Tensor, chosen: &Tensor) -> Result<Tensor> {
        let (values, centre) = (tensor.snapshot()?, chosen.snapshot()?.converted(DType::F64)?);
        self.reduce(&TIES, &values, values.dtype().computed(), DType::I64, Some(&centre))
    }

    fn count_nans(self, tensor: &Tensor) -> Result<Tensor> {
        self.count_ties(tensor, &Tensor::full(&[], f64::NAN.into(), tensor.options().with_dtype(DType::F64))?)
    }

    /// Like `sum`, but it leaves out NaN.
    fn nansum(self, tensor: &Tensor, dtype: DType, stored: DType) -> Result<Tensor> {
        if !tensor.dtype().is_inexact() {
            return self.sum(tensor, dtype, stored);
        } else if !(tensor.dtype().is_float() && dtype.is_float()) {
            return self.sum(&tensor.masked_fill(&tensor.isnan()?, 0)?, dtype, stored);
        }
        let total = self.accumulate(&NAN_SUM, tensor, dtype, stored)?;
        record("nansum", &[tensor.into()], &[input(0)], total, move |context, _| {
            let values = context.input(0)?.detach();
            values.if_number(&self.restore(&context.grad().to_dtype(values.dtype())?, context.sizes(0))?)
        })
    }

    fn sum(self, tensor: &Tensor, dtype: DType, stored: DType) -> Result<Tensor> {
        let op = if dtype.computed() == DType::F32 { &QUICK_SUM } else { &SUM };
        record("sum", &[tensor.into()], &[], self.accumulate(op, tensor, dtype, stored)?, move |context, _| {
            self.restore(context.grad(), context.sizes(0))?.broadcast_to(context.sizes(0))
        })
    }
}
