//! Making sparse tensors, and changing their sizes. Indices are checked here.

use super::entries::{Entries, check_indices};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::{Dims, Geometry, Layout};
use crate::ops::Options;
use crate::tensor::Tensor;
use crate::tensor::repr::Pattern;

fn check_is_index(role: &str, indices: &Tensor, ndim: usize) -> Result<()> {
    indices.check_dense()?;
    let fits = indices.ndim() == ndim && (indices.dtype().is_integer() || indices.numel() == 0);
    ensure!(fits, Runtime, "expected integers in {ndim} dimensions as {role}, got {indices:?}");
    Ok(())
}

/// One more than the greatest index in each row.
fn reach(indices: &Tensor) -> Result<Dims> {
    if indices.numel() == 0 {
        return Ok(Dims::from_elem(0, indices.size(0)?));
    }
    Ok(indices.amax(&[1], false)?.scalars()?.map(|last| i64::from_scalar(last).max(0) as usize + 1).collect())
}

/// The sparse ones of `sizes`, which must end with those of each value.
fn sparse_sizes(sizes: &[usize], sparse_dim: usize, values: &Tensor, count: usize) -> Result<Dims> {
    values.check_dense()?;
    Geometry::contiguous(sizes)?;
    let own = values.sizes();
    ensure!(own.first() == Some(&count), Runtime, "expected a value for each of {count} indices, got shape {own:?}");
    ensure!(
        sizes.get(sparse_dim..) == Some(&own[1..]),
        Runtime,
        "expected {sparse_dim} sparse sizes and then the values' {:?}, got {sizes:?}",
        &own[1..]
    );
    Ok(sizes[..sparse_dim].into())
}

fn with_value_sizes(sparse_sizes: &[usize], values: &Tensor) -> Dims {
    sparse_sizes.iter().chain(values.sizes().iter().skip(1)).copied().collect()
}

impl Tensor {
    /// Shares the memory of `values`, and of `int64` indices on the same device.
    pub fn sparse_coo(
        indices: &Tensor,
        values: &Tensor,
        sizes: Option<&[usize]>,
        is_coalesced: bool,
    ) -> Result<Tensor> {
        check_is_index("indices", indices, 2)?;
        let indices = indices.to(values.options().with_dtype(DType::I64), None, false)?.detach();
        let sizes = sizes
            .map_or_else(|| reach(&indices).map(|reach| with_value_sizes(&reach, values)), |sizes| Ok(sizes.into()))?;
        let sizes = sparse_sizes(&sizes, indices.size(0)?, values, indices.size(1)?)?;
        check_indices(&indices, &sizes)?;
        let entries = Entries { indices, values: values.clone(), sizes, is_coalesced };
        ensure!(!is_coalesced || entries.is_in_order()?, Runtime, "expected distinct indices in order, got others");
        entries.into_coo()
    }

    /// A CSR matrix, or else a CSC one. It shares memory as `sparse_coo` does, unless the indices within a row or
    /// column are repeated or out of order, as SciPy's may be.
    pub fn sparse_compressed(
        [starts, others]: [&Tensor; 2],
        values: &Tensor,
        sizes: Option<&[usize]>,
        by_columns: bool,
    ) -> Result<Tensor> {
        let [starts_name, others_name, noun] = if by_columns {
            ["ccol_indices", "row_indices", "columns"]
        } else {
            ["crow_indices", "col_indices", "rows"]
        };
        check_is_index(starts_name, starts, 1)?;
        check_is_index(others_name, others, 1)?;
        let is_narrow = starts.dtype() == DType::I32 && others.dtype() == DType::I32;
        let options = values.options().with_dtype(if is_narrow { DType::I32 } else { DType::I64 });
        let (starts, others) = (starts.to(options, None, false)?.detach(), others.to(options, None, false)?.detach());
        let (lines, count) = (starts.numel().saturating_sub(1), others.numel());
        let inferred = || {
            let width = reach(&others.unsqueeze(0)?)?[0];
            let sizes = if by_columns { [width, lines] } else { [lines, width] };
            Ok(with_value_sizes(&sizes, values))
        };
        let sizes: Result<Dims> = sizes.map_or_else(inferred, |sizes| Ok(sizes.into()));
        let sizes = sparse_sizes(&sizes?, 2, values, count)?;
        let (size, given) = (sizes[usize::from(by_columns)], starts.numel());
        ensure!(size + 1 == given, Runtime, "expected {} {starts_name} for {size} {noun}, got {given}", size + 1);
        let is_at = |position, value: usize| starts.select(0, position)?.eq(value);
        let rises = starts.narrow(0, 1, lines as i64)?.ge(&starts.narrow(0, 0, lines as i64)?)?.all(&[], false)?;
        require!(
            rises.logical_and(&is_at(0, 0)?)?.logical_and(&is_at(-1, count)?)?,
            Runtime,
            "expected {starts_name} that rise from 0 to {count}, got others"
        );
        let pattern = Pattern::Compressed { starts, others, by_columns };
        let entries = pattern.holding(&values.detach(), &sizes)?.entries(false)?;
        let is_in_order = match by_columns {
            true => entries.clone().rearranged([1, 0].into_iter().map(Some))?.is_in_order()?,
            false => entries.is_in_order()?,
        };
        if is_in_order {
            return pattern.holding(values, &sizes);
        }
        Entries { values: values.clone(), is_coalesced: false, ..entries }
            .into_compressed(by_columns, options.chosen_dtype())
    }

    /// A matrix with each row of `diagonals` on the diagonal of its offset. An element stays in its column.
    pub fn spdiags(diagonals: &Tensor, offsets: &Tensor, sizes: &[usize], layout: Layout) -> Result<Tensor> {
        let fits = matches!(diagonals.ndim(), 1 | 2) && offsets.ndim() <= 1 && offsets.dtype() == DType::I64;
        ensure!(fits, Runtime, "expected rows of diagonals and int64 offsets, got {diagonals:?} and {offsets:?}");
        let &[height, width] = sizes else { bail!(Runtime, "expected the shape of a matrix, got {sizes:?}") };
        Geometry::contiguous(sizes)?;
        let (diagonals, offsets) = (diagonals.with_rank(2)?, offsets.flat()?.to_device(diagonals.device())?);
        let (count, given) = (diagonals.size(0)?, offsets.numel());
        ensure!(count == given, Runtime, "expected an offset for each of {count} diagonals, got {given}");
        ensure!(offsets.unique()?[0].numel() == given, Runtime, "expected distinct offsets, got a repeated one");
        let len = diagonals.size(1)?.min(width);
        let columns = Tensor::positions(len, &offsets)?.broadcast_to(&[count, len])?;
        let rows = columns.sub(&offsets.unsqueeze(1)?)?.flat()?;
        let inside = rows.ge(0)?.logical_and(&rows.lt(height)?)?.true_positions()?;
        let (indices, values) =
            (crate::ops::stack(&[rows, columns.flat()?], 0)?, diagonals.narrow(1, 0, len as i64)?.flat()?);
        Entries { indices, values, sizes: sizes.into(), is_coalesced: false }.picked(&inside)?.into_layout(layout)
    }

    /// A tensor with no stored values.
    pub fn sparse_zeros(layout: Layout, sizes: &[usize], sparse_dim: usize, options: Options) -> Result<Tensor> {
        Geometry::contiguous(sizes)?;
        let options = Options { layout: Layout::Strided, ..options };
        let values = Tensor::empty(&[&[0], &sizes[sparse_dim..]].concat(), options)?;
        let indices = Tensor::empty(&[sparse_dim, 0], options.with_dtype(DType::I64))?;
        Entries { indices, values, sizes: sizes[..sparse_dim].into(), is_coalesced: true }.into_layout(layout)
    }

    /// In a sparse layout. A dense tensor's non-zero elements, or slices behind `sparse_dim` dimensions, are stored.
    pub fn to_sparse(&self, layout: Layout, sparse_dim: Option<i64>) -> Result<Tensor> {
        let ndim = self.ndim() as i64;
        if self.is_sparse() {
            let own = self.sparse_dim() as i64;
            ensure!(
                sparse_dim.is_none_or(|wanted| wanted == own),
                Runtime,
                "expected sparse_dim {own}, got {sparse_dim:?}"
            );
            if layout == self.layout() {
                return Ok(self.clone());
            }
            return self.entries(false)?.with_own_values()?.into_layout(layout);
        }
        self.check_dense()?;
        let (sparse_dim, least) = (sparse_dim.unwrap_or(ndim), ndim.min(1));
        ensure!(
            (least..=ndim).contains(&sparse_dim),
            Runtime,
            "expected sparse_dim from {least} to {ndim}, got {sparse_dim}"
        );
        let dense_dims: Dims<i64> = (sparse_dim..ndim).collect();
        let is_stored = if dense_dims.is_empty() { self.clone() } else { self.any(&dense_dims, false)? };
        let (indices, sizes) = (is_stored.nonzero()?.t()?.contiguous()?, self.sizes());
        let (sizes, value_sizes) = sizes.split_at(sparse_dim as usize);
        let rows = self.reshaped(&[&[sizes.iter().product()], value_sizes].concat())?;
        let places = Entries { indices, values: rows, sizes: sizes.into(), is_coalesced: true };
        Entries { values: places.values.index_select(0, &places.keys()?)?, ..places }.into_layout(layout)
    }

    /// Gives a COO tensor other sizes. Unless `clear` drops them, stored values must keep their places.
    pub fn sparse_resize(&self, sizes: &[usize], [sparse_dim, dense_dim]: [i64; 2], clear: bool) -> Result<Tensor> {
        self.check_layout(Layout::SparseCoo)?;
        ensure!(!self.requires_grad(), Runtime, "expected a tensor that does not require grad, got one that does");
        let adds_up =
            sparse_dim >= 0 && dense_dim >= 0 && sparse_dim.checked_add(dense_dim) == Some(sizes.len() as i64);
        ensure!(adds_up, Runtime, "expected {sparse_dim} sparse and {dense_dim} dense sizes, got {sizes:?}");
        let (own, sparse_dim) = (self.sizes(), sparse_dim as usize);
        let mut resized = Tensor::sparse_zeros(Layout::SparseCoo, sizes, sparse_dim, self.options())?;
        if !clear && self.nnz()? > 0 {
            let grows = own.len() == sizes.len() && own.iter().zip(sizes).all(|(old, new)| old <= new);
            ensure!(
                grows && sparse_dim == self.sparse_dim(),
                Runtime,
                "expected sizes no smaller than {own:?}, {} of them sparse, for a tensor with values, got {sizes:?}",
                self.sparse_dim()
            );
            let entries = self.entries(false)?;
            let values = entries.values.new_zeros(&[&[entries.count()], &sizes[sparse_dim..]].concat())?;
            let corner = (1..)
                .zip(&own[sparse_dim..])
                .try_fold(values.clone(), |part, (dim, &size)| part.narrow(dim, 0, size as i64));
            corner?.copy_from(&entries.values)?;
            resized = Entries { values, sizes: sizes[..sparse_dim].into(), ..entries }.into_coo()?;
        }
        self.replace_data(resized.data());
        Ok(self.clone())
    }

    /// Gives a sparse tensor the sizes of another of its layout. A compressed one whose shape or number of values
    /// differs takes the other's pattern too, filled with zeros.
    pub fn sparse_resize_as(&self, template: &Tensor) -> Result<Tensor> {
        let (sizes, sparse_dim) = (template.sizes(), template.parts()?.0.sparse_dim());
        self.check_layout(template.layout())?;
        if self.layout() == Layout::SparseCoo {
            return self.sparse_resize(&sizes, [sparse_dim as i64, (sizes.len() - sparse_dim) as i64], false);
        }
        ensure!(!self.requires_grad(), Runtime, "expected a tensor that does not require grad, got one that does");
        if self.sizes() != sizes || self.nnz()? != template.nnz()? {
            let (pattern, values) = template.parts()?;
            let zeros = self.parts()?.1.new_zeros(&values.sizes())?;
            self.replace_data(pattern.map(Tensor::copied)?.holding(&zeros, &sizes[..2])?.data());
        }
        Ok(self.clone())
    }
}

impl Entries {
    fn into_layout(self, layout: Layout) -> Result<Tensor> {
        match layout {
            Layout::SparseCoo => self.into_coo(),
            Layout::SparseCsr | Layout::SparseCsc => self.into_compressed(layout == Layout::SparseCsc, DType::I64),
            other => bail!(Runtime, "expected the layout sparse_coo, sparse_csr or sparse_csc, got {}", other.name()),
        }
    }
}
