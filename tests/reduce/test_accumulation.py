"""The rules of docs/numerics.md for reductions: accuracy where a plain loop loses it."""

import numpy as np
import pytest

import rtensor as torch
from arrays import HALF, assert_close, to_numpy

FLOAT32_EPSILON = 2.0**-23


@pytest.mark.parametrize(("shape", "dim"), [((1 << 23,), 0), ((1 << 21, 3), 0), ((1 << 17, 40), 0), ((3, 1 << 21), 1)])
def test_a_long_float32_sum_stays_within_a_few_roundings(shape, dim):
    values = np.random.default_rng(0).random(shape, np.float32)
    assert_close(to_numpy(torch.from_numpy(values).sum(dim)), values.sum(dim, np.float64), 4 * FLOAT32_EPSILON)


def test_a_float32_sum_counts_past_the_last_exact_integer():
    assert torch.ones(1).expand(1 << 25).sum().item() == 1 << 25


def test_a_long_float32_cumsum_does_not_drift():
    last = torch.full((1 << 20,), 0.1).cumsum(0)[-1].item()
    assert last == pytest.approx(0.1 * (1 << 20), rel=2 * FLOAT32_EPSILON)


@pytest.mark.parametrize("dtype", HALF, ids=str)
def test_half_precision_accumulates_in_a_wider_type(dtype):
    x = torch.ones(8192, dtype=dtype)
    assert (x.sum().item(), (x @ x).item(), (x * 1024).mean().item()) == (8192, 8192, 1024)


def test_a_variance_is_centred_first():
    assert (torch.tensor([0.0, 1.0, 2.0]) + 1e7).var().item() == 1


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_a_norm_survives_squares_that_do_not_fit(scale):
    assert (torch.tensor([3.0, 4.0]) * scale).norm().item() == 5 * scale


def test_logsumexp_has_an_accurate_gradient_far_from_zero():
    x = torch.tensor([[5e6, 5e6], [-torch.inf, -torch.inf]], requires_grad=True)
    x.logsumexp(1).logsumexp(0).backward()
    assert x.grad.tolist() == [[0.5, 0.5], [0.0, 0.0]]


def test_the_second_derivative_of_an_empty_mean_is_zero():
    x, weight = torch.ones(0, requires_grad=True), torch.ones((), requires_grad=True)
    (gradient,) = torch.autograd.grad(x.mean(), x, weight, create_graph=True)
    assert torch.autograd.grad(gradient.sum(), weight)[0] == 0


@pytest.mark.parametrize("value", [0.1, 1e9 / 7, -1e200 / 3])
@pytest.mark.parametrize("count", [3, 1001, 70_001])
def test_equal_doubles_have_no_spread(count, value):
    x = torch.full((count, 2), value, dtype=torch.float64)
    x[:, 1] = torch.arange(count)
    assert x.var(0).tolist() == [0, pytest.approx(count * (count + 1) / 12)] and x[:, 0].std().item() == 0
    assert not torch.nn.functional.batch_norm(x, None, None, training=True)[:, 0].any()


@pytest.mark.parametrize("shape", [(3, 50), (129, 1100), (1003, 37)])
def test_columns_of_bfloat16_are_summed_as_their_float32_values_are(shape):
    x = torch.randn(shape).bfloat16()[:, 1:]
    assert torch.equal(x.sum(0, dtype=torch.float32), x.float().sum(0))
    assert torch.equal(x.mean(0), x.double().mean(0).bfloat16())
