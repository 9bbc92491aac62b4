//! Sums and elementwise products with a sparse operand. Absent entries take no part, so they make no NaN of an
//! infinity.

use super::Entries;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::geometry::{DimSet, Dims, Layout};
use crate::ops::pointwise::arithmetic::checked_factor;
use crate::ops::{Index, Reducer, cat, result_type};
use crate::tensor::Tensor;
use crate::tensor::repr::Pattern;

fn check_same_shape(a: &Tensor, b: &Tensor) -> Result<()> {
    ensure!(a.sizes() == b.sizes(), Runtime, "expected tensors of one shape, got {:?} and {:?}", a.sizes(), b.sizes());
    Ok(())
}

/// The entries in the dtype of a sum with `other`, times `alpha`.
fn scaled_entries(tensor: &Tensor, other: &Tensor, alpha: Scalar) -> Result<Entries> {
    let dtype = result_type(&[tensor.into(), other.into()])?;
    let entries = tensor.entries(dtype != tensor.dtype())?;
    Ok(Entries { values: entries.values.to_dtype(dtype)?.scaled(checked_factor("alpha", alpha, dtype)?)?, ..entries })
}

/// `a + alpha * b`, which is sparse if both are.
pub fn add(a: &Tensor, b: &Tensor, alpha: Scalar) -> Result<Tensor> {
    check_same_shape(a, b)?;
    let options = a.options().with_dtype(result_type(&[a.into(), b.into()])?);
    if !a.is_sparse() {
        return a.copied_as(options, None)?.add_sparse_in_place(b, alpha);
    } else if !b.is_sparse() {
        let alpha = checked_factor("alpha", alpha, options.chosen_dtype())?;
        return b.copied_as(options.with_device(b.device()), None)?.scaled(alpha)?.add_sparse_in_place(a, 1.into());
    }
    let (left, right) = (scaled_entries(a, b, 1.into())?, scaled_entries(b, a, alpha)?);
    left.check_same_dims(&right)?;
    if a.has_pattern_of(b)
        && left.count() == right.count()
        && left.count() == a.nnz()?
        && left.is_coalesced == right.is_coalesced
        && !(left.is_coalesced && a.layout() == Layout::SparseCsc)
    {
        return a.opened(left.is_coalesced)?.0.with_values(&left.values.add(&right.values)?);
    }
    left.plus(right)?.into_layout_of(a)
}

/// The product, which is sparse. A dense factor broadcasts to the sparse one.
pub fn mul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (sparse, other) = if a.is_sparse() { (a, b) } else { (b, a) };
    let dtype = result_type(&[a.into(), b.into()])?;
    if !other.is_sparse() {
        let (sparse, values) = sparse.opened(dtype != sparse.dtype())?;
        let factors = if other.ndim() == 0 { other.clone() } else { other.values_at(&sparse)? };
        return sparse.with_values(&values.mul(&factors)?.to_dtype(dtype)?);
    }
    check_same_shape(a, b)?;
    let own = a.entries(true)?;
    let (others, found) = b.entries(true)?.find(&own)?;
    let shared = found.ge(0)?.true_positions()?;
    let (own, factors) = (own.picked(&shared)?, others.values.index_select(0, &found.index_select(0, &shared)?)?);
    Entries { values: own.values.mul(&factors)?, ..own }.into_layout_of(a)
}

impl Tensor {
    /// Adds a multiple of a sparse tensor to this dense one, touching only its places.
    pub(crate) fn add_sparse_in_place(&self, sparse: &Tensor, alpha: Scalar) -> Result<Tensor> {
        self.check_dense()?;
        check_same_shape(self, sparse)?;
        self.device().check_same(sparse.device())?;
        let entries = scaled_entries(&sparse.coalesced()?, self, alpha)?;
        self.check_takes(entries.values.dtype())?;
        let places = match entries.sizes.len() {
            0 => return self.add_in_place(&entries.values.sum(&[0], false, Some(entries.values.dtype()))?),
            sparse_dim => {
                (0..sparse_dim).map(|dim| entries.along(dim).map(Index::Tensor)).collect::<Result<Vec<_>>>()?
            }
        };
        super::entries::check_indices(&entries.indices, &entries.sizes)?;
        self.index_put(&places, (&entries.values).into(), true).map(|()| self.clone())
    }

    /// Sums over `dims`, or all. Summing every sparse dimension gives a dense tensor, unless CSR or CSC keeps them.
    pub(crate) fn sparse_sum(&self, dims: &[i64], keepdim: bool, dtype: Option<crate::DType>) -> Result<Tensor> {
        let dtype = dtype.unwrap_or(self.dtype().accumulated());
        let (summed, sparse_dim) = (DimSet::or_all(dims, self.ndim())?, self.sparse_dim());
        let (source, values) = self.opened(dtype != self.dtype())?;
        let inner: Dims<i64> = (sparse_dim..self.ndim())
            .filter(|&dim| summed.contains(dim))
            .map(|dim| (dim - sparse_dim + 1) as i64)
            .collect();
        let values =
            if inner.is_empty() { values.to_dtype(dtype)? } else { values.sum(&inner, keepdim, Some(dtype))? };
        let left: Dims = (0..sparse_dim).filter(|&dim| keepdim || !summed.contains(dim)).collect();
        if left.iter().all(|&dim| summed.contains(dim)) && (left.is_empty() || self.layout() == Layout::SparseCoo) {
            let total = values.sum(&[0], false, Some(dtype))?;
            return total.with_rank(left.len() + total.ndim());
        }
        if let (Pattern::Compressed { starts, others, by_columns: false }, [0, 1]) = (self.parts()?.0, &left[..])
            && [0, 1].map(|dim| summed.contains(dim)) == [false, true]
            && dtype.is_float()
            && values.numel() > 0
            && starts.has_values()
        {
            // Each row's values follow one another, and one that has any keeps an entry.
            let lengths = starts.slice(0, Some(1), None, 1)?.sub(&starts.slice(0, None, Some(-1), 1)?)?;
            let (sums, is_filled) =
                (values.segment_reduce(Reducer::Sum, Some(&lengths), 0, true, None)?, lengths.gt(0)?);
            let sums = sums.select_found(0, &is_filled.true_positions()?)?;
            let starts = cat(&[starts.new_zeros(&[1])?, is_filled.cumsum(0, Some(starts.dtype()))?], 0)?;
            let pattern =
                Pattern::Compressed { starts, others: others.new_zeros(&[sums.size(0)?])?, by_columns: false };
            return pattern.holding(&sums, &[self.size(0)?, 1]);
        }
        let entries = Entries { values, is_coalesced: false, ..source.detach().entries(false)? };
        entries
            .rearranged(left.iter().map(|&dim| Some(dim).filter(|&dim| !summed.contains(dim))))?
            .coalesced()?
            .into_layout_of(self)
    }
}
