"""Norms of weights and gradients are found in float32 or wider, whatever their own dtype."""

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.testing import assert_close


def with_grad(grad):
    parameter = nn.Parameter(torch.zeros(grad.shape, dtype=grad.dtype))
    parameter.grad = grad
    return parameter


@pytest.mark.parametrize(
    ("dtype", "value"), [(torch.float16, 2.0**15), (torch.bfloat16, 2.0**127), (torch.float32, 2.0**127)]
)
@pytest.mark.parametrize(("order", "factor"), [(1, 64), (2, 8), (3, 4), ("inf", 1)])
def test_clipping_a_norm_that_overflows_the_gradients_dtype(dtype, value, order, factor):
    parameters = [with_grad(torch.full((size,), value, dtype=dtype)) for size in (16, 0, 48)]
    total = nn.utils.clip_grad_norm_(parameters, 0.5, order, error_if_nonfinite=True)
    assert total.item() == pytest.approx(value * factor, rel=1e-5)
    assert parameters[0].grad.tolist() == pytest.approx([0.5 / factor] * 16, rel=1e-3)


def test_clipping_sparse_and_repeated_parameters():
    sparse = with_grad(torch.sparse_coo_tensor([[0, 0]], [1.0, 2.0], (2,)))
    dense = with_grad(torch.tensor([4.0]).half())
    assert nn.utils.clip_grad_norm_([dense, sparse, dense], 2.5).item() == 5
    assert [*sparse.grad.to_dense().tolist(), dense.grad.item()] == pytest.approx([1.5, 0, 2])


def test_clipping_by_a_given_half_norm_and_by_a_large_value():
    parameter = with_grad(torch.tensor([6e4]).half())
    nn.utils.clip_grad_value_(parameter, 1e6)
    nn.utils.clip_grads_with_norm_(parameter, 1e-3, torch.tensor(6e4).half())
    assert parameter.grad.item() == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_autocast_does_not_reach_a_normalised_weight(normalise):
    layers = []
    for enabled in (False, True):
        torch.manual_seed(0)
        layers.append(normalise(nn.Conv1d(3, 4, 2)))
        with torch.autocast("cpu", enabled=enabled):
            layers[-1](torch.ones(3, 2))
    assert layers[0].weight.equal(layers[1].weight)
    assert_close(layers[0].state_dict(), layers[1].state_dict(), rtol=0, atol=0)


def test_spectral_norm_of_a_half_weight_whose_norm_overflows():
    torch.manual_seed(0)
    layer = nn.Linear(4, 4, dtype=torch.float16).requires_grad_(False)
    layer.weight.fill_(4e4)
    nn.utils.spectral_norm(layer)(torch.ones(4).half())
    assert_close(layer.weight, torch.full((4, 4), 0.25).half())
    assert not nn.utils.remove_spectral_norm(layer).weight.requires_grad
