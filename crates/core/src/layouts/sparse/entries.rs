//! A sparse tensor of any layout taken apart, as coordinates and values.

use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::{Dims, Layout};
use crate::ops::cat;
use crate::ops::nn::lists::Lists;
use crate::record::is_recorded;
use crate::tensor::Tensor;
use crate::tensor::repr::Pattern;

#[derive(Clone)]
pub(super) struct Entries {
    /// `int64`, with a row for each sparse dimension and a column for each value.
    pub indices: Tensor,
    pub values: Tensor,
    /// Of the sparse dimensions.
    pub sizes: Dims,
    pub is_coalesced: bool,
}

/// Refuses a row of `indices` with an entry outside its size.
pub(super) fn check_indices(indices: &Tensor, sizes: &[usize]) -> Result<()> {
    if indices.numel() == 0 || !indices.has_values() {
        return Ok(());
    }
    // Unsigned, a negative index is beyond every size.
    let highest = indices.view_dtype(DType::U64)?.amax(&[1], false)?.to_vec::<u64>()?;
    for (dim, (index, &size)) in highest.into_iter().zip(sizes).enumerate() {
        let shown = index as i64;
        ensure!(
            index < size as u64,
            Runtime,
            "expected indices from 0 to below {size} in dimension {dim}, got {shown}"
        );
    }
    Ok(())
}

impl Tensor {
    /// Coalesced, and so in row-major order, if asked. Otherwise as stored, unless gradients need duplicates added up.
    pub(super) fn entries(&self, coalesce: bool) -> Result<Entries> {
        let (source, values) = self.opened(coalesce)?;
        let (pattern, _) = source.parts()?;
        let sizes = self.sizes()[..pattern.sparse_dim()].into();
        let is_coalesced = pattern.is_coalesced() && self.layout() != Layout::SparseCsc;
        let indices = match pattern {
            Pattern::Coo { indices, .. } => indices,
            Pattern::Compressed { starts, others, by_columns } => {
                let lines = starts.owners(others.numel())?;
                let others = others.to_dtype(DType::I64)?;
                let coordinates = if by_columns { [others, lines] } else { [lines, others] };
                crate::ops::stack(&coordinates, 0)?
            }
        };
        let entries = Entries { indices, values, sizes, is_coalesced };
        if coalesce { entries.coalesced() } else { Ok(entries) }
    }
}

impl Entries {
    /// The entries of a row of a CSR matrix, or of a column of a CSC one, as a vector with values of its own.
    pub fn of_line(matrix: &Tensor, [starts, others]: [&Tensor; 2], line: usize, len: usize) -> Result<Entries> {
        let bounds = starts.narrow(0, line as i64, 2)?.to_vec::<i64>()?;
        let (start, end, count) = (bounds[0], bounds[1], others.numel() as i64);
        let fits = 0 <= start && start <= end && end <= count;
        ensure!(fits, Runtime, "expected compressed indices that rise from 0 to {count}, got {start} and then {end}");
        let part = |all: &Tensor| all.narrow(0, start, end - start);
        let indices = part(others)?.unsqueeze(0)?.copied_as(others.options().with_dtype(DType::I64), None)?;
        let values = part(&matrix.opened(false)?.1)?.copied()?;
        Ok(Entries { indices, values, sizes: [len][..].into(), is_coalesced: true })
    }

    pub fn count(&self) -> usize {
        self.indices.sizes()[1]
    }

    pub fn along(&self, dim: usize) -> Result<Tensor> {
        self.indices.select(0, dim as i64)
    }

    /// The shape of `count` values.
    pub fn value_sizes(&self, count: usize) -> Dims {
        let mut sizes = self.values.sizes();
        sizes[0] = count;
        sizes
    }

    /// Row-major positions among the listed sparse dimensions. Users can write to indices, so they are checked again.
    pub fn keys_along(&self, mut dims: impl Iterator<Item = usize>) -> Result<Tensor> {
        check_indices(&self.indices, &self.sizes)?;
        let first = dims.next().map_or_else(|| self.indices.new_zeros(&[self.count()]), |dim| self.along(dim))?;
        dims.try_fold(first, |keys, dim| self.along(dim)?.add_product(&keys, self.sizes[dim]))
    }

    pub fn keys(&self) -> Result<Tensor> {
        self.keys_along(0..self.sizes.len())
    }

    /// With a copy of the values, so that writing to the result leaves the source alone.
    pub fn with_own_values(self) -> Result<Entries> {
        Ok(Entries { values: self.values.copied()?, ..self })
    }

    /// The entries at these positions.
    pub fn picked(&self, positions: &Tensor) -> Result<Entries> {
        let (indices, values) = (self.indices.index_select(1, positions)?, self.values.index_select(0, positions)?);
        Ok(Entries { indices, values, ..self.clone() })
    }

    /// Whether the coordinates are in fact distinct and in order. On `meta` they are taken to be.
    pub fn is_in_order(&self) -> Result<bool> {
        let keys = self.keys()?;
        Ok(!crate::ops::host::is_violated(&keys.slice(0, Some(1), None, 1)?.gt(&keys.slice(
            0,
            None,
            Some(-1),
            1,
        )?)?)?)
    }

    pub fn coalesced(self) -> Result<Entries> {
        if self.is_coalesced {
            return Ok(self);
        }
        // Narrow keys sort faster.
        let is_small = i32::try_from(self.sizes.iter().product::<usize>()).is_ok();
        let [sorted, order] = self.keys()?.to_dtype(if is_small { DType::I32 } else { DType::I64 })?.sort(0, false)?;
        let is_new = sorted.starts_run()?;
        let firsts = is_new.true_positions()?;
        let mut values = self.values.index_select(0, &order)?;
        if firsts.numel() < self.count() {
            let dtype = values.dtype();
            let wide = values.to_dtype(if dtype.is_inexact() { dtype.widest() } else { dtype })?;
            let totals = wide.new_zeros(&self.value_sizes(firsts.numel()))?;
            values =
                totals.index_add_in_place(0, &is_new.cumsum(0, None)?.sub(1)?, &wide, 1.into())?.to_dtype(dtype)?;
        }
        let indices = self.indices.index_select(1, &order.index_select(0, &firsts)?)?;
        Ok(Entries { indices, values, sizes: self.sizes, is_coalesced: true })
    }

    /// The places of both's entries in their union, and its size, if they can be merged by their `keys`.
    fn union_with(&self, other: &Entries, keys: [&Tensor; 2]) -> Result<Option<([Tensor; 2], usize)>> {
        if [self, other].iter().any(|entries| !entries.is_coalesced || entries.count() == 0)
            || !self.indices.has_values()
        {
            return Ok(None);
        }
        let Some(places) = keys[0].places_in_union(keys[1])? else { return Ok(None) };
        let last = places[0].select(0, -1)?.maximum(&places[1].select(0, -1)?)?.item()?;
        Ok(Some((places, i64::from_scalar(last) as usize + 1)))
    }

    /// The coalesced sum of entries with the same sizes and dtype.
    pub fn plus(self, other: Entries) -> Result<Entries> {
        let Some(([own, theirs], count)) = self.union_with(&other, [&self.keys()?, &other.keys()?])? else {
            let (indices, values) = (cat(&[self.indices, other.indices], 1)?, cat(&[self.values, other.values], 0)?);
            return Entries { indices, values, sizes: self.sizes, is_coalesced: false }.coalesced();
        };
        let indices = Tensor::empty(&[self.sizes.len(), count], self.indices.options())?;
        indices.index_copy_in_place(1, &own, &self.indices)?.index_copy_in_place(1, &theirs, &other.indices)?;
        let values = self.values.new_zeros(&self.value_sizes(count))?.index_copy_in_place(0, &own, &self.values)?;
        Ok(Entries { indices, values: values.index_add_in_place(0, &theirs, &other.values, 1.into())?, ..self })
    }

    /// These entries, which are coalesced, and the position among them of each of `others`, or -1.
    pub fn find(self, others: &Entries) -> Result<(Entries, Tensor)> {
        self.check_same_dims(others)?;
        let (keys, sought) = (self.keys()?, others.keys()?);
        // A search for each is quicker than a merge only if few are sought.
        if others.count() > self.count() / 16
            && let Some(([own, theirs], count)) = self.union_with(others, [&keys, &sought])?
        {
            let positions = Tensor::positions(self.count(), &keys)?;
            let found = keys.new_full(&[count], (-1).into())?.index_copy_in_place(0, &own, &positions)?;
            return Ok((self, found.select_found(0, &theirs)?));
        }
        let places = keys.search_sorted(&sought, false)?;
        let found =
            cat(&[keys.clone(), keys.new_full(&[1], (-1).into())?], 0)?.index_select(0, &places)?.eq(&sought)?;
        Ok((self, found.where_(&places, -1)?))
    }

    pub fn check_same_dims(&self, other: &Entries) -> Result<()> {
        let (own, others) = (self.sizes.len(), other.sizes.len());
        ensure!(own == others, Runtime, "expected the same number of sparse dimensions, got {own} and {others}");
        Ok(())
    }

    /// The values of a dense tensor at these places. It broadcasts without being expanded, which may be vast.
    pub fn gathered_from(&self, dense: &Tensor) -> Result<Tensor> {
        let (sparse_dim, wanted) = (self.sizes.len(), self.value_sizes(self.count()));
        dense.geometry().expand(&[&self.sizes, &wanted[1..]].concat())?;
        let mut dense = dense.with_rank(sparse_dim + wanted.len() - 1)?;
        for dim in (0..sparse_dim as i64).filter(|_| self.count() > 0) {
            if dense.stride(dim)? == 0 && !is_recorded(&[(&dense).into()]) {
                dense = dense.narrow(dim, 0, 1)?;
            }
        }
        let sizes = dense.sizes();
        let rows = dense.reshaped(&[&[sizes[..sparse_dim].iter().product()], &sizes[sparse_dim..]].concat())?;
        rows.index_select(0, &self.keys_along((0..sparse_dim).filter(|&dim| sizes[dim] != 1))?)?.broadcast_to(&wanted)
    }

    /// Where each row of a coalesced matrix starts, and then where the last ends.
    pub fn row_starts(&self) -> Result<Tensor> {
        // Counting takes a step for each entry, and searching many for each row.
        if self.sizes[0] > self.count() / 32 && Lists::can_group(&self.indices)? {
            return Lists::starts_of(&self.along(0)?, self.sizes[0]);
        }
        self.along(0)?.search_sorted(&Tensor::positions(self.sizes[0] + 1, &self.indices)?, false)
    }

    pub fn into_coo(self) -> Result<Tensor> {
        let coalesced = self.is_coalesced || self.count() < 2;
        let indices = if self.indices.base().is_some() { self.indices.detach() } else { self.indices };
        Pattern::Coo { indices, coalesced }.holding(&self.values, &self.sizes)
    }

    /// As a CSR matrix, or else a CSC one.
    pub fn into_compressed(self, by_columns: bool, index_dtype: DType) -> Result<Tensor> {
        let sizes = self.sizes.clone();
        ensure!(sizes.len() == 2, Runtime, "expected 2 sparse dimensions for CSR or CSC, got {}", sizes.len());
        if by_columns && self.is_coalesced && sizes[1] / 32 <= self.count() && Lists::can_group(&self.indices)? {
            // Counting keeps the rows of each column in order.
            check_indices(&self.indices, &sizes)?;
            let columns = Lists::of_positions(&self.along(1)?, sizes[1], None)?;
            let dtype = if i32::try_from(self.count().max(sizes[0])).is_ok() { index_dtype } else { DType::I64 };
            let [others, values] = [self.along(0)?, self.values].map(|all| all.select_found(0, &columns.items()));
            let (starts, others) = (columns.starts().to_dtype(dtype)?, others?.to_dtype(dtype)?);
            return Pattern::Compressed { starts, others, by_columns }.holding(&values?, &sizes);
        }
        let entries = match by_columns {
            true => Entries { is_coalesced: self.count() < 2, ..self }.rearranged([1, 0].into_iter().map(Some))?,
            false => self,
        };
        let entries = entries.coalesced()?;
        check_indices(&entries.indices, &entries.sizes)?;
        let fits = i32::try_from(entries.count().max(entries.sizes[1])).is_ok();
        let options = entries.indices.options().with_dtype(if fits { index_dtype } else { DType::I64 });
        let (starts, others) =
            (entries.row_starts()?.to(options, None, false)?, entries.along(1)?.copied_as(options, None)?);
        Pattern::Compressed { starts, others, by_columns }.holding(&entries.values, &sizes)
    }

    /// In the layout of `like`, if that can hold them.
    pub fn into_layout_of(self, like: &Tensor) -> Result<Tensor> {
        match like.layout() {
            layout @ (Layout::SparseCsr | Layout::SparseCsc) if self.sizes.len() == 2 => {
                self.into_compressed(layout == Layout::SparseCsc, like.index_dtype())
            }
            _ => self.into_coo(),
        }
    }
}
