"""Sparse tensors against SciPy's arrays and against dense tensors."""

import copy
import io
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import rtensor as torch
from gradients import check_gradients
from processes import peak_bytes
from rtensor.sparse import from_scipy, to_scipy
from rtensor.testing import assert_close

SIZES = st.integers(0, 9)
LAYOUTS = pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
DTYPES = pytest.mark.parametrize("dtype", [np.int32, np.float32, np.complex128])


@st.composite
def matrices(draw, shape=None, dtype=np.float64):
    """With duplicates and stored zeros, in any order. Whole numbers make every sum exact."""
    shape = shape or (draw(SIZES), draw(SIZES))
    rng, count = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(0, 30)) * (0 not in shape)
    values = rng.integers(-4, 5, count) + (1j * rng.integers(-4, 5, count) if dtype is np.complex128 else 0)
    places = [rng.integers(0, max(size, 1), count) for size in shape]
    return scipy.sparse.coo_array((values.astype(dtype), places), shape)


def ours(array, layout):
    return from_scipy(array).to_sparse(layout=layout)


def check(tensor, expected):
    assert (tensor.layout is not torch.strided) == scipy.sparse.issparse(expected)
    expected = expected.toarray() if scipy.sparse.issparse(expected) else expected
    np.testing.assert_array_equal(tensor.to_dense().resolve_conj().numpy(), expected, strict=True)


@DTYPES
@given(data=st.data())
def test_coalescing_and_conversions(dtype, data):
    array = data.draw(matrices(dtype=dtype))
    tensor, rows = from_scipy(array), array.tocsr()
    coo, csr = tensor.coalesce(), tensor.to_sparse_csr()
    assert coo.indices().tolist() == np.array(rows.tocoo().coords).tolist()
    assert coo.values().tolist() == csr.values().tolist() == rows.data.tolist()
    assert (csr.crow_indices().tolist(), csr.col_indices().tolist()) == (rows.indptr.tolist(), rows.indices.tolist())
    assert torch.tensor(array.toarray()).to_sparse()._nnz() == array.count_nonzero()
    for form in (tensor, csr, csr.to_sparse_coo(), from_scipy(rows), from_scipy(array.tocsc())):
        check(form, array)
        check(form, to_scipy(form))


@LAYOUTS
@DTYPES
@given(data=st.data())
def test_arithmetic(layout, dtype, data):
    a = data.draw(matrices(dtype=dtype))
    b = data.draw(matrices(a.shape, dtype))
    x, y, dense = ours(a, layout), ours(b, layout), b.toarray()
    check(x + y, a + b)
    check(x.sub(y, alpha=3), a - b * dtype(3))
    check(x * y, a * b)
    check(x * torch.tensor(dense), a * b)
    check(torch.tensor(dense) + x, dense + a.toarray())
    check(torch.tensor(dense).add_(x, alpha=2), dense + 2 * a.toarray())
    check(x.clone().mul_(2).add_(y), a + a + b)
    check((-x).conj().t(), -a.conj().T)
    check(x.square(), a * a)
    check(torch.tensor(dense).sparse_mask(x) * x, b * a)
    for dim in (0, 1, None):
        check(torch.sparse.sum(x.to_sparse_coo(), dim, x.dtype).to_dense(), a.toarray().sum(dim, dtype))


@LAYOUTS
@DTYPES
@given(data=st.data(), width=st.sampled_from([0, 1, 5, 64, 70]))
def test_products(layout, dtype, data, width):
    a = data.draw(matrices(dtype=dtype))
    b = data.draw(matrices((a.shape[1], width), dtype))
    x, y, dense, product = ours(a, layout), ours(b, layout), torch.tensor(b.toarray()), a @ b
    check(x @ y, product)
    check(x @ dense, product.toarray())
    check(x.to_dense() @ y, product.toarray())
    check(x @ dense.sum(1, dtype=x.dtype), product.toarray().sum(1, dtype))
    check(torch.sparse.addmm(x @ dense, x, dense, beta=2, alpha=3), 5 * product.toarray())
    check(x.smm(dense), product)
    check(torch.sspaddmm((x @ y).to_sparse_coo(), x, dense, beta=-1, alpha=3), product + product)


@LAYOUTS
@given(matrices((7, 5)), st.lists(st.integers(0, 4), max_size=6))
def test_cutting_and_joining(layout, a, picks):
    x, rows = ours(a, layout), a.tocsr()
    check(x.index_select(1, torch.tensor(picks, dtype=torch.int64)), rows[:, picks])
    check(x.narrow_copy(0, 2, 3), rows[2:5])
    check(x[-2].to_dense(), a.toarray()[-2])
    check(torch.cat([x, x * 2], 1), scipy.sparse.hstack([a, a * 2]))


@pytest.mark.parametrize("name", ["abs", "sin", "tanh", "expm1", "sign", "relu", "frac", "isnan", "bool", "int"])
@given(matrices())
def test_functions_see_the_sums_of_duplicates(name, a):
    x = from_scipy(a * 0.75)
    assert_close(getattr(x, name)().to_dense(), getattr(x.to_dense(), name)())


@pytest.mark.parametrize(
    ("reduce", "expected"), [("sum", [-5, 0, 6]), ("mean", [-2.5, 0, 6]), ("amax", [-1, 0, 6]), ("amin", [-4, 0, 6])]
)
def test_reductions_see_only_stored_entries(reduce, expected):
    x = torch.tensor([[-1.0, -2], [0, 0], [0, 3]]).to_sparse_csr()
    assert torch.sparse.mm(x, torch.tensor([[1.0], [2]]), reduce).flatten().tolist() == expected


def test_a_long_row_does_not_drift():
    row = torch.full((1, 1 << 20), 0.1).to_sparse_csr()
    assert (row @ torch.ones(1 << 20)).item() == pytest.approx(0.1 * (1 << 20), rel=2e-6)


def test_hybrid_tensors():
    dense = torch.arange(24.0).reshape(2, 3, 4) * torch.tensor([[0.0], [1], [0]])
    x = dense.to_sparse(2)
    assert (x.sparse_dim(), x.dense_dim(), x.values().shape) == (2, 1, (2, 4))
    for change in (lambda t: t.transpose(0, 1), lambda t: t.sum(2), lambda t: t.select(2, 1), lambda t: t + t * t):
        assert_close(change(x).to_dense(), change(dense))
    assert_close(x.sparse_resize_((3, 3, 5), 2, 1).to_dense()[:2, :, :4], dense)
    assert x.sparse_resize_and_clear_((2,), 1, 0).to_dense().tolist() == [0, 0]


@LAYOUTS
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, d: x @ d.t(),
        lambda x, d: d @ x.t(),
        lambda x, d: x @ x.t(),
        lambda x, d: x * d + x.sin(),
        lambda x, d: d + x * x,
        lambda x, d: x.sum(1) * 2,
        lambda x, d: d.sparse_mask(x),
        lambda x, d: d.to_sparse().coalesce().values(),
    ],
)
def test_gradients(layout, dtype, function):
    def through(values, dense):
        x = torch.sparse_coo_tensor([[2, 0, 2, 1, 0], [1, 3, 1, 0, 1]], values, (3, 4))
        return [function(x.to_sparse(layout=layout), dense).to_dense()]

    torch.manual_seed(0)
    inputs = [torch.randn(5, dtype=dtype), torch.randn(3, 4, dtype=dtype)]
    check_gradients(through, inputs, np.random.default_rng(0), order=2)


def test_a_sparse_leaf_has_a_sparse_gradient():
    x = torch.eye(2).to_sparse().requires_grad_()
    for _ in range(2):
        torch.sparse.mm(x, torch.tensor([[1.0], [2]])).sum().backward()
    assert x.grad.is_sparse and x.grad.to_dense().tolist() == [[2, 0], [0, 4]]


def test_a_product_keeps_its_own_copy_of_a_csc_factor():
    x, y = torch.eye(2).to_sparse_csc(), torch.ones(2, requires_grad=True)
    total = (x @ y).sum()
    x.mul_(2)
    total.backward()
    assert y.grad.tolist() == [1, 1]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize("alias", [lambda x: x, torch.Tensor.detach, torch.Tensor.values])
def test_a_factor_that_changed_is_noticed(layout, alias):
    x = torch.eye(2).to_sparse(layout=layout)
    total = (x @ torch.ones(2, requires_grad=True)).sum()
    alias(x).mul_(2)
    with pytest.raises(RuntimeError, match="modified"):
        total.backward()


def test_relu_in_place_sees_the_sums_of_duplicates():
    x = torch.sparse_coo_tensor([[0, 1, 0]], [-3.0, 2, 1])
    assert torch.nn.functional.relu(x, inplace=True) is x and x.to_dense().tolist() == [0, 2]


def test_overwritten_values_get_no_gradient():
    old, new = (torch.ones(2, requires_grad=True) for _ in range(2))
    for source in (new.detach(), new):
        old.to_sparse().copy_(source.to_sparse()).to_dense().sum().backward()
    assert (old.grad.tolist(), new.grad.tolist()) == ([0, 0], [1, 1])


def test_requires_grad_keeps_the_values_in_the_graph():
    values = torch.ones(2, requires_grad=True)
    x = torch.sparse_coo_tensor([[0, 2]], values, requires_grad=True)
    x.sum().backward()
    assert values.grad.tolist() == [1, 1] and torch.zeros_like(x, requires_grad=True).requires_grad


@pytest.mark.parametrize(("reduce", "sign"), [("amax", 1), ("amin", -1)])
def test_the_first_of_equal_terms_takes_the_gradient(reduce, sign):
    dense = torch.tensor([[1.0], [2], [2]], requires_grad=True)
    result = torch.sparse.mm(torch.tensor([[0.0, 0, 0], [1, 1, 1]]).to_sparse_csr(), dense * sign, reduce)
    result.sum().backward()
    assert (result.tolist(), dense.grad.tolist()) == ([[0], [2 * sign]], [[0], [sign], [0]])


@pytest.mark.parametrize("derive", [torch.t, lambda x: x.unsqueeze(0), torch.Tensor.to_sparse_csr])
def test_writing_to_a_result_leaves_its_source(derive):
    x = torch.eye(2).to_sparse()
    derive(x).mul_(2)
    assert x.values().tolist() == [1, 1]


@LAYOUTS
@pytest.mark.parametrize(
    ("function", "is_dense"),
    [
        (lambda x, d: x.sum((0, 1)), True),
        (lambda x, d: x.to_sparse_coo().sum(None, True), True),
        (lambda x, d: torch.nn.functional.linear(x, d, d[:, 0]), True),
        (lambda x, d: torch.nn.functional.linear(torch.stack([d, d + 1]), x), True),
        (lambda x, d: torch.stack([x, x * 2], -1), False),
        (lambda x, d: x[None, :, 1], False),
        (lambda x, d: x[1, 2, None], True),
        (lambda x, d: x.sqrt().nan_to_num(7.0), False),
        (lambda x, d: torch.zeros_like(x, layout=torch.strided).add_(d), True),
    ],
)
def test_against_dense(layout, function, is_dense):
    x, dense = torch.tensor([[0.0, 2, 0], [-3, 0, 1]]), torch.arange(6.0).view(2, 3)
    found = function(x.to_sparse(layout=layout), dense)
    assert (found.layout is torch.strided) == is_dense
    assert_close(found.to_dense(), function(x, dense))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.sparse_coo_tensor([[2]], [1], (2,)), "below 2 in dimension 0, got 2"),
        (lambda: torch.sparse_coo_tensor([[-1]], [1], (2,)), "got -1"),
        (lambda: torch.sparse_coo_tensor([[0, 1]], [1], (2,)), "expected"),
        (lambda: torch.sparse_csr_tensor([0, 2, 1], [0], [1], (2, 2)), "rise from 0 to 1"),
        (lambda: torch.sparse_csr_tensor([0, 1], [5], [1], (1, 2)), "got 5"),
        (lambda: torch.eye(2).to_sparse().cos(), r"cos: .*sparse_coo.*to_dense"),
        (lambda: torch.eye(2).to_sparse_csr() + 1, r"add: .*sparse_csr"),
        (lambda: torch.eye(2).to_sparse()[:1], "sparse_coo"),
        (lambda: torch.eye(2).copy_(torch.eye(2).to_sparse()), "sparse_coo"),
        (lambda: torch.eye(2).to_sparse() @ torch.eye(3), r"\[2, 2\] and \[3, 3\]"),
        (lambda: torch.addmv(torch.eye(2), torch.eye(2).to_sparse(), torch.eye(2)), "second factor"),
        (lambda: torch.sparse_coo_tensor([[1, 0]], [1, 2]).values(), "coalesce"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(RuntimeError, match=message):
        make()


@pytest.mark.parametrize("use", [torch.Tensor.to_dense, lambda x: x @ torch.eye(2), lambda x: x @ x])
def test_indices_that_were_overwritten_are_not_followed(use):
    x = torch.eye(2).to_sparse()
    x._indices()[1, 0] = 99
    with pytest.raises(RuntimeError, match="got 99"):
        use(x)


def through_a_file(tensor):
    file = io.BytesIO()
    torch.save(tensor, file)
    return torch.load(io.BytesIO(file.getvalue()))


@LAYOUTS
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_a_file])
def test_copies_are_whole_and_apart(layout, duplicate):
    x = torch.tensor([[0.0, 2], [3, 0]]).to_sparse(layout=layout)
    y = duplicate(x)
    x.mul_(2)
    assert (y.layout, y.to_dense().tolist()) == (layout, [[0, 2], [3, 0]])


def test_printing():
    assert repr(torch.tensor([[0, 2], [3, 0]]).to_sparse()).splitlines() == [
        "tensor(indices=tensor([[0, 1],",
        "                       [1, 0]]),",
        "       values=tensor([2, 3]),",
        "       size=(2, 2), nnz=2, layout=rtensor.sparse_coo)",
    ]


def test_memory_follows_the_stored_values():
    code = """
import rtensor as torch
torch.manual_seed(0)
n = 1_000_000
x = torch.sparse_coo_tensor(torch.randint(n, (2, 5 * n)), torch.ones(5 * n), (n, n)).coalesce()
sums, square = x @ torch.ones(n, 16), x @ x
assert sums.double().sum() == 80 * n and torch.equal(square @ torch.ones(n, 16), x @ sums)
"""
    assert peak_bytes(code) < 3e9


@given(array=matrices())
def test_csc_is_scipys_and_the_transpose_of_csr(array):
    x, columns = ours(array, torch.sparse_csc), array.tocsc()
    unsorted = torch.sparse_csc_tensor([0, 3], [1, 0, 1], [1, 2, 4])
    assert (unsorted.row_indices().tolist(), unsorted.values().tolist()) == ([0, 1], [2, 5])
    for form in (x, ours(array.T, torch.sparse_csr).t(), pickle.loads(pickle.dumps(x))):
        assert form.ccol_indices().tolist() == columns.indptr.tolist()
        assert (form.row_indices().tolist(), form.values().tolist()) == (
            columns.indices.tolist(),
            columns.data.tolist(),
        )
    assert x.t().layout is torch.sparse_csr and to_scipy(x).format == "csc"
    check(x.to(torch.int8) + x.to(torch.int8).to(torch.uint8).mul(0), columns.astype(np.int16))


@LAYOUTS
def test_softmax_and_sampled_products_have_the_dense_gradients(layout):
    generator = torch.Generator().manual_seed(0)
    x, a, b = (torch.randn(3, 3, generator=generator, dtype=torch.float64).requires_grad_() for _ in range(3))
    kept = torch.tensor([[1, 0, 1], [1, 1, 0], [0, 1, 1]]) > 0
    sparse = (x * kept).to_sparse(layout=layout)
    pairs = [
        (torch.sparse.softmax(sparse, 0), x.masked_fill(~kept, -torch.inf).softmax(0)),
        (torch.sparse.log_softmax(sparse, -1), x.masked_fill(~kept, -torch.inf).log_softmax(1).where(kept, 0)),
        (torch.sparse.sampled_addmm(sparse, a, b, beta=2, alpha=3), (2 * x + 3 * a @ b) * kept),
    ]
    for result, expected in pairs:
        assert result.layout is layout
        assert_close(result.to_dense(), expected)
        options = {"retain_graph": True, "materialize_grads": True}
        assert_close(*(torch.autograd.grad(y.sin().sum(), [x, a, b], **options) for y in (result.to_dense(), expected)))


@pytest.mark.parametrize("sizes", [(2, 3, 4, 2), (0, 2, 2, 2), (2, 0, 2, 2), (2, 2, 0, 2)])
def test_bmm(sizes):
    generator, (batch, rows, inner, columns) = torch.Generator().manual_seed(0), sizes
    a = torch.randn(batch, rows, inner, generator=generator).relu()
    b = torch.randn(batch, inner, columns, generator=generator)
    assert_close(a.to_sparse().bmm(b), a @ b)


def test_spdiags_is_scipys():
    diagonals, offsets = torch.arange(1.0, 13).view(3, 4), torch.tensor([0, -1, 2])
    check(torch.sparse.spdiags(diagonals, offsets, (3, 5)), scipy.sparse.dia_array((diagonals, offsets), (3, 5)))
    with pytest.raises(RuntimeError, match="distinct offsets"):
        torch.sparse.spdiags(diagonals, offsets * 0, (3, 5))
