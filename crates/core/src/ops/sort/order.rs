//! Order statistics. The backend finds positions; the values, and their gradients, come from `gather`.

use crate::backend::{Call, Primitive, SortOp, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, wrap_dim};
use crate::ops::cat;
use crate::ops::pointwise::unsupported;
use crate::ops::reduce::ReducedDims;
use crate::tensor::Tensor;

/// Whether a NaN among the elements makes the result NaN, or is left out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NanPolicy {
    Propagate,
    Omit,
}

impl Tensor {
    pub(crate) fn check_ordered(&self) -> Result<()> {
        if self.dtype().is_complex() { Err(unsupported(self.dtype(), |dtype| !dtype.is_complex())) } else { Ok(()) }
    }

    /// The size of `dim`, which is 1 for a 0-dim tensor.
    fn lane_len(&self, dim: i64) -> Result<usize> {
        let sizes = self.sizes();
        Ok(sizes.get(wrap_dim(dim, sizes.len())?).copied().unwrap_or(1))
    }

    /// `count` positions along `dim` for each lane.
    fn ranked(&self, op: SortOp, dim: i64, count: usize) -> Result<Tensor> {
        self.check_ordered()?;
        let values = self.snapshot()?;
        let (dim, mut sizes) = (wrap_dim(dim, values.ndim())?, values.sizes.clone());
        if let Some(size) = sizes.get_mut(dim) {
            ensure!(
                count <= *size,
                Index,
                "expected elements to choose from in dimension {dim}, got shape {}",
                values.shape()
            );
            *size = count;
        }
        let positions = values.new_empty(&sizes, DType::I64)?;
        submit(Call::new(
            Primitive::Sort { op, dim },
            &[&positions.clone().at_least_1d()],
            &[(&values.at_least_1d()).into()],
        ))?;
        Ok(Tensor::from_snapshot(positions))
    }

    /// The values at one position per lane, and those positions.
    fn chosen(&self, positions: Tensor, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        let values = self.gather_found(dim, &positions)?;
        if keepdim {
            Ok([values, positions])
        } else {
            Ok([values.squeeze(Some(&[dim]))?, positions.squeeze(Some(&[dim]))?])
        }
    }

    /// The first greatest element along `dim`, and its position. NaN beats every number.
    pub fn max_along(&self, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        self.chosen(self.argmax(Some(dim), true)?, dim, keepdim)
    }

    pub fn min_along(&self, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        self.chosen(self.argmin(Some(dim), true)?, dim, keepdim)
    }

    /// With no `dim`, the position among the flattened elements.
    pub fn argmax(&self, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        self.position_of(SortOp::Extreme { largest: true }, dim, keepdim)
    }

    pub fn argmin(&self, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        self.position_of(SortOp::Extreme { largest: false }, dim, keepdim)
    }

    fn position_of(&self, op: SortOp, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
        let Some(dim) = dim else {
            let position = self.detach().flat()?.position_of(op, Some(0), false)?;
            return position.reshaped(&Dims::from_elem(1, if keepdim { self.ndim() } else { 0 }));
        };
        let positions = self.ranked(op, dim, 1)?;
        if keepdim { Ok(positions) } else { positions.squeeze(Some(&[dim])) }
    }

    /// The positions in stable order, with NaN greatest.
    pub fn argsort(&self, dim: i64, descending: bool) -> Result<Tensor> {
        self.ranked(SortOp::Leading { descending }, dim, self.lane_len(dim)?)
    }

    pub fn sort(&self, dim: i64, descending: bool) -> Result<[Tensor; 2]> {
        self.chosen(self.argsort(dim, descending)?, dim, true)
    }

    pub fn topk(&self, k: i64, dim: i64, largest: bool) -> Result<[Tensor; 2]> {
        let len = self.lane_len(dim)?;
        ensure!((0..=len as i64).contains(&k), Runtime, "expected k from 0 to {len}, got {k}");
        self.chosen(self.ranked(SortOp::Leading { descending: largest }, dim, k as usize)?, dim, true)
    }

    /// The `k`th least element, counted from 1.
    pub fn kthvalue(&self, k: i64, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        let len = self.lane_len(dim)?;
        ensure!((1..=len.max(1) as i64).contains(&k), Runtime, "expected k from 1 to {len}, got {k}");
        let least = self.ranked(SortOp::Leading { descending: false }, dim, k as usize)?;
        self.chosen(if k == 1 { least } else { least.narrow(dim, -1, 1)?.copied()? }, dim, keepdim)
    }

    /// The lower middle element.
    pub fn median_along(&self, nans: NanPolicy, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        ensure!(self.dtype() != DType::Bool, Runtime, "expected real numbers, got bool");
        self.chosen(self.ranked(SortOp::Median { skip_nan: nans == NanPolicy::Omit }, dim, 1)?, dim, keepdim)
    }

    /// The median of all elements, which is NaN if there are none. Ties share the gradient.
    pub fn median(&self, nans: NanPolicy) -> Result<Tensor> {
        let median = match self.numel() {
            0 if !self.dtype().is_inexact() => {
                bail!(Runtime, "expected at least one element, since {} has no NaN, got none", self.dtype())
            }
            0 => Tensor::full(&[], f64::NAN.into(), self.options().with_dtype(DType::F64))?.to_dtype(self.dtype())?,
            _ => self.detach().flat()?.median_along(nans, 0, false)?[0].detach(),
        };
        self.share_among_ties("median", ReducedDims::new(&[], false, self.ndim())?, median)
    }

    /// The least of the most frequent values.
    pub fn mode(&self, dim: i64, keepdim: bool) -> Result<[Tensor; 2]> {
        if self.lane_len(dim)? <= 1 {
            return self.max_along(dim, keepdim);
        }
        let [sorted, order] = self.detach().transpose(dim, -1)?.sort(-1, false)?;
        let places = Tensor::positions(sorted.size(-1)?, self)?;
        let [run_starts, _] = sorted.starts_run()?.where_(&places, 0)?.cummax(-1)?;
        let longest = places.sub(&run_starts)?.argmax(Some(-1), true)?;
        self.chosen(order.gather(-1, &longest)?.transpose(dim, -1)?.contiguous()?, dim, keepdim)
    }

    /// Whether each element differs from the one before it in the last dimension.
    pub(crate) fn starts_run(&self) -> Result<Tensor> {
        let first = self.slice(-1, None, Some(1), 1)?;
        let first = Tensor::full(&first.sizes(), true.into(), self.options().with_dtype(DType::Bool))?;
        cat(&[first, self.slice(-1, Some(1), None, 1)?.ne(&self.slice(-1, None, Some(-1), 1)?)?], -1)
    }
}
