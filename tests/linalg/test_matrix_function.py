"""Matrix exponentials of hard inputs, and the operators that have only a mangled name."""

import math

import numpy as np
import pytest
from scipy import linalg

import rtensor as torch
from rtensor import native


def test_each_matrix_has_its_own_scaling():
    batch = np.array([[[0, 150], [-150, 0]], [[1e-9, 2e-9], [3e-9, 0]], [[0.5, 3e7], [0, -0.5]], [[-50, 1], [0, -60]]])
    found = torch.matrix_exp(torch.from_numpy(batch))
    np.testing.assert_allclose(found, linalg.expm(batch), rtol=1e-11)
    assert all(torch.equal(torch.matrix_exp(torch.from_numpy(x)), y) for x, y in zip(batch, found, strict=True))


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e308])
def test_a_bad_matrix_spoils_only_itself(value):
    batch = torch.zeros(2, 3, 3, dtype=torch.float64)
    batch[0] = value
    bad, good = torch.matrix_exp(batch)
    assert not bad.isfinite().any()
    assert torch.equal(good, torch.eye(3, dtype=torch.float64))


@pytest.mark.parametrize("scale", [0, 1, 1e100])
def test_matrix_exp_backward(scale):
    x, grad = np.random.default_rng(0).normal(size=(2, 4, 4, 2)) @ [1, 1j]
    found = native.matrix_exp_backward_tt(torch.from_numpy(x), torch.from_numpy(grad * scale))
    np.testing.assert_allclose(found, linalg.expm_frechet(x.conj().T, grad)[1] * scale, rtol=1e-11)


@pytest.mark.parametrize("shapes", [[(3,), (3,)], [(3,), (2, 3, 4)], [(2, 4, 3), (3,)], [(2, 1, 4, 3), (5, 3, 2)]])
def test_matmul_backward(shapes):
    a, b = (torch.randn(shape, dtype=torch.complex128, requires_grad=True) for shape in shapes)
    grad = torch.randn_like(a @ b)
    expected = torch.autograd.grad(a @ b, [a, b], grad)
    torch.testing.assert_close(native.matmul_backward_ttta(grad, a, b, [True, True]), expected)
    assert native.matmul_backward_ttta(grad, a, b, [False, False]) == (None, None)
    with pytest.raises(RuntimeError, match="expected a gradient of shape"):
        native.matmul_backward_ttta(grad[None], a, b, [True, True])


def test_a_huge_power_takes_few_products():
    swap = torch.tensor([[0, 1], [1, 0]])
    assert torch.equal(swap.matrix_power(2**63 - 1), swap)
