//! What only sparse tensors have. `registry/layouts.rs` lists the dense operators that take them too.

use crate::Layout;
use crate::layouts::sparse::{matmul, reduced_product};
use crate::registry::table::prelude::*;

fn optional_sizes(size: Option<&[i64]>) -> Result<Option<crate::Dims>> {
    size.map(checked_sizes).transpose()
}

fn stored(input: &Tensor, layout: Layout, position: usize) -> Result<Tensor> {
    Ok(input.stored_indices(layout)?.remove(position))
}

fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.is_sparse() || b.is_sparse() { matmul(a, b) } else { a.matmul_of_ranks(b, [2, 2]) }
}

ops! {
    /// `sparse_coo_tensor`, from tensors.
    _sparse_coo_tensor(indices: Tensor, values: Tensor, size: Option<Ints> = None, is_coalesced: bool = False)
        [Function, AnyLayout]
        => Tensor::sparse_coo(indices, values, optional_sizes(size)?.as_deref(), is_coalesced);
    /// `sparse_csr_tensor`, from tensors.
    _sparse_csr_tensor(crow_indices: Tensor, col_indices: Tensor, values: Tensor, size: Option<Ints> = None)
        [Function, AnyLayout]
        => Tensor::sparse_compressed([crow_indices, col_indices], values, optional_sizes(size)?.as_deref(), false);
    /// `sparse_csc_tensor`, from tensors.
    _sparse_csc_tensor(ccol_indices: Tensor, row_indices: Tensor, values: Tensor, size: Option<Ints> = None)
        [Function, AnyLayout]
        => Tensor::sparse_compressed([ccol_indices, row_indices], values, optional_sizes(size)?.as_deref(), true);
    /// `sparse.spdiags`.
    _spdiags(diagonals: Tensor, offsets: Tensor, shape: Ints, layout: Option<Layout> = None) [Function]
        => Tensor::spdiags(diagonals, offsets, &checked_sizes(shape)?, layout.unwrap_or(Layout::SparseCoo));
    /// As a COO tensor, of the elements that are not zero.
    to_sparse(input: Tensor) [Method, AnyLayout] => input.to_sparse(Layout::SparseCoo, None);
    /// As a COO tensor whose first `sparse_dim` dimensions have coordinates, of the slices that are not all zero.
    to_sparse(input: Tensor, sparse_dim: i64) [Method, AnyLayout]
        => input.to_sparse(Layout::SparseCoo, Some(sparse_dim));
    /// In a sparse layout.
    to_sparse(input: Tensor; layout: Layout, dense_dim: Option<i64> = None) [Method, AnyLayout]
        => input.to_sparse(layout, dense_dim.map(|dense| (input.ndim() as i64).saturating_sub(dense)));
    /// As a COO tensor.
    to_sparse_coo(input: Tensor) [Method, AnyLayout] => input.to_sparse(Layout::SparseCoo, None);
    /// As a CSR matrix, whose values have `dense_dim` dimensions each.
    to_sparse_csr(input: Tensor, dense_dim: Option<i64> = None) [Method, AnyLayout]
        => input.to_sparse(Layout::SparseCsr, dense_dim.map(|dense| (input.ndim() as i64).saturating_sub(dense)));
    /// As a CSC matrix, whose values have `dense_dim` dimensions each.
    to_sparse_csc(input: Tensor, dense_dim: Option<i64> = None) [Method, AnyLayout]
        => input.to_sparse(Layout::SparseCsc, dense_dim.map(|dense| (input.ndim() as i64).saturating_sub(dense)));
    /// As a strided tensor. Only one of the mkldnn layout takes a `dtype`.
    to_dense(input: Tensor, dtype: Option<DType> = None) [Method, AnyLayout] => match dtype {
        Some(dtype) if !input.is_sparse() => input.to_dense()?.to_dtype(dtype),
        Some(dtype) => bail!(Runtime, "expected no dtype for a sparse tensor, got {dtype}"),
        None => input.to_dense(),
    };
    /// How many leading dimensions have coordinates.
    sparse_dim | _dimI(input: Tensor) -> int [Method, AnyLayout] => Ok(input.sparse_dim());
    /// How many dimensions each stored value has.
    dense_dim | _dimV(input: Tensor) -> int [Method, AnyLayout] => Ok(input.ndim() - input.sparse_dim());
    /// The number of stored values.
    _nnz(input: Tensor) -> int [Method, AnyLayout] => input.nnz();
    /// The same COO tensor with its duplicates added up and its coordinates in order.
    coalesce(input: Tensor) [Method, AnyLayout] => input.is_coalesced().and_then(|_| input.coalesced());
    /// Whether the coordinates of a COO tensor are known to be distinct and in order.
    is_coalesced(input: Tensor) -> bool [Method, AnyLayout] => input.is_coalesced();
    /// Sets what `is_coalesced` says, unchecked.
    _coalesced_(input: Tensor, coalesced: bool) [Method, AnyLayout] => input.set_coalesced(coalesced);
    /// The coordinates of a COO tensor as they are stored, a column for each value.
    _indices(input: Tensor) [Method, AnyLayout] => stored(input, Layout::SparseCoo, 0);
    /// The values as they are stored, with no history.
    _values(input: Tensor) [Method, AnyLayout] => input.stored_values();
    /// The coordinates of a coalesced COO tensor.
    indices(input: Tensor) [Method, AnyLayout]
        => input.check_coalesced().and_then(|()| stored(input, Layout::SparseCoo, 0));
    /// The values of a coalesced tensor, through which gradients flow.
    values(input: Tensor) [Method, AnyLayout] => input.values();
    /// Where each row of a CSR matrix starts among the values, and then where the last ends.
    crow_indices(input: Tensor) [Method, AnyLayout] => stored(input, Layout::SparseCsr, 0);
    /// The column of each value of a CSR matrix.
    col_indices(input: Tensor) [Method, AnyLayout] => stored(input, Layout::SparseCsr, 1);
    /// Where each column of a CSC matrix starts among the values, and then where the last ends.
    ccol_indices(input: Tensor) [Method, AnyLayout] => stored(input, Layout::SparseCsc, 0);
    /// The row of each value of a CSC matrix.
    row_indices(input: Tensor) [Method, AnyLayout] => stored(input, Layout::SparseCsc, 1);
    /// A copy of `indices()`.
    indices_copy(input: Tensor) [Function, AnyLayout]
        => input.check_coalesced().and_then(|()| stored(input, Layout::SparseCoo, 0)?.copied());
    /// A copy of `values()`.
    values_copy(input: Tensor) [Function, AnyLayout] => input.values()?.copied();
    /// A copy of `crow_indices()`.
    crow_indices_copy(input: Tensor) [Function, AnyLayout] => stored(input, Layout::SparseCsr, 0)?.copied();
    /// A copy of `col_indices()`.
    col_indices_copy(input: Tensor) [Function, AnyLayout] => stored(input, Layout::SparseCsr, 1)?.copied();
    /// A copy of `ccol_indices()`.
    ccol_indices_copy(input: Tensor) [Function, AnyLayout] => stored(input, Layout::SparseCsc, 0)?.copied();
    /// A copy of `row_indices()`.
    row_indices_copy(input: Tensor) [Function, AnyLayout] => stored(input, Layout::SparseCsc, 1)?.copied();
    /// Gives a sparse tensor the sizes of another of its layout.
    resize_as_sparse_(input: Tensor, the_template: Tensor) [Function, Method, AnyLayout]
        => input.sparse_resize_as(the_template);
    /// Changes the sizes of a COO tensor. One that has values may only grow.
    sparse_resize_(input: Tensor, size: Ints, sparse_dim: i64, dense_dim: i64) [Method, AnyLayout]
        => input.sparse_resize(&checked_sizes(size)?, [sparse_dim, dense_dim], false);
    /// Changes the sizes of a COO tensor, and drops its values.
    sparse_resize_and_clear_(input: Tensor, size: Ints, sparse_dim: i64, dense_dim: i64) [Method, AnyLayout]
        => input.sparse_resize(&checked_sizes(size)?, [sparse_dim, dense_dim], true);
    /// The values of `input` in the pattern of the sparse `mask`.
    sparse_mask(input: Tensor, mask: Tensor) [Method, AnyLayout] => input.sparse_mask(mask);
    /// `sparse.mm`.
    _sparse_mm(sparse: Tensor, dense: Tensor) [Function, AnyLayout] => product(sparse, dense);
    /// Reduces the products of each row's stored entries of a CSR matrix by "sum", "mean", "amax" or "amin".
    _sparse_mm(sparse: Tensor, dense: Tensor, reduce: Str) [Function, AnyLayout]
        => reduced_product(sparse, dense, reduce.parse()?);
    /// The product of two sparse matrices.
    _sparse_sparse_matmul(input: Tensor, other: Tensor) [Function, AnyLayout]
        => input.nnz().and(other.nnz()).and_then(|_| matmul(input, other));
    /// `sparse.sum`.
    _sparse_sum(input: Tensor, dim: Option<Ints> = None; dtype: Option<DType> = None) [Function, AnyLayout]
        => input.sparse_sum(dim.unwrap_or(&[]), false, dtype);
    /// `sparse.softmax`.
    _sparse_softmax(input: Tensor, dim: i64, dtype: Option<DType> = None) [Function, AnyLayout]
        => input.sparse_softmax(dim, dtype, false);
    /// `sparse.log_softmax`.
    _sparse_log_softmax(input: Tensor, dim: i64, dtype: Option<DType> = None) [Function, AnyLayout]
        => input.sparse_softmax(dim, dtype, true);
    /// `sparse.sampled_addmm`.
    _sparse_sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Out]
        => input.sampled_addmm(mat1, mat2, beta, alpha);
    /// The product of a sparse matrix and a dense one, as a COO tensor of dense rows.
    hspmm | hsmm(mat1: Tensor, mat2: Tensor) [Function, Out] => mat1.hspmm(mat2);
    /// The product of a sparse matrix and a dense one, as a COO tensor.
    smm(input: Tensor, mat2: Tensor) [Function, Method, AnyLayout] => input.smm(mat2);
    /// `beta * input + alpha * smm(mat1, mat2)`, for a sparse `input`.
    sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor; beta: Scalar = 1, alpha: Scalar = 1)
        [Function, Method, Out, AnyLayout]
        => input.nnz().and_then(|_| input.add_to_product(&mat1.smm(mat2)?, beta, alpha));
}
