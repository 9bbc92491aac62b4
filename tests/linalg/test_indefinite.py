"""LDL factors with blocks and swaps, which the samples' small matrices seldom have."""

import numpy as np
import pytest
from scipy.linalg import lapack

import rtensor as torch


def indefinite(size, kind):
    real, imaginary = np.random.default_rng(size).normal(size=(2, size, size))
    a = real if kind == "dsy" else real + 1j * imaginary
    return a + (a.T.conj() if kind == "zhe" else a.T)


@pytest.mark.parametrize("size", [2, 7, 150])
@pytest.mark.parametrize("kind", ["dsy", "zsy", "zhe"])
def test_factors_are_lapacks_and_solve(size, kind):
    a, hermitian = indefinite(size, kind), kind == "zhe"
    a[0, 0] = 0
    packed, pivots = torch.linalg.ldl_factor(torch.tensor(np.tril(a)), hermitian=hermitian)
    expected, swaps, _ = getattr(lapack, f"{kind}trf")(a, lower=True)
    assert pivots.tolist() == swaps.tolist()
    np.testing.assert_allclose(packed.numpy(), np.tril(expected), atol=1e-9)
    b = torch.tensor(np.stack([a[:, :2], 2 * a[:, :2]]), requires_grad=True)
    x = torch.linalg.ldl_solve(packed, pivots, b, hermitian=hermitian)
    np.testing.assert_allclose(x.detach().numpy(), [np.eye(size, 2), 2 * np.eye(size, 2)], atol=1e-9)
    x.backward(b.detach())
    np.testing.assert_allclose(a.T.conj() @ b.grad.numpy(), b.detach().numpy(), atol=1e-9)


def test_a_singular_matrix_is_reported():
    a = torch.diag(torch.tensor([1.0, 0, 2]))
    assert torch.linalg.ldl_factor_ex(a).info == 2
    with pytest.raises(torch.linalg.LinAlgError, match="pivot 2"):
        torch.linalg.ldl_factor(a)


@pytest.mark.parametrize("pivots", [[0, 1, 2], [1, 2, 4], [-1, 2, -3], [1, 2, -3], [1, 2]])
def test_bad_pivots_are_refused(pivots):
    with pytest.raises(RuntimeError, match="pivots"):
        torch.linalg.ldl_solve(torch.eye(3), torch.tensor(pivots), torch.ones(3, 1))


@pytest.mark.parametrize("factor", [torch.linalg.ldl_factor, torch.geqrf])
def test_a_missing_derivative_raises(factor):
    with pytest.raises(NotImplementedError, match="derivative"):
        factor(torch.eye(2, requires_grad=True))[0].sum().backward()
