"""The methods that need only products: `svd_lowrank`, `pca_lowrank` and `lobpcg`."""

import pytest

import rtensor as torch
from rtensor.testing import assert_close


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def definite(*shape, seed=0):
    a = normal(*shape, shape[-1], seed=seed)
    return a @ a.mT / shape[-1] + torch.eye(shape[-1])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(12, 7), (7, 12)])
@pytest.mark.parametrize("layout", [torch.Tensor.clone, torch.Tensor.to_sparse])
def test_a_matrix_of_low_rank_is_recovered(shape, layout):
    a = normal(shape[0], 3) @ normal(3, shape[1], seed=1)
    u, s, v = torch.svd_lowrank(layout(a), 3)
    assert_close(u * s @ v.mT, a)
    u, s, v = torch.pca_lowrank(layout(a + 5), 3)
    assert_close(u * s @ v.mT, a - a.mean(0))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lobpcg_finds_the_extreme_pairs(largest, dtype):
    a, b = definite(2, 30), definite(2, 30, seed=1)
    expected = torch.linalg.eigvals(b.inverse() @ a).real.sort(descending=largest).values[:, :3]
    values, vectors = (x.double() for x in torch.lobpcg(a.to(dtype), 3, b.to(dtype), largest=largest))
    tolerance = 20 * torch.finfo(dtype).eps ** 0.5
    assert_close(values, expected, atol=tolerance, rtol=0)
    assert_close(a @ vectors, b @ vectors * values[:, None], atol=tolerance, rtol=0)


def test_lobpcg_takes_sparse_matrices_and_a_preconditioner():
    a, steps = torch.diag(torch.arange(1.0, 61, dtype=torch.float64) ** 2), []
    values, _ = torch.lobpcg(a.to_sparse(), 2, iK=a.inverse(), largest=False, tracker=steps.append)
    assert_close(values.tolist(), [1.0, 4.0], atol=1e-6, rtol=0)
    assert len(steps) < 20


def test_lobpcg_stays_right_long_after_it_has_converged():
    a = definite(9).float()
    assert_close(torch.lobpcg(a, 3, tol=0, niter=60)[0], torch.linalg.eigvalsh(a).flip(0)[:3], atol=1e-4, rtol=0)


def test_a_tracker_stops_lobpcg():
    seen = []

    def tracker(state):
        seen.append(state.ivars["istep"])
        state.bvars["force_stop"] = len(seen) == 2

    torch.lobpcg(definite(30), tracker=tracker)
    assert seen == [1, 2]


def test_lobpcg_has_the_gradients_of_exact_pairs():
    def exact(a, b):
        whiten = torch.linalg.cholesky((b + b.mT) / 2).inverse()
        values, vectors = torch.linalg.eigh(whiten @ ((a + a.mT) / 2) @ whiten.mT)
        return values[:2], whiten.mT @ vectors[:, :2]

    def gradients(solve):
        a, b = definite(8).requires_grad_(), definite(8, seed=1).requires_grad_()
        values, vectors = solve(a, b)
        return torch.autograd.grad(values.square().sum() + (vectors.square() * normal(8, 2)).sum(), (a, b))

    assert_close(gradients(lambda a, b: torch.lobpcg(a, 2, b, largest=False, tol=1e-12)), gradients(exact))


@pytest.mark.parametrize(
    "options", [{"k": 4}, {"method": "other"}, {"X": torch.zeros(9, 2).double()}, {"ortho_iparams": {"ortho_i_max": 1}}]
)
def test_lobpcg_refuses(options):
    with pytest.raises(ValueError, match="lobpcg: expected"):
        torch.lobpcg(definite(9), **options)
