"""Sparse products, sums and conversions past the kernels' thresholds, against dense tensors."""

import pytest

import rtensor as torch
from rtensor.testing import assert_close


def scattered(dtype, rows=90, columns=700):
    """Uncoalesced, with a long row and an empty one."""
    indices = torch.stack([torch.randint(1, rows, (3000,)), torch.randint(columns, (3000,))])
    indices[0, :1500] = 5
    return torch.sparse_coo_tensor(indices, torch.randint(-4, 5, (3000,)).to(dtype), (rows, columns))


def in_every_layout(x):
    csr = x.to_sparse_csr()
    narrow = torch.sparse_csr_tensor(csr.crow_indices().int(), csr.col_indices().int(), csr.values(), x.shape)
    return [x, x.coalesce(), csr, narrow, csr.to_sparse_csc()]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.int64])
@pytest.mark.parametrize("shape", [(), (3,), (125,), (1030,)])
def test_products(dtype, shape):
    torch.manual_seed(0)
    sparse, dense = scattered(dtype), torch.randint(-4, 5, (700, *shape)).to(dtype)
    expected = sparse.to_dense() @ dense
    for x in in_every_layout(sparse):
        for y in (dense, dense.t().contiguous().t()):
            assert_close(x @ y, expected)


@pytest.mark.parametrize("width", [1, 37, 1030])
def test_sampled_products(width):
    torch.manual_seed(0)
    mask, a, b = (
        scattered(torch.float64).to_sparse_csr(),
        torch.randn(90, width).double(),
        torch.randn(width, 700).double(),
    )
    found = torch.sparse.sampled_addmm(mask, a, b, beta=0)
    assert_close(found.values(), (a @ b)[tuple(mask.to_sparse_coo().indices())])


def test_sums_and_elementwise_products_merge_the_entries():
    torch.manual_seed(0)
    left, right = scattered(torch.float32), scattered(torch.float32)
    for a, b in zip(in_every_layout(left), in_every_layout(right), strict=True):
        assert_close((a + b).to_dense(), left.to_dense() + right.to_dense())
        assert_close((a * b).to_dense(), left.to_dense() * right.to_dense())


@pytest.mark.parametrize("column", [-1, 700])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_column_that_was_overwritten_is_refused(column, shape):
    x = scattered(torch.float32).to_sparse_csr()
    x.col_indices()[7] = column
    with pytest.raises(RuntimeError, match="expected indices from 0 to below 700"):
        x @ torch.ones(700, *shape)


@pytest.mark.parametrize("reduce", ["amax", "amin"])
def test_extreme_products_of_many_rows(reduce):
    torch.manual_seed(0)
    sparse = scattered(torch.float64).to_sparse_csr()
    sparse.values().normal_()
    matrix, dense = sparse.to_dense().requires_grad_(), torch.randn(700, 600, dtype=torch.float64, requires_grad=True)
    rows = [(row[row != 0, None] * dense[row != 0]) if row.any() else dense[:1] * 0 for row in matrix]
    expected = torch.stack([getattr(terms, reduce)(0) for terms in rows])
    assert_close(torch.sparse.mm(sparse, dense.detach(), reduce), expected)
    found = torch.autograd.grad(torch.sparse.mm(sparse.requires_grad_(), dense, reduce).sum(), [sparse, dense])
    assert_close([found[0].to_dense(), found[1]], torch.autograd.grad(expected.sum(), [matrix, dense]))


def test_rows_columns_and_their_sums():
    torch.manual_seed(0)
    sparse = scattered(torch.float32)
    dense = sparse.to_dense()
    for x in in_every_layout(sparse):
        for dim, index in [(0, 0), (0, 5), (0, -1), (1, 3)]:
            assert_close(x.select(dim, index).to_dense(), dense.select(dim, index))
        assert_close([x.sum(1, keepdim=True).to_dense(), x.sum()], [dense.sum(1, keepdim=True), dense.sum()])
