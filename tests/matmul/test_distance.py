"""Distances at sizes and values that the samples do not reach, and the operators that have only a mangled name."""

import math

import numpy as np
import pytest
from scipy.spatial import distance

import rtensor as torch
from gradients import check_gradients
from rtensor import native

PRODUCT, DIRECT = "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
each_mode = pytest.mark.parametrize("mode", [PRODUCT, DIRECT, f"{PRODUCT}_if_necessary"])


def points(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def pulled_back(output, inputs):
    grad = points(*output.shape, seed=9).to(output.dtype)
    return grad, torch.autograd.grad(output, inputs, grad)


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
@pytest.mark.parametrize("clusters", [1, 2, 60, 120])
@each_mode
def test_close_points_keep_their_digits(scale, clusters, mode):
    centres = 1000 * points(clusters, 30, seed=1).repeat(120 // clusters, 1)
    x, y = (((centres + points(120, 30, seed=seed)) * scale).float().requires_grad_() for seed in (2, 3))
    found, expected = (
        torch.cdist(x, y, 2, mode),
        torch.cdist(x.double(), y.double(), 2, DIRECT),
    )
    torch.testing.assert_close(found, expected.float(), rtol=1e-5, atol=0)
    torch.testing.assert_close(pulled_back(found, [x, y])[1], pulled_back(expected, [x, y])[1], rtol=1e-4, atol=1e-4)


@each_mode
def test_a_point_is_at_no_distance_from_itself(mode):
    x = points(2, 60, 24).requires_grad_()
    assert not torch.cdist(x, x, 2, mode).diagonal(0, 1, 2).any()
    check_gradients(lambda x: [torch.cdist(x, x, 2, mode)], [x.detach()], np.random.default_rng(0), 2)


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
@each_mode
def test_a_bad_point_spoils_only_its_own_distances(p, mode):
    x = points(70, 32)
    x[3, 0], x[1, 1] = math.nan, math.inf
    y = points(30, 32, seed=1)
    np.testing.assert_allclose(torch.cdist(y, x, p, mode), np.linalg.norm(y[:, None] - x, p, -1))


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, 120, math.inf])
@pytest.mark.parametrize(("n", "m", "features"), [(261, 190, 100), (5, 70, 300), (3, 5, 5000), (600, 9, 1)])
def test_tiles_cover_every_pair(n, m, features, p):
    x, y = points(2, n, features).float(), points(2, m, features, seed=1).float()
    differences = (x.double()[:, :, None] - y.double()[:, None]).abs().numpy()
    scale = differences.max(-1) if p else np.ones((2, n, m))
    expected = np.linalg.norm(differences / scale[..., None], p, -1) * scale
    np.testing.assert_allclose(torch.cdist(x, y, p), expected, rtol=2e-6)


@pytest.mark.parametrize("shape", [(700, 90, 7), (3, 900, 400), (2, 2, 300_000)])
def test_blocks_of_differences_cover_every_pair(shape):
    x, y = points(shape[0], shape[2]).requires_grad_(), points(*shape[1:], seed=1)
    found = torch.cdist(x, y, 1)
    np.testing.assert_allclose(found.detach(), distance.cdist(x.detach(), y, "cityblock"))
    grad, (of_x,) = pulled_back(found, [x])
    torch.testing.assert_close(of_x, ((x.detach()[:, None] - y).sign() * grad[..., None]).sum(1))


@pytest.mark.parametrize(("count", "p"), [(0, 2.0), (1, 2.0), (6, 0.5), (6, math.inf), (1100, 2.0)])
def test_pdist_and_its_backward(count, p):
    x = points(count, 6).requires_grad_()
    found = native._pdist_forward_td(x, p)
    np.testing.assert_allclose(found.detach(), distance.pdist(x.detach(), "minkowski", p=p))
    grad, (expected,) = pulled_back(found, [x])
    torch.testing.assert_close(native._pdist_backward_ttdt(grad, x, p, found), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 2.3, 3, 7.5, math.inf])
@pytest.mark.parametrize(("n", "m", "features"), [(70, 133, 5), (19, 3, 200), (150, 9, 1), (101, 270, 27)])
def test_the_kernels_of_gradients_agree_with_the_composite(n, m, features, p, dtype):
    x, y = (points(2, count, features, seed=count).to(dtype) for count in (n, m))
    x[:, 0], x[:, 1], x[:, 2, 0] = y[:, 0], x[:, 3], y[:, 1, 0]
    inputs = [x.requires_grad_(), y.requires_grad_()]
    above = torch.triu_indices(n, n, 1).unbind()
    for found, expected in [
        (torch.cdist(x, y, p),) * 2,
        (torch.pdist(x[0], p), torch.cdist(x[0], x[0], p, DIRECT)[above]),
    ]:
        torch.testing.assert_close(found, expected)
        grad = points(*found.shape).to(dtype)
        composed = torch.autograd.grad(expected, inputs, grad, create_graph=True, allow_unused=True)
        fused = torch.autograd.grad(found, inputs, grad, allow_unused=True)
        # Below an order of 1 the slopes are steep, and cancel.
        torch.testing.assert_close(fused, composed, rtol=1e-4, atol=1e-4 if p >= 1 else 1e-2)


@pytest.mark.parametrize("mode", [None, 1, 2])
@pytest.mark.parametrize("p", [0.0, 1.5, 2.0])
def test_cdist_backward(p, mode):
    x, y = points(2, 30, 4).requires_grad_(), points(5, 4, seed=1)
    found = native._cdist_forward_ttdl(x, y, p, mode)
    torch.testing.assert_close(found, torch.cdist(x, y, p))
    grad, (expected,) = pulled_back(found, [x])
    torch.testing.assert_close(native._cdist_backward_tttdt(grad, x, y, p, found), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.cdist(x, x.T),
        lambda x: torch.cdist(x, x.float()),
        lambda x: torch.cdist(x, x, math.nan),
        lambda x: native.cdist_ttdl(x, x, 2.0, 3),
        lambda x: native._cdist_backward_tttdt(x, x, x, 2.0, x),
        lambda x: torch.pdist(x[:1].expand(2**40, 3)),
        lambda x: torch.cosine_similarity(x, x, eps=-1.0),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(RuntimeError, match="expected"):
        call(points(2, 3))
