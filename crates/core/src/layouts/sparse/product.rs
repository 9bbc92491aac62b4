//! Matrix products with a sparse factor.

use super::Entries;
use super::entries::check_indices;
use crate::backend::{Call, Primitive, submit};
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::geometry::Layout;
use crate::ops::nn::lists::Lists;
use crate::ops::{Reducer, cat, stack};
use crate::record::{input, is_recorded, record};
use crate::tensor::Tensor;
use crate::tensor::repr::Pattern;

/// Products of single elements that are held at once, unless one row needs more.
const TERMS: usize = 1 << 22;

fn check_factors(a: &Tensor, b: &Tensor) -> Result<()> {
    for factor in [a, b] {
        let is_matrix = factor.ndim() == 2 && (!factor.is_sparse() || factor.sparse_dim() == 2);
        ensure!(
            is_matrix,
            Runtime,
            "expected matrices with no dense dimension among sparse ones, got shape {:?}",
            factor.sizes()
        );
    }
    ensure!(
        a.size(1)? == b.size(0)?,
        Runtime,
        "expected shapes that can be multiplied, got {:?} and {:?}",
        a.sizes(),
        b.sizes()
    );
    ensure!(a.dtype() != DType::Bool, Runtime, "expected numbers, got bool");
    a.device().check_same(b.device())?;
    a.check_same_dtype(b)
}

/// Of matrices, of which a dense one may be a vector, or a batch if it is the first. The result is sparse if both are.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match (a.is_sparse(), b.is_sparse()) {
        (true, false) if b.ndim() == 1 => matmul(a, &b.unsqueeze(1)?)?.select(1, 0),
        (false, _) if a.ndim() == 1 => matmul(&a.unsqueeze(0)?, b)?.select(0, 0),
        (false, _) if a.ndim() > 2 => {
            let (product, sizes) = (matmul(&a.flatten(0, -2)?, b)?, a.sizes());
            product.reshaped(&[&sizes[..sizes.len() - 1], &[product.size(1)?]].concat())
        }
        (true, false) => {
            check_factors(a, b)?;
            // The gradient of the values needs them in order, and that of `b` keeps a copy of any that are not.
            let is_taken_as_it_is = !is_recorded(&[a.into(), b.into()]) && Lists::can_sum(b)?;
            by_dense(&if is_taken_as_it_is { a.clone() } else { a.stored_by_rows()? }, b)
        }
        (false, _) => check_factors(a, b).and_then(|()| matmul(&b.sparse_transpose(0, 1)?, &a.t()?)?.t()?.contiguous()),
        (true, true) => {
            check_factors(a, b).and_then(|()| by_sparse(a.entries(true)?, b.entries(true)?)?.into_layout_of(a))
        }
    }
}

/// `input @ weight.T + bias`, with a sparse input or weight.
pub fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    weight.check_rank("weight", 2)?;
    let product = matmul(input, &if weight.is_sparse() { weight.sparse_transpose(0, 1)? } else { weight.t()? })?;
    match bias {
        Some(bias) => bias.add_to_product(&product, 1.into(), 1.into()),
        None => Ok(product),
    }
}

/// Of a batch of COO matrices and one of dense ones, as one product with the former along a diagonal.
pub fn bmm(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.check_layout(Layout::SparseCoo)?;
    b.check_dense()?;
    let (own, theirs) = (a.sizes(), b.sizes());
    let fits = own.len() == 3 && a.sparse_dim() == 3 && theirs.len() == 3 && [own[0], own[2]] == theirs[..2];
    ensure!(fits, Runtime, "expected batches of matrices that can be multiplied, got {own:?} and {theirs:?}");
    let entries = a.entries(true)?;
    let indices = stack(&[entries.keys_along([0, 1].into_iter())?, entries.keys_along([0, 2].into_iter())?], 0)?;
    let sizes = crate::Dims::from_slice(&[own[0].saturating_mul(own[1]), own[0].saturating_mul(own[2])]);
    let stacked = b.reshaped(&[sizes[1], theirs[2]])?;
    matmul(&Entries { indices, sizes, ..entries }.into_coo()?, &stacked)?.reshaped(&[own[0], own[1], theirs[2]])
}

/// `sparse` is stored by rows, unless `dense` suits the kernel for lists.
fn by_dense(sparse: &Tensor, dense: &Tensor) -> Result<Tensor> {
    let (sizes, dtype) = ([sparse.size(0)?, dense.size(1)?], dense.dtype());
    let product = if dense.numel() == 0 || sizes[0] == 0 {
        sparse.check_places().and_then(|()| dense.new_zeros(&sizes))?
    } else if Lists::can_sum(dense)? {
        let product = sparse.row_lists().and_then(|(lists, weights)| lists.sums(dense, Some(&weights), false, dtype));
        product.or_else(|error| sparse.check_places().and(Err(error)))?
    } else {
        let (pattern, weights) = sparse.parts()?;
        let [starts, columns] = match pattern {
            Pattern::Compressed { starts, others, .. } => {
                check_indices(&others.to_dtype(DType::I64)?.unsqueeze(0)?, &sparse.sizes()[1..])?;
                [starts, others]
            }
            Pattern::Coo { .. } => {
                let entries = sparse.detach().entries(false)?;
                check_indices(&entries.indices, &entries.sizes)?;
                [entries.row_starts()?, entries.along(1)?]
            }
        };
        let compute = if dtype.is_inexact() { dtype.computed() } else { DType::I64 };
        let (starts, columns) = (starts.packed_in(DType::I64)?, columns.packed_in(DType::I64)?);
        let (table, weights) = (dense.packed_in(compute)?, weights.packed_in(compute)?);
        let result = table.new_empty(&sizes, compute)?;
        submit(Call::new(Primitive::Spmm, &[&result], &[&starts, &columns, &weights, &table].map(Into::into)))?;
        Tensor::from_snapshot(result).to_dtype(dtype)?
    };
    record("sparse_mm", &[sparse.into(), dense.into()], &[input(0) | input(1), input(0)], product, |context, which| {
        let (sparse, grad) = (context.input(0)?, context.grad());
        match which {
            0 => sparse.with_values(&sampled_product(&sparse, grad, &context.input(1)?.conj()?)?),
            _ => matmul(&sparse.map_values(true, Tensor::conj)?.sparse_transpose(0, 1)?, grad),
        }
    })
}

/// The elements of `a @ b.T` at the places of `mask`, which is coalesced.
fn sampled_product(mask: &Tensor, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if !is_recorded(&[a.into(), b.into()]) && mask.layout() != Layout::SparseCsc && Lists::can_merge(b)? {
        return mask.row_lists()?.0.dots(b, a)?.to_dtype(a.dtype());
    }
    let (mask, b) = (mask.detach().entries(false)?, b.contiguous()?);
    let (count, step) = (mask.count(), (TERMS / a.size(1)?.max(1)).max(1));
    let part = |start: usize| {
        let places = mask.indices.narrow(1, start as i64, step.min(count - start) as i64)?;
        a.index_select(0, &places.select(0, 0)?)?.mul(&b.index_select(0, &places.select(0, 1)?)?)?.sum(
            &[1],
            false,
            None,
        )
    };
    cat(&(0..count.max(1)).step_by(step).map(part).collect::<Result<Vec<_>>>()?, 0)
}

fn number(tensor: &Tensor) -> Result<i64> {
    tensor.item().map(i64::from_scalar)
}

/// Forms every product of two entries and coalesces them, some rows at a time.
fn by_sparse(a: Entries, b: Entries) -> Result<Entries> {
    [&a, &b].into_iter().try_for_each(|factor| check_indices(&factor.indices, &factor.sizes))?;
    let (rows, inner, b_rows, b_columns) = (a.along(0)?, a.along(1)?, b.along(0)?, b.along(1)?);
    let starts = b_rows.search_sorted(&inner, false)?;
    let lengths = b_rows.search_sorted(&inner, true)?.sub(&starts)?;
    let (ends, sizes) = (lengths.cumsum(0, None)?, crate::Dims::from_slice(&[a.sizes[0], b.sizes[1]]));
    crate::Geometry::contiguous(&sizes)?;
    let (count, dtype) = (a.count() as i64, a.values.dtype());
    let (mut indices, mut values, mut first) = (Vec::new(), Vec::new(), 0);
    while first < count || indices.is_empty() {
        let mut end = count;
        if first < count {
            let last = number(&ends.search_sorted(&ends.select(0, first)?.add(TERMS)?, true)?)? - 1;
            end = number(&rows.search_sorted(&rows.select(0, last)?, true)?)?.max(last + 1);
        }
        let part = |tensor: &Tensor| tensor.narrow(0, first, end - first);
        let [own, theirs] = part(&starts)?.expand_runs(&part(&lengths)?, None)?;
        let places = stack(&[part(&rows)?.index_select(0, &own)?, b_columns.index_select(0, &theirs)?], 0)?;
        let terms = part(&a.values)?
            .to_dtype(dtype.computed())?
            .index_select(0, &own)?
            .mul(&b.values.index_select(0, &theirs)?)?;
        let merged =
            Entries { indices: places, values: terms, sizes: sizes.clone(), is_coalesced: false }.coalesced()?;
        indices.push(merged.indices);
        values.push(merged.values.to_dtype(dtype)?);
        first = end;
    }
    Ok(Entries { indices: cat(&indices, 1)?, values: cat(&values, 0)?, sizes, is_coalesced: true })
}

/// The greatest or least product in each row of a CSR matrix, some rows at a time. Of equal ones, the first takes the
/// whole gradient.
fn extreme_products(sparse: &Tensor, dense: &Tensor, reducer: Reducer) -> Result<Tensor> {
    let (entries, is_recorded) = (sparse.entries(true)?, is_recorded(&[sparse.into(), dense.into()]));
    let (count, height, width) = (entries.count() as i64, entries.sizes[0] as i64, dense.size(1)?);
    let (rows, columns, values, table) =
        (entries.along(0)?, entries.along(1)?, entries.values.detach(), dense.detach());
    let step = dense.block_len((TERMS / 8 / width.max(1)).max(1)) as i64;
    let results = Tensor::empty(&[height as usize, width], if is_recorded { rows.options() } else { dense.options() })?;
    let (mut first, mut top) = (0, 0);
    loop {
        let (end, bottom) = if count - first > step {
            let last = rows.select(0, first + step - 1)?;
            (number(&rows.search_sorted(&last, true)?)?, number(&last)? + 1)
        } else {
            (count, height)
        };
        let part = |all: &Tensor| all.narrow(0, first, end - first);
        let terms = table.index_select(0, &part(&columns)?)?.mul(&part(&values)?.unsqueeze(1)?)?;
        let own_rows = part(&rows)?.sub(top)?;
        let index = own_rows.unsqueeze(1)?.broadcast_to(&terms.sizes())?;
        let mut found = terms.reduce_by_index(0, &index, reducer, Some(bottom - top))?;
        if is_recorded {
            // Positions count back from the end, so an empty row is left with the one that follows all the entries.
            let is_extreme = terms.eq(&found.index_select(0, &own_rows)?)?.logical_or(&terms.ne(&terms)?)?;
            let places = Tensor::positions((end - first) as usize, &rows)?.add(first - count)?.unsqueeze(1)?;
            found = is_extreme
                .where_(&places, 0)?
                .reduce_by_index(0, &index, Reducer::Min, Some(bottom - top))?
                .add(count)?;
        }
        results.narrow(0, top, bottom - top)?.copy_from(&found)?;
        if bottom == height {
            break;
        }
        (first, top) = (end, bottom);
    }
    if !is_recorded {
        return Ok(results);
    }
    // An empty row takes a value of 0, and a row of zeros.
    let padded = |all: &Tensor, last: Tensor| cat(&[all.clone(), last], 0);
    let chosen = padded(&columns, columns.new_full(&[1], dense.size(0)?.into())?)?.select_found(0, &results)?;
    let factors = padded(dense, dense.new_zeros(&[1, width])?)?.gather(0, &chosen)?;
    factors.mul(&padded(&entries.values, values.new_zeros(&[1])?)?.select_found(0, &results)?)
}

/// Reduces the products of each row's stored entries; a row with none gives 0.
pub fn reduced_product(sparse: &Tensor, dense: &Tensor, reducer: Reducer) -> Result<Tensor> {
    let sparse = &if sparse.layout() == Layout::SparseCsc { sparse.stored_by_rows()? } else { sparse.clone() };
    sparse.check_layout(Layout::SparseCsr)?;
    dense.check_dense()?;
    check_factors(sparse, dense)?;
    ensure!(dense.dtype().is_float(), Runtime, "expected floating-point values, got {}", dense.dtype());
    ensure!(reducer != Reducer::Product, Runtime, "expected reduce to be sum, mean, amax or amin, got \"prod\"");
    if let Reducer::Max | Reducer::Min = reducer {
        return extreme_products(sparse, dense, reducer);
    }
    let (total, starts) = (by_dense(sparse, dense)?, sparse.stored_indices(Layout::SparseCsr)?.remove(0));
    let counts = starts.slice(0, Some(1), None, 1)?.sub(&starts.slice(0, None, Some(-1), 1)?)?;
    if reducer == Reducer::Sum { Ok(total) } else { total.div(&counts.clamp_min(1)?.unsqueeze(1)?) }
}

impl Tensor {
    fn check_places(&self) -> Result<()> {
        self.detach().entries(false).and_then(|entries| check_indices(&entries.indices, &entries.sizes))
    }

    /// The columns of each row's entries, which may repeat, and their values.
    fn row_lists(&self) -> Result<(Lists, Tensor)> {
        let ((pattern, values), sizes) = (self.parts()?, self.sizes());
        match pattern {
            Pattern::Compressed { starts, others, by_columns: false } => {
                Ok((Lists::new(&starts, &others, sizes[0], None)?, values))
            }
            Pattern::Compressed { starts, others, .. } => {
                let rows = Lists::new(&starts, &others, sizes[1], None)?.transposed(sizes[0])?;
                Ok((rows.lists, values.select_found(0, &rows.positions)?))
            }
            Pattern::Coo { indices, coalesced } => {
                let (rows, columns) = (indices.select(0, 0)?, indices.select(0, 1)?);
                if coalesced {
                    return Ok((Lists::new(&Lists::starts_of(&rows, sizes[0])?, &columns, sizes[0], None)?, values));
                }
                let positions = Lists::of_positions(&rows, sizes[0], None)?;
                let [columns, values] = [columns, values].map(|all| all.select_found(0, &positions.items()));
                Ok((Lists::new(&positions.starts(), &columns?, sizes[0], None)?, values?))
            }
        }
    }

    /// The same matrix with distinct places, stored in row-major order.
    fn stored_by_rows(&self) -> Result<Tensor> {
        match self.layout() {
            Layout::SparseCsc => self.entries(true)?.into_compressed(false, DType::I64),
            _ => self.coalesced(),
        }
    }

    /// The rows in which this sparse matrix has entries, and those rows of its product with a dense one.
    fn stored_rows_times(&self, dense: &Tensor) -> Result<[Tensor; 2]> {
        dense.check_dense()?;
        check_factors(self, dense)?;
        let entries = self.entries(true)?;
        let [rows, compact, _] = entries.along(0)?.unique()?;
        let (indices, sizes) = (stack(&[compact, entries.along(1)?], 0)?, [rows.numel(), entries.sizes[1]][..].into());
        Ok([rows, by_dense(&Entries { indices, sizes, ..entries }.into_coo()?, dense)?])
    }

    /// This sparse matrix times a dense one, as a COO tensor that stores the rows in which this one has entries.
    pub fn smm(&self, dense: &Tensor) -> Result<Tensor> {
        let ([rows, values], width) = (self.stored_rows_times(dense)?, dense.size(1)?);
        let places = crate::ops::broadcast_tensors(&[rows.unsqueeze(1)?, Tensor::positions(width, dense)?])?;
        let (indices, sizes) = (stack(&places, 0)?.flatten(1, 2)?, [self.size(0)?, width][..].into());
        Entries { indices, values: values.flat()?, sizes, is_coalesced: true }.into_coo()
    }

    /// `smm`, with one sparse dimension and one dense.
    pub fn hspmm(&self, dense: &Tensor) -> Result<Tensor> {
        let [rows, values] = self.stored_rows_times(dense)?;
        Entries { indices: rows.unsqueeze(0)?, values, sizes: [self.size(0)?][..].into(), is_coalesced: true }
            .into_coo()
    }

    /// `beta * self + alpha * a @ b`, worked out only at this sparse matrix's places.
    pub fn sampled_addmm(&self, a: &Tensor, b: &Tensor, beta: Scalar, alpha: Scalar) -> Result<Tensor> {
        a.check_dense()?;
        b.check_dense()?;
        check_factors(a, b)?;
        self.device().check_same(a.device())?;
        let ((mask, values), sizes) = (self.opened(true)?, [a.size(0)?, b.size(1)?]);
        let fits = *self.sizes() == sizes && self.sparse_dim() == 2;
        ensure!(fits, Runtime, "expected a sparse matrix of shape {sizes:?}, got {:?}", self.sizes());
        let product = sampled_product(&mask, a, &b.t()?)?.to_dtype(a.dtype())?;
        mask.with_values(&values.add_to_product(&product, beta, alpha)?)
    }

    /// `beta * self + alpha * product`, in any layouts. NaN does not spread from a term whose factor is 0.
    pub(crate) fn add_to_product(&self, product: &Tensor, beta: Scalar, alpha: Scalar) -> Result<Tensor> {
        self.check_same_dtype(product)?;
        let scaled = |term: &Tensor, factor: Scalar| {
            factor.check_fits(term.dtype().computed())?;
            let factor = factor.cast(term.dtype().computed());
            let scale =
                |values: &Tensor| if factor.is_nonzero() { values.scaled(factor) } else { values.copied()?.fill(0) };
            if term.is_sparse() { term.map_values(true, scale) } else { scale(term) }
        };
        let addend =
            if self.is_sparse() { scaled(self, beta)? } else { scaled(self, beta)?.broadcast_to(&product.sizes())? };
        let product = scaled(product, alpha)?;
        if addend.is_sparse() || product.is_sparse() {
            super::add(&addend, &product, 1.into())
        } else {
            addend.add(&product)
        }
    }
}
