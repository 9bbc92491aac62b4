"""Products large enough for each specialised path. Small integers make every sum exact, whatever its order."""

import numpy as np
import pytest

import rtensor as torch
from processes import extra_bytes

LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.t().contiguous().t(),
    "shifted": lambda x: torch.nn.functional.pad(x, (1, 1), value=torch.nan)[:, 1:-1],
    "padded": lambda x: torch.nn.functional.pad(x.t(), (0, 1), value=torch.nan)[:, :-1].t(),
    "strided": lambda x: x.repeat_interleave(2, 1)[:, ::2],
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(m, k, 301) for m in (1, 4, 19, 70) for k in (33, 96, 1101)])
def test_every_layout_gives_the_exact_sum_rounded_once(rows, depth, columns, dtype):
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-3, 4, shape) for shape in ((rows, depth), (depth, columns), (columns,)))
    plain, scaled = (torch.tensor(exact).to(dtype) for exact in (a @ b + bias, 2 * (a @ b) - bias))
    a, b, bias = (torch.tensor(x).to(dtype) for x in (a, b, bias))
    for x in (layout(a) for layout in LAYOUTS.values()):
        for name, layout in LAYOUTS.items():
            assert torch.equal(torch.addmm(bias, x, layout(b)), plain), (x.stride(), name)
            assert torch.equal(torch.addmm(bias, x, layout(b), beta=-1, alpha=2), scaled), (x.stride(), name)


@pytest.mark.parametrize("ends", [[3, 1], [-1, 2], [2, 5], [4]])
def test_grouped_mm_refuses_offsets_that_do_not_cut_its_rows(ends):
    with pytest.raises(RuntimeError, match="expected offs"):
        torch.nn.functional.grouped_mm(torch.ones(4, 2), torch.ones(2, 2, 1), offs=torch.tensor(ends).int())


def whole_numbers(rng, shape, dtype):
    values = rng.integers(-3, 4, shape)
    return torch.tensor(values + 1j * rng.integers(-3, 4, shape) if dtype.is_complex else values).to(dtype)


def layouts(x):
    gapped = torch.stack([x, x], -1)[..., 1]
    return x, x.mT.contiguous().mT, gapped, torch.stack([x.mT, x.mT], -1)[..., 1].mT


SHAPES = [(1, 9000, 1), (1, 70, 301), (301, 70, 1), (3, 50, 200), (200, 50, 3), (40, 33, 45), (1, 1, 500), (9, 2, 300)]


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128, torch.float64, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [*SHAPES, (2, 2, 2), (3, 3, 1), (4, 4, 4), (5, 5, 5), (9, 12, 11)])
def test_batches_of_every_shape_and_layout(m, k, n, dtype):
    rng = np.random.default_rng(0)
    count, alpha = 3 if m * k * n > 2000 else 700, 2 - 1j if dtype.is_complex else 2
    a, b, c = (whole_numbers(rng, (count, *shape), dtype) for shape in ((m, k), (k, n), (m, n)))
    exact = a.numpy() @ b.numpy()
    for left, addend in zip(layouts(a), layouts(c), strict=True):
        for right in layouts(b):
            assert np.array_equal(left @ right, exact)
        assert np.array_equal(torch.baddbmm(addend, left, b), c.numpy() + exact)
        assert np.array_equal(torch.baddbmm(addend, left, b, beta=3, alpha=alpha), 3 * c.numpy() + alpha * exact)
    assert np.array_equal(a[:3, None] @ b[None], a.numpy()[:3, None] @ b.numpy()[None])


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(
    ("left", "right"),
    [((50, 40), (7, 40, 3)), ((3, 1, 20, 30), (4, 30, 2)), ((5, 2, 2, 30), (2, 30, 20)), ((1, 9, 8), (2, 3, 8, 1))],
)
def test_the_gradient_of_a_broadcast_factor_sums_over_the_batch(left, right, dtype):
    rng = np.random.default_rng(0)
    a, b = (whole_numbers(rng, shape, dtype).requires_grad_() for shape in (left, right))
    found, expected = a @ b, (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2)
    assert found.is_contiguous()
    grad = whole_numbers(rng, found.shape, dtype)
    results = [[y, *torch.autograd.grad(y, (a, b), grad)] for y in (found, expected)]
    assert all(map(torch.equal, *results))


def test_that_gradient_takes_no_matrix_for_each_element():
    setup = "a, b = torch.ones(512, 512, requires_grad=True), torch.ones(100, 512, 4)"
    assert extra_bytes(setup, "torch.autograd.grad((a @ b).sum(), a)") < 16e6


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_a_large_bilinear_form_goes_in_blocks(dtype):
    rng = np.random.default_rng(0)
    shapes = (3, 400, 70), (3, 400, 9), (15, 70, 9)
    inputs = [whole_numbers(rng, shape, dtype).requires_grad_() for shape in shapes]
    grad, results = whole_numbers(rng, (3, 400, 15), dtype), []
    for y in torch.bilinear(*inputs), torch.einsum("bni,bnj,oij->bno", *inputs):
        first = torch.autograd.grad(y, inputs, grad, create_graph=True)
        results.append([y, *first, *torch.autograd.grad(first, inputs, [x.detach() for x in inputs])])
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(5, 5, 18), (3, 33, 2), (13, 7, 9), (1, 60, 3)])
@pytest.mark.parametrize(("beta", "alpha"), [(0, 1), (2, 1j)])
def test_small_complex_products(dtype, m, k, n, beta, alpha):
    rng = np.random.default_rng(0)
    c, a, b = (rng.integers(-4, 5, (3, *shape, 2)) @ [1, 1j] for shape in [(m, n), (m, k), (k, n)])
    for layout in (lambda x: x), (lambda x: x.mT.contiguous().mT):
        operands = [layout(torch.tensor(x, dtype=dtype)) for x in (c, a, b)]
        assert np.array_equal(torch.baddbmm(*operands, beta=beta, alpha=alpha).numpy(), beta * c + alpha * a @ b)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(32, 32, 32), (45, 301, 77), (130, 33, 531), (40, 4100, 33)])
@pytest.mark.parametrize(("beta", "alpha"), [(0, 1), (2, 3), (1j, 1j)])
def test_large_complex_products(dtype, m, k, n, beta, alpha):
    rng = np.random.default_rng(0)
    c, a, b = (rng.integers(-4, 5, (*shape, 2)) @ [1, 1j] for shape in [(m, n), (m, k), (k, n)])
    for name in "rows", "columns", "strided":
        operands = [LAYOUTS[name](torch.tensor(x, dtype=dtype)) for x in (c, a, b)]
        assert np.array_equal(torch.addmm(*operands, beta=beta, alpha=alpha).numpy(), beta * c + alpha * a @ b), name
