//! Reordering and cutting sparse tensors. The results are new tensors, which share no values with their source.

use super::Entries;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{DimSet, Dims, wrap_dim, wrap_index};
use crate::ops::{self, Index};
use crate::tensor::Tensor;
use crate::tensor::repr::Pattern;

impl Entries {
    /// Each new sparse dimension is one of the old, or else has size 1.
    pub(super) fn rearranged(self, dims: impl Iterator<Item = Option<usize>>) -> Result<Entries> {
        let (mut rows, mut sizes) = (vec![self.indices.narrow(0, 0, 0)?], Dims::new());
        for dim in dims {
            rows.push(dim.map_or_else(
                || self.indices.new_zeros(&[1, self.count()]),
                |dim| self.indices.narrow(0, dim as i64, 1),
            )?);
            sizes.push(dim.map_or(1, |dim| self.sizes[dim]));
        }
        Ok(Entries { indices: ops::cat(&rows, 0)?, sizes, ..self })
    }

    /// The dimension of the values that stands for `dim`, unless that is sparse.
    pub(super) fn in_values(&self, dim: usize) -> Option<i64> {
        dim.checked_sub(self.sizes.len()).map(|dense| dense as i64 + 1)
    }

    /// Moves every coordinate along `dim` by `shift`, into a dimension of `size`.
    fn shifted(mut self, dim: usize, shift: i64, size: usize) -> Result<Entries> {
        (self.indices, self.sizes[dim]) = (self.indices.copied()?, size);
        self.along(dim)?.add_in_place(shift).map(|_| self)
    }

    fn narrowed(self, dim: usize, start: i64, len: usize) -> Result<Entries> {
        if let Some(dim) = self.in_values(dim) {
            return Ok(Entries { values: self.values.narrow(dim, start, len as i64)?.copied()?, ..self });
        }
        let along = self.along(dim)?;
        let inside = along.ge(start)?.logical_and(&along.lt(start + len as i64)?)?;
        self.picked(&inside.true_positions()?)?.shifted(dim, -start, len)
    }
}

impl Tensor {
    /// Sparse dimensions may only change places with each other, and dense ones likewise. If those of a CSR
    /// matrix do, it becomes a CSC one with the same indices, and the reverse.
    pub(crate) fn sparse_permute(&self, dims: &[i64]) -> Result<Tensor> {
        let (ndim, sizes) = (self.ndim(), self.sizes());
        ensure!(dims.len() == ndim, Runtime, "expected an order of all {ndim} dimensions, got {dims:?}");
        DimSet::new(dims, ndim)?;
        let order = dims.iter().map(|&dim| wrap_dim(dim, ndim)).collect::<Result<Dims>>()?;
        let (sparse, dense) = order.split_at(self.sparse_dim());
        let in_values = |&dim: &usize| dim.checked_sub(sparse.len()).map(|dense| dense as i64 + 1);
        let Some(inner) = dense.iter().map(in_values).collect::<Option<Dims<i64>>>() else {
            bail!(Runtime, "expected an order that keeps the {} sparse dimensions first, got {dims:?}", sparse.len())
        };
        let permuted = |values: &Tensor| values.copied()?.permute(&[&[0], &inner[..]].concat());
        if let (Pattern::Compressed { starts, others, by_columns }, [1, 0]) = (self.parts()?.0, sparse) {
            let flipped = Pattern::Compressed { starts, others, by_columns: !by_columns }.map(Tensor::copied)?;
            return flipped.holding(&permuted(&self.opened(false)?.1)?, &[sizes[1], sizes[0]]);
        }
        let entries = self.entries(false)?;
        let (values, is_coalesced) = (permuted(&entries.values)?, entries.is_coalesced && sparse.is_sorted());
        let entries = Entries { values, is_coalesced, ..entries };
        entries.rearranged(sparse.iter().copied().map(Some))?.into_layout_of(self)
    }

    pub(crate) fn sparse_transpose(&self, a: i64, b: i64) -> Result<Tensor> {
        let mut order: Dims<i64> = (0..self.ndim() as i64).collect();
        let (a, b) = (wrap_dim(a, order.len())?, wrap_dim(b, order.len())?);
        if a != b {
            order.swap(a, b);
        }
        self.sparse_permute(&order)
    }

    pub(crate) fn sparse_unsqueeze(&self, dim: i64) -> Result<Tensor> {
        let (dim, entries) = (wrap_dim(dim, self.ndim() + 1)?, self.entries(false)?.with_own_values()?);
        let sparse_dim = entries.sizes.len();
        match entries.in_values(dim).filter(|_| dim > sparse_dim) {
            Some(dim) => Entries { values: entries.values.unsqueeze(dim)?, ..entries }.into_layout_of(self),
            None => entries.rearranged((0..dim).map(Some).chain([None]).chain((dim..sparse_dim).map(Some)))?.into_coo(),
        }
    }

    /// A slice, which is dense once no sparse dimension is left.
    pub(crate) fn sparse_select(&self, dim: i64, index: i64) -> Result<Tensor> {
        let (size, dim) = (self.size(dim)?, wrap_dim(dim, self.ndim())?);
        let index = wrap_index(index, size, dim)?;
        if let Pattern::Compressed { starts, others, by_columns } = self.parts()?.0
            && dim == usize::from(by_columns)
            && starts.has_values()
        {
            return Entries::of_line(self, [&starts, &others], index, self.sizes()[1 - dim])?.into_coo();
        }
        let slice = self.entries(false)?.narrowed(dim, index as i64, 1)?;
        match (slice.in_values(dim), slice.sizes.len()) {
            (Some(dim), _) => Entries { values: slice.values.select(dim, 0)?, ..slice }.into_layout_of(self),
            (None, 1) => slice.values.sum(&[0], false, Some(self.dtype())),
            (None, sparse_dim) => slice.rearranged((0..sparse_dim).filter(|&own| own != dim).map(Some))?.into_coo(),
        }
    }

    /// Indexes with integers, whole dimensions and new ones.
    pub(crate) fn sparse_index(&self, indices: &[Index]) -> Result<Tensor> {
        let (mut result, mut dim) = (self.clone(), 0);
        for index in indices {
            match *index {
                Index::Int(position) if result.is_sparse() => result = result.sparse_select(dim, position)?,
                Index::Int(position) => result = result.select(dim, position)?,
                Index::Slice { start: None | Some(0), stop: None, step: 1 } => dim += result.size(dim).map(|_| 1)?,
                Index::NewAxis if result.is_sparse() => (result, dim) = (result.sparse_unsqueeze(dim)?, dim + 1),
                Index::NewAxis => (result, dim) = (result.unsqueeze(dim)?, dim + 1),
                _ => bail!(Runtime, "expected integers, : or None to index a {} tensor, got more", self.layout_name()),
            }
        }
        Ok(result)
    }

    pub(crate) fn sparse_narrow(&self, dim: i64, start: i64, len: i64) -> Result<Tensor> {
        let size = self.size(dim)? as i64;
        let fits = start >= 0 && len >= 0 && start <= size - len;
        ensure!(fits, Runtime, "expected a part of a dimension of size {size}, got {len} from {start}");
        self.entries(false)?.narrowed(wrap_dim(dim, self.ndim())?, start, len as usize)?.into_layout_of(self)
    }

    pub(crate) fn sparse_index_select(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        let (size, dim, entries) = (self.size(dim)?, wrap_dim(dim, self.ndim())?, self.entries(false)?);
        if let Some(dim) = entries.in_values(dim) {
            return Entries { values: entries.values.index_select(dim, index)?, ..entries }.into_layout_of(self);
        }
        // Selecting from a stand-in with no memory checks the index.
        entries.indices.new_zeros(&[])?.broadcast_to(&[size])?.index_select(0, index)?;
        let (index, [sorted, order]) = (index.to_dtype(DType::I64)?.flat()?, entries.along(dim)?.sort(0, false)?);
        let starts = sorted.search_sorted(&index, false)?;
        let [places, items] = starts.expand_runs(&sorted.search_sorted(&index, true)?.sub(&starts)?, None)?;
        let mut selected = entries.picked(&order.index_select(0, &items)?)?;
        (selected.sizes[dim], selected.is_coalesced) = (index.numel(), false);
        selected.along(dim)?.copy_from(&places)?;
        selected.into_layout_of(self)
    }

    /// The same shape with no stored values, and so with no gradient for the old ones.
    pub(crate) fn sparse_cleared(&self) -> Result<Tensor> {
        let entries = self.entries(false)?;
        Entries { is_coalesced: true, ..entries.picked(&entries.indices.new_zeros(&[0])?)? }.into_layout_of(self)
    }
}

/// Joins sparse tensors along a sparse dimension.
pub fn cat(tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    let (first, dim) = (&tensors[0], wrap_dim(dim, tensors[0].ndim())?);
    let sparse_dim = first.parts()?.0.sparse_dim();
    ensure!(dim < sparse_dim, Runtime, "expected one of the {sparse_dim} sparse dimensions, got {dim}");
    let (mut indices, mut values, mut sizes) = (Vec::new(), Vec::new(), first.sizes());
    let (mut end, mut shifts) = (0usize, Vec::new());
    for tensor in tensors {
        let (entries, own) = (tensor.entries(false)?, tensor.sizes());
        let fits = entries.sizes.len() == sparse_dim
            && own.len() == sizes.len()
            && (0..own.len()).all(|at| at == dim || own[at] == sizes[at]);
        ensure!(fits, Runtime, "expected tensors like {sizes:?} except in dimension {dim}, got {own:?}");
        shifts.push((entries.count() as i64, end as i64));
        indices.push(entries.indices);
        values.push(entries.values);
        end = end.saturating_add(own[dim]);
    }
    sizes[dim] = end;
    let (indices, values) = (ops::cat(&indices, 1)?, ops::cat(&values, 0)?);
    let (along, mut start) = (indices.select(0, dim as i64)?, 0);
    for (count, shift) in shifts {
        along.narrow(0, start, count)?.add_in_place(shift)?;
        start += count;
    }
    Entries { indices, values, sizes: sizes[..sparse_dim].into(), is_coalesced: false }.into_layout_of(first)
}

/// Joins sparse tensors along a new sparse dimension.
pub fn stack(tensors: &[Tensor], dim: i64) -> Result<Tensor> {
    cat(&tensors.iter().map(|tensor| tensor.sparse_unsqueeze(dim)).collect::<Result<Vec<_>>>()?, dim)
}
