"""What the samples of batch normalisation cannot show: side effects, hidden rows and hard numbers."""

import numpy as np
import pytest

import rtensor as torch
from arrays import HALF
from rtensor import native
from rtensor.nn import functional as F
from rtensor.testing import assert_close


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def gathered(x, mean, variance):
    parts = [torch.batch_norm_stats(part, 1e-5) for part in x.split([1, 3])]
    unset = torch.full((3,), float("nan"), dtype=x.dtype)
    means, invstds = (torch.stack([*rows, unset]) for rows in zip(*parts, strict=True))
    torch.batch_norm_gather_stats_with_counts(x, means, invstds, mean, variance, 0.25, 1e-5, torch.tensor([5.0, 15, 0]))


UPDATES = [
    lambda x, mean, variance: F.batch_norm(x, mean, variance, training=True, momentum=0.25),
    lambda x, mean, variance: torch.native_batch_norm(x, None, None, mean, variance, True, 0.25, 1e-5),
    lambda x, mean, variance: torch.miopen_batch_norm(x, noise(3), None, mean, variance, True, 0.25, 1e-5),
    lambda x, mean, variance: torch.batch_norm_update_stats(x, mean, variance, 0.25),
    gathered,
]


@pytest.mark.parametrize("update", UPDATES)
def test_running_statistics_move_towards_the_batch(update):
    x, running = noise(4, 3, 5).requires_grad_(), torch.ones(3, 2, dtype=torch.float64)
    update(x, running[:, 0], running[:, 1])
    assert not running.requires_grad
    assert_close(running, 0.75 + 0.25 * torch.stack([x.mean((0, 2)), x.var((0, 2))], 1).detach())


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("variance", [noise(2), noise(1).expand(3), noise(3).long()])
def test_a_bad_running_variance_leaves_the_mean_alone(update, variance):
    mean = noise(3)
    with pytest.raises(RuntimeError, match="expected"):
        update(noise(4, 3, 5), mean, variance)
    assert torch.equal(mean, noise(3))


@pytest.mark.parametrize("last", [noise(3).long(), noise(1).expand(3), torch.from_numpy(np.zeros(1))])
def test_a_bad_out_leaves_the_running_statistics_alone(last):
    mean, outs = noise(3), (noise(4, 3), noise(3), last)
    with pytest.raises(RuntimeError):
        torch.native_batch_norm(noise(4, 3), None, None, mean, None, True, 0.5, 1e-5, out=outs)
    assert torch.equal(mean, noise(3))


def test_an_empty_batch_moves_nothing_and_a_single_value_is_refused():
    mean, variance = noise(3), noise(3)
    assert F.batch_norm(noise(0, 3), mean, variance, training=True).shape == (0, 3)
    with pytest.raises(ValueError, match="several values"):
        F.batch_norm(noise(1, 3), mean, variance, training=True)
    assert torch.equal(mean, noise(3))


def test_a_graph_survives_later_updates():
    x, weight, mean, variance = noise(4, 3), noise(3).requires_grad_(), noise(3), noise(3).abs()
    y = F.batch_norm(x, mean, variance, weight)
    F.batch_norm(x, mean, variance, training=True)
    assert_close(torch.autograd.grad(y.sum(), weight)[0], (y.sum(0) / weight).detach())


@pytest.mark.parametrize("training", [False, True])
def test_backward_functions_agree_with_autograd(training):
    inputs = x, weight, bias = [tensor.requires_grad_() for tensor in (noise(4, 3, 2), noise(3), noise(3))]
    running, grad = (noise(3), noise(3).abs()), noise(4, 3, 2).cos()
    y, *saved = torch.native_batch_norm(x, weight, bias, *running, training, 0.1, 0.01)
    expected = torch.autograd.grad(y, inputs, grad, create_graph=True)

    def backward(mask):
        return native.native_batch_norm_backward_tttttttbda(grad, x, weight, *running, *saved, training, 0.01, mask)

    assert_close(backward([True] * 3), expected)
    assert [found is None for found in backward([False, True, False])] == [True, False, True]
    if training:
        assert_close(native.miopen_batch_norm_backward_tttttttd(x, grad, weight, None, None, *saved, 0.01), expected)
        assert_close(
            *(torch.autograd.grad(g[0].square().sum(), x, retain_graph=True) for g in (backward([True] * 3), expected))
        )


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e6), (1e25, 0)])
def test_single_precision_keeps_its_digits_far_from_zero(scale, offset):
    x, grad = (noise(16, 3, 8) * scale + offset).float(), noise(16, 3, 8).cos()
    results = []
    for values in (x.double().requires_grad_(), x.requires_grad_()):
        y = F.batch_norm(values, None, None, training=True)
        results.append([y.float(), torch.autograd.grad(y, values, grad.to(y.dtype))[0].float() * scale])
    assert_close(*results, rtol=0, atol=2e-6)


@pytest.mark.parametrize("dtype", HALF)
def test_half_precision_has_single_precision_statistics(dtype):
    x, weight = noise(8, 3, 4).to(dtype), noise(3).float()
    y, *saved = torch.native_batch_norm(x, weight, None, None, None, True, 0.1, 1e-5)
    wide, *expected = torch.native_batch_norm(x.float(), weight, None, None, None, True, 0.1, 1e-5)
    assert_close([y, *saved], [wide.to(dtype), *expected])
