//! Counting the values that fall in each bin.

use super::ReducedDims;
use super::kernels::{FLOAT_BOUNDS, INTEGER_BOUNDS};
use crate::backend::{Binning, Call, Primitive, Source, Tally, submit, supports};
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::checked_sizes;
use crate::record::is_recorded;
use crate::storage::Device;
use crate::tensor::Tensor;

impl Tensor {
    /// The least and the greatest element, if they are known.
    pub(crate) fn known_bounds(&self) -> Result<Option<[Scalar; 2]>> {
        let [least, greatest] = self.bounds()?;
        Ok(least.known_item()?.zip(greatest.known_item()?).map(Into::into))
    }

    /// The least and the greatest element. Many on the CPU are read once.
    pub(crate) fn bounds(&self) -> Result<[Tensor; 2]> {
        let (dtype, compute) = (self.dtype(), self.dtype().computed());
        let (op, wide) = if dtype.is_float() { (&FLOAT_BOUNDS, DType::F64) } else { (&INTEGER_BOUNDS, DType::I64) };
        let is_large = self.numel() >= 1 << 16 && self.device() == Device::Cpu && !dtype.is_complex();
        if !is_large || (op.cpu)(compute).is_none() || is_recorded(&[self.into()]) {
            return Ok([self.amin(&[], false)?, self.amax(&[], false)?]);
        }
        let pair =
            ReducedDims::new(&[], false, self.ndim())?.reduce(op, &self.snapshot()?, compute, DType::C128, None)?;
        let pair = pair.view_as_real()?.view_dtype(wide)?;
        Ok([pair.select(0, 0)?.to(self.options(), None, true)?, pair.select(0, 1)?.to(self.options(), None, true)?])
    }

    /// The totals of these points in cells of shape `sizes`, if one primitive can give them.
    fn binned(
        &self,
        binning: Binning,
        weights: Option<&Tensor>,
        edges: &[Tensor],
        sizes: &[usize],
        dtype: DType,
    ) -> Result<Option<Tensor>> {
        let (op, points) = (Tally::Histogram(binning), self.snapshot()?);
        let is_differentiated = weights.is_some_and(|weights| is_recorded(&[weights.into()]));
        if is_differentiated || !supports(&Call::new(Primitive::Tally(&op), &[], &[(&points).into()]))? {
            return Ok(None);
        }
        let (weights, totals) = (weights.map(Tensor::snapshot).transpose()?, points.new_empty(sizes, dtype)?);
        let edges = edges.iter().map(|edges| edges.detach().upcast()?.contiguous()?.snapshot());
        let edges = edges.collect::<Result<Vec<_>>>()?;
        let reads: Vec<Source> =
            [(&points).into(), weights.as_ref().into()].into_iter().chain(edges.iter().map(Into::into)).collect();
        submit(Call::new(Primitive::Tally(&op), &[&totals], &reads))?;
        Ok(Some(Tensor::from_snapshot(totals)))
    }

    /// How often each non-negative integer occurs, or the sum of its `weights`.
    pub(crate) fn bincount(&self, weights: Option<&Tensor>, least_len: i64) -> Result<Tensor> {
        ensure!(self.dtype().is_integer(), Runtime, "expected integers, got {}", self.dtype());
        self.check_rank("the input", 1)?;
        ensure!(least_len >= 0, Runtime, "expected a non-negative minlength, got {least_len}");
        let bins = if self.dtype() == DType::U64 { self.to_dtype(DType::I64)? } else { self.clone() };
        let [least, greatest] = match bins.numel() {
            0 => [0, -1],
            _ => bins.known_bounds()?.ok_or_else(crate::Device::no_values)?.map(i64::from_scalar),
        };
        ensure!(least >= 0, Runtime, "expected non-negative integers, got {least}");
        let sizes = checked_sizes(&[greatest.saturating_add(1).max(least_len)])?;
        let mut dtype = DType::I64;
        if let Some(weights) = weights {
            let (wanted, given) = (self.sizes(), weights.sizes());
            ensure!(wanted == given, Runtime, "expected weights of shape {wanted:?}, got {given:?}");
            ensure!(!weights.dtype().is_complex(), Runtime, "expected real weights, got {}", weights.dtype());
            dtype = if weights.dtype() == DType::F32 { DType::F32 } else { DType::F64 };
        }
        if let Some(totals) = bins.binned(Binning::Direct, weights, &[], &sizes, dtype)? {
            return Ok(totals);
        }
        let (bins, wide) = (bins.to_dtype(DType::I64)?, weights.map(|x| x.to_dtype(DType::F64)).transpose()?);
        let totals = wide.as_ref().unwrap_or(&bins).new_zeros(&sizes)?;
        totals.scatter_in_place(0, &bins, wide.as_ref().map_or(1.into(), Into::into), true)?.to_dtype(dtype)
    }

    /// The counts in `bins` equal parts of a range. If its ends are equal, the elements' own range counts.
    pub(crate) fn histc(&self, bins: i64, [mut low, mut high]: [f64; 2]) -> Result<Tensor> {
        ensure!(bins > 0, Runtime, "expected at least one bin, got {bins}");
        ensure!(!self.dtype().is_complex(), Runtime, "expected real values, got {}", self.dtype());
        let values = self.flat_in_any_order()?;
        if low == high && self.numel() > 0 {
            [low, high] = values.known_bounds()?.map_or([0.0, 1.0], |bounds| bounds.map(Scalar::real));
        }
        if low == high {
            (low, high) = (low - 1.0, high + 1.0);
        }
        ensure!(low < high && (high - low).is_finite(), Runtime, "expected a finite range, got {low} to {high}");
        let sizes = checked_sizes(&[bins])?;
        if let Some(counts) = values.binned(Binning::Even { low, high }, None, &[], &sizes, self.dtype())? {
            return Ok(counts);
        }
        let values = values.to_dtype(if self.dtype().is_float() { self.dtype().computed() } else { DType::F64 })?;
        let inside = values.ge(low)?.logical_and(&values.le(high)?)?;
        let places = inside.where_(&values.sub(low)?.mul(bins)?.div(high - low)?, 0)?;
        let (places, ones) = (places.to_dtype(DType::I64)?.clamp(0, bins - 1)?.flat()?, inside.to_dtype(DType::I64)?);
        places.new_zeros(&sizes)?.scatter_in_place(0, &places, (&ones.flat()?).into(), true)?.to_dtype(self.dtype())
    }

    /// The edges of `bins` equal parts of a range, which by default is that of these values.
    pub(crate) fn bin_edges(&self, bins: i64, range: Option<&[f64]>) -> Result<Tensor> {
        self.dtype().check_float()?;
        ensure!(bins > 0, Runtime, "expected at least one bin, got {bins}");
        let [low, high] = match range {
            Some(&[low, high]) => [low, high],
            Some(range) => bail!(Runtime, "expected a range of two numbers, got {range:?}"),
            None if self.numel() == 0 => [0.0, 1.0],
            None => self.detach().known_bounds()?.map_or([0.0, 1.0], |bounds| bounds.map(Scalar::real)),
        };
        ensure!(
            low <= high && low.is_finite() && high.is_finite(),
            Runtime,
            "expected a finite range, got {low} to {high}"
        );
        let margin = if low == high { 0.5 } else { 0.0 };
        Tensor::linspace((low - margin).into(), (high + margin).into(), bins.saturating_add(1), self.options())
    }

    /// How many of these points, whose coordinates are the last dimension, lie in each cell of a grid; or the sum of
    /// their `weights`. The last bin along each axis includes its far edge.
    pub(crate) fn histogram(&self, edges: &[Tensor], weights: Option<&Tensor>, density: bool) -> Result<Tensor> {
        self.dtype().check_float()?;
        let (mut points, count) = (self.sizes(), edges.len());
        ensure!(
            points.pop() == Some(count),
            Runtime,
            "expected {count} coordinates for each point, got shape {:?}",
            self.sizes()
        );
        let mut sizes = Vec::new();
        for edges in edges {
            self.check_same_dtype(edges).and(edges.check_rank("the edges", 1))?;
            ensure!(edges.numel() > 1, Runtime, "expected at least two edges, got {}", edges.numel());
            sizes.push(edges.numel() - 1);
        }
        if let Some(weights) = weights {
            self.check_same_dtype(weights)?;
            let given = weights.sizes();
            ensure!(given == points, Runtime, "expected weights of shape {points:?}, got {given:?}");
        }
        let wide = if weights.is_some() { DType::F64 } else { DType::I64 };
        let rows = self.detach().reshaped(&[points.iter().product(), count])?;
        let (weights, dtype) = (weights.map(Tensor::flat).transpose()?, if density { wide } else { self.dtype() });
        let mut totals = match rows.binned(Binning::Edges, weights.as_ref(), edges, &sizes, dtype)? {
            Some(totals) => totals,
            None => rows.scattered_into_cells(weights.as_ref(), edges, &sizes, wide)?,
        };
        if density {
            totals = totals.to_dtype(DType::F64)?.div(&totals.sum_all()?)?;
            for (axis, edges) in (0..).zip(edges) {
                totals = totals.div(&edges.detach().diff(1, 0)?.laid_along(axis, count)?)?;
            }
        }
        totals.to_dtype(self.dtype())
    }

    /// The histogram of a matrix's rows, composed of other operators.
    fn scattered_into_cells(
        &self,
        weights: Option<&Tensor>,
        edges: &[Tensor],
        sizes: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        let (totals, points) =
            (Tensor::full(sizes, 0.into(), self.options().with_dtype(dtype))?.flat()?, [self.size(0)?]);
        let mut amounts =
            weights.map_or_else(|| totals.new_full(&points, 1.into()), |weights| weights.to_dtype(dtype))?;
        let mut cells = Tensor::full(&points, 0.into(), self.options().with_dtype(DType::I64))?;
        for (axis, (edges, &bins)) in (0..).zip(edges.iter().zip(sizes)) {
            let values = self.select(-1, axis)?;
            let inside = values.ge(&edges.select(0, 0)?)?.logical_and(&values.le(&edges.select(0, -1)?)?)?;
            amounts = inside.where_(&amounts, 0)?;
            cells = cells.mul(bins)?.add(&edges.search_sorted(&values, true)?.sub(1)?.clamp(0, bins - 1)?)?;
        }
        totals.scatter_in_place(0, &cells, (&amounts).into(), true)?.reshaped(sizes)
    }
}
