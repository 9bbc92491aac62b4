"""Norms over wide, interleaved channels read `bfloat16` as it lies."""

import pytest

import rtensor as torch
from rtensor.nn import functional as F


@pytest.mark.parametrize("shape", [(64, 300), (203, 1100), (18, 2500)], ids=str)
@pytest.mark.parametrize(
    "norm",
    [lambda x, w: torch._weight_norm(x, w[None], 1), lambda x, w: F.batch_norm(x + 3, None, None, w, w, training=True)],
    ids=["weight", "batch"],
)
def test_results_and_gradients_are_rounded_once(norm, shape):
    torch.manual_seed(0)
    operands = [torch.randn(sizes).mul(16).round().div(16) for sizes in (shape, shape[1:], shape)]

    def results(dtype):
        x, weight, grad = (operand.to(dtype).requires_grad_() for operand in operands)
        out = norm(x, weight)
        return [each.double() for each in (out, torch.autograd.grad(out, x, grad)[0])]

    torch.testing.assert_close(results(torch.bfloat16), results(torch.float64), rtol=2**-8, atol=1e-5)
