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

    /// Shares memory as `sparse_coo` does, unless a row's columns are repeated or out of order, as SciPy's may be.
    pub fn sparse_csr(starts: &Tensor, columns: &Tensor, values: &Tensor, sizes: Option<&[usize]>) -> Result<Tensor> {
        check_is_index("crow_indices", starts, 1)?;
        check_is_index("col_indices", columns, 1)?;
        let is_narrow = starts.dtype() == DType::I32 && columns.dtype() == DType::I32;
        let options = values.options().with_dtype(if is_narrow { DType::I32 } else { DType::I64 });
        let (starts, columns) = (starts.to(options, None, false)?.detach(), columns.to(options, None, false)?.detach());
        let (rows, count) = (starts.numel().saturating_sub(1), columns.numel());
        let inferred = || Ok(with_value_sizes(&[rows, reach(&columns.unsqueeze(0)?)?[0]], values));
        let sizes: Result<Dims> = sizes.map_or_else(inferred, |sizes| Ok(sizes.into()));
        let sizes = sparse_sizes(&sizes?, 2, values, count)?;
        let (wanted, given) = (sizes[0] + 1, starts.numel());
        ensure!(wanted == given, Runtime, "expected {wanted} crow_indices for {} rows, got {given}", sizes[0]);
        let is_at = |position, value: usize| starts.select(0, position)?.eq(value);
        let rises = starts.narrow(0, 1, rows as i64)?.ge(&starts.narrow(0, 0, rows as i64)?)?.all(&[], false)?;
        require!(
            rises.logical_and(&is_at(0, 0)?)?.logical_and(&is_at(-1, count)?)?,
            Runtime,
            "expected crow_indices that rise from 0 to {count}, got others"
        );
        let pattern = Pattern::Csr { starts, columns };
        let entries = pattern.holding(&values.detach(), &sizes)?.entries(false)?;
        match entries.is_in_order()? {
            true => pattern.holding(values, &sizes),
            false => {
                Entries { values: values.clone(), is_coalesced: false, ..entries }.into_csr(options.chosen_dtype())
            }
        }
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
}

impl Entries {
    fn into_layout(self, layout: Layout) -> Result<Tensor> {
        match layout {
            Layout::SparseCoo => self.into_coo(),
            Layout::SparseCsr => self.into_csr(DType::I64),
            other => bail!(Runtime, "expected the layout sparse_coo or sparse_csr, got {}", other.name()),
        }
    }
}
