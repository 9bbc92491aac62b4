"""Matrices that reach the blocked reductions, every kind of merge, early deflation and the chunks of a tall QR."""

import numpy as np
import pytest
from scipy import linalg

import rtensor as torch
from matrices import Maker

EPSILON = np.finfo(float).eps
both_fields = pytest.mark.parametrize("dtype", [float, complex])


def run(function, *arrays, **options):
    result = function(*map(torch.from_numpy, arrays), **options)
    return [x.resolve_conj().numpy() for x in result] if isinstance(result, tuple) else result.numpy()


def assert_small(error, scale, name=""):
    assert abs(error).max() <= 20 * len(error) ** 0.5 * EPSILON * scale, name


def assert_orthonormal(columns, name=""):
    assert_small(columns.conj().T @ columns - np.eye(columns.shape[1]), 1, name)


def check_eigh(a, name=""):
    values, vectors = run(torch.linalg.eigh, a)
    assert_small(a @ vectors - vectors * values, abs(values).max(), name)
    assert_orthonormal(vectors, name)
    assert_small(run(torch.linalg.eigvalsh, a) - values, abs(values).max(), name)


def check_svd(a, name=""):
    u, values, vh = run(torch.linalg.svd, a, full_matrices=False)
    assert_small(u * values @ vh - a, values[0], name)
    assert_orthonormal(u, name)
    assert_orthonormal(vh.T, name)
    assert_small(run(torch.linalg.svdvals, a) - values, values[0], name)


def bands(n):
    """Diagonals, and what lies beside them."""
    rng, steps, ones = np.random.default_rng(n), np.arange(n), np.ones(n)
    graded = np.geomspace(1, 1e-40, n)
    return {
        "Toeplitz": (2 * ones, ones),
        "zero diagonal": (0 * ones, ones),
        "Wilkinson": (abs(steps - n // 2), ones),
        "glued": (abs(steps % 21 - 10), np.where(steps % 21 == 20, 1e-9, 1)),
        "one cluster": (ones, 1e-14 * rng.normal(size=n)),
        "weakly joined": (steps % 3, 1e-7 * ones),
        "Clement": (0 * ones, np.sqrt((steps + 1) * (n - 1 - steps))),
        "falling": (graded, graded / 2),
        "rising": (graded[::-1], graded[::-1] / 2),
        "scattered scales": tuple(10 ** rng.uniform(-20, 0, (2, n))),
        "scattered zeros": tuple(rng.normal(size=(2, n)) * (rng.random((2, n)) < 0.9)),
    }


@pytest.mark.parametrize("n", [5, 11, 12, 21, 42, 79, 85, 170])
def test_divide_and_conquer(n):
    for name, (diagonal, beside) in bands(n).items():
        upper = np.diag(beside[:-1].astype(float), 1)
        check_eigh(np.diag(diagonal) + upper + upper.T, name)
        check_svd(np.diag(diagonal) + upper, name)


@pytest.mark.parametrize("n", [60, 100])
def test_small_values_of_a_graded_matrix_keep_their_digits(n):
    grades = np.geomspace(1, 1e-30, n)
    a = np.diag(grades) + np.diag(grades[1:] / 3, 1)
    for values in (run(torch.linalg.svdvals, a), run(torch.linalg.svd, a)[1]):
        np.testing.assert_allclose(np.log(values).sum(), np.log(grades).sum(), atol=1e-9, rtol=0)
    np.testing.assert_allclose(np.log(run(torch.linalg.eigvalsh, a @ a.T)).sum(), 2 * np.log(grades).sum(), rtol=1e-4)


@pytest.mark.parametrize(("dtype", "n"), [(float, 1090), (complex, 771)])
def test_blocked_tridiagonal_reduction(dtype, n):
    a = Maker(dtype).normal(n, n)
    a += a.conj().T
    values = linalg.eigvalsh(a)
    assert_small(run(torch.linalg.eigvalsh, a) - values, values[-1])


@pytest.mark.parametrize(("dtype", "shape"), [(float, (850, 700)), (complex, (571, 555))])
def test_blocked_bidiagonal_reduction(dtype, shape):
    check_svd(Maker(dtype).normal(*shape))


@pytest.mark.parametrize(("dtype", "n"), [(float, 771), (complex, 555)])
def test_blocked_hessenberg_reduction(dtype, n):
    a = Maker(dtype).normal(n, n) / n**0.5
    values = run(torch.linalg.eigvals, a)
    np.testing.assert_allclose([values.sum(), values @ values], [np.trace(a), (a * a.T).sum()], atol=1e-10)


@both_fields
def test_early_deflation(dtype):
    n, maker = 150, Maker(dtype)
    basis = np.linalg.qr(maker.normal(n, n)).Q
    matrices = {name: a for name, a in maker.every(n, n).items() if "graded" not in name} | {
        "unitary": basis,
        "defective": basis @ (np.eye(n) + np.diag(np.arange(1, n) % 5 > 0, 1)) @ basis.conj().T,
        "repeated pairs": basis @ np.kron(np.eye(n // 2), [[0, 1], [-1, 0]]) @ basis.conj().T,
        "Grcar": sum(np.eye(n, k=k) for k in range(4)) - np.eye(n, k=-1),
    }
    for name, a in matrices.items():
        values, vectors = run(torch.linalg.eig, a.astype(dtype))
        scale = abs(a).sum(0).max()
        assert_small(a @ vectors - vectors * values, scale, name)
        for found in (values, run(torch.linalg.eigvals, a.astype(dtype))):
            assert abs(found.sum() - np.trace(a)) <= 20 * n * EPSILON * scale, name


@both_fields
@pytest.mark.parametrize("shape", [(9001, 20), (3000, 70), (70001, 9)])
def test_tall_matrices_go_in_chunks(dtype, shape):
    maker = Maker(dtype)
    a, b = maker.normal(*shape), maker.normal(shape[0], 3)
    check_svd(a)
    check_svd(a * (np.arange(shape[0]) % 4000 < 5)[:, None])
    for driver in ("gels", "gelsy", "gelsd"):
        assert_small(run(torch.linalg.lstsq, a, b, driver=driver)[0] - np.linalg.lstsq(a, b)[0], 1)


@both_fields
@pytest.mark.parametrize("n", [7, 45, 203])
def test_kernels_agree_with_what_is_recorded(dtype, n):
    maker = Maker(dtype)
    a, b = (torch.from_numpy(maker.normal(2, n, cols)) for cols in (n, n // 2))
    (lu, pivots), (packed, taus) = torch.linalg.lu_factor(a), torch.geqrf(b)
    for function in (
        lambda x: torch.linalg.lu_solve(lu, pivots, x),
        lambda x: torch.linalg.lu_solve(lu, pivots, x, adjoint=True),
        lambda x: torch.linalg.solve(a, x),
        lambda x: torch.ormqr(packed, taus, x),
        lambda x: torch.ormqr(packed, taus, x.mT, left=False, transpose=True),
        lambda x: torch.linalg.householder_product(x / n, taus[:, :-1]),
    ):
        plain, recorded = function(b), function(b.clone().requires_grad_())
        torch.testing.assert_close(plain, recorded.detach(), check_stride=True)


@both_fields
@pytest.mark.parametrize("n", [5, 33, 203])
@pytest.mark.parametrize("upper", [False, True])
def test_triangles_with_many_sides(dtype, n, upper):
    maker = Maker(dtype)
    a, b = maker.normal(n, n) / n + np.diag(3 + maker.normal(n) / 2), maker.normal(n, 77)
    triangle = np.triu(a) if upper else np.tril(a)
    a[triangle == 0] = np.nan
    assert_small(triangle @ run(torch.linalg.solve_triangular, a, b, upper=upper) - b, 4)
    assert_small(run(torch.linalg.solve_triangular, a, b.T, upper=upper, left=False) @ triangle - b.T, 4)
    product = triangle.conj().T @ triangle if upper else triangle @ triangle.conj().T
    assert_small(product @ run(torch.cholesky_inverse, a, upper=upper) - np.eye(n), 4)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_solve_differentiates_with_its_factors(dtype):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randn(shape, dtype=dtype, generator=generator) for shape in [(6, 6), (2, 6, 1)])
    inputs = (a + 4 * torch.eye(6)).requires_grad_(), b.requires_grad_()
    assert torch.autograd.gradcheck(torch.linalg.solve, inputs)
    assert torch.autograd.gradgradcheck(torch.linalg.solve, inputs)


@pytest.mark.parametrize("scale", [3e-10, 1e8])
def test_a_determinant_out_of_range_has_its_cofactors(scale):
    a = (np.random.default_rng(0).normal(size=(5, 5)) * scale).astype(np.float32) + np.eye(5, dtype=np.float32) * scale
    tensor, wide = torch.from_numpy(a).requires_grad_(), a.astype(float)
    torch.linalg.det(tensor).backward()
    cofactors = np.linalg.det(wide) * np.linalg.inv(wide).T
    np.testing.assert_allclose(tensor.grad, cofactors, atol=1e-5 * abs(cofactors).max())


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.complex128])
def test_many_cross_products(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(7, 3, 4002), (1, 3, 2001)])
    assert np.array_equal(run(torch.linalg.cross, a[..., ::2], b, dim=1), np.cross(a[..., ::2], b, axis=1))
