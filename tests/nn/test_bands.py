"""Large half-precision inputs run a band at a time, and must give what float32 does, rounded once."""

import pytest

import rtensor
from rtensor.nn import functional as F
from rtensor.testing import assert_close

CASES = {
    "normalize": (lambda x: F.normalize(x, dim=1), lambda x: x),
    "normalize, transposed": (lambda x: F.normalize(x, 1.0, -1), lambda x: x.transpose(1, 3)),
    "normalize, only inner dimensions free": (lambda x: F.normalize(x, dim=(0, 1)), lambda x: x),
    "renorm": (lambda x: x.renorm(2, 2, 100.0), lambda x: x),
    "lp_pool": (lambda x: F.lp_pool2d(x, 2, 3, 2, ceil_mode=True), lambda x: x),
    "lp_pool, channels last": (lambda x: F.lp_pool2d(x, 2, 2), lambda x: x.to(memory_format=rtensor.channels_last)),
}


@pytest.mark.parametrize("name", CASES)
def test_values_layout_and_derivatives_are_those_of_float32(name):
    layer, arrange = CASES[name]
    rtensor.manual_seed(0)
    narrow = arrange(rtensor.randn(3, 37, 101, 99).bfloat16()).requires_grad_()
    wide = narrow.detach().float().requires_grad_()
    result, expected = layer(narrow), layer(wide)
    assert result.stride() == expected.stride()
    assert_close(result, expected.bfloat16())
    grad = rtensor.randn_like(result)
    (slope,) = rtensor.autograd.grad(expected, wide, grad.float())
    for create_graph in (False, True):
        (found,) = rtensor.autograd.grad(result, narrow, grad, retain_graph=True, create_graph=create_graph)
        assert found.requires_grad == create_graph
        assert_close(found, slope.bfloat16())
    tangents = [rtensor.func.jvp(layer, (x.detach(),), (rtensor.ones_like(x),))[1] for x in (narrow, wide)]
    assert_close(tangents[0], tangents[1].bfloat16())
