"""`FlopCounterMode` counts what PyTorch's does."""

import importlib
from itertools import product

import pytest
from both import agree

CALLS = {
    "mm": (lambda t, a, b: a @ b, (3, 4), (4, 5)),
    "large mm": (lambda t, a, b: a @ b.T, (130, 300), (70, 300)),
    "bmm": (lambda t, a, b: a @ b, (2, 3, 4), (2, 4, 5)),
    "broadcast": (lambda t, a, b: a @ b, (2, 6, 3, 4), (4, 5)),
    "einsum": (lambda t, a, b: t.einsum("bij,bkj->bik", a, b), (2, 3, 4), (2, 5, 4)),
    "linear": (lambda t, *args: t.nn.functional.linear(*args), (2, 3, 4), (5, 4), (5,)),
    "conv1d": (lambda t, x, w: t.conv1d(x, w, stride=2), (2, 3, 11), (4, 3, 3)),
    "conv2d": (lambda t, x, w, b: t.conv2d(x, w, b, padding=1), (2, 16, 12, 12), (16, 16, 3, 3), (16,)),
    "pointwise conv": (lambda t, x, w: t.conv2d(x, w), (2, 4, 5, 5), (6, 4, 1, 1)),
    "grouped conv": (lambda t, x, w: t.conv2d(x, w, groups=2), (2, 4, 6, 6), (6, 2, 3, 3)),
    "transposed conv": (lambda t, x, w: t.conv_transpose2d(x, w, stride=2), (2, 4, 5, 5), (4, 3, 3, 3)),
    "attention": (
        lambda t, *args: t.nn.functional.scaled_dot_product_attention(*args),
        *[(2, 3, 5, 8), (2, 3, 7, 8), (2, 3, 7, 8)],
    ),
}
# PyTorch counts a weight's gradient as if there were one group, and its backward pass on meta keeps the scores.
FORWARD_ONLY = ["grouped conv", "attention"]


# It does not count attention on the CPU.
@pytest.mark.parametrize(("name", "device"), sorted(set(product(CALLS, ["cpu", "meta"])) - {("attention", "cpu")}))
def test_both_passes(name, device):
    call, *shapes = CALLS[name]

    def program(library):
        counter = importlib.import_module(f"{library.__name__}.utils.flop_counter").FlopCounterMode(display=False)
        operands = [library.ones(shape, device=device, requires_grad=True) for shape in shapes]
        with counter:
            result = call(library, *operands)
            forward = counter.get_total_flops()
            result.sum().backward()
        return [forward] if name in FORWARD_ONLY else [forward, counter.get_total_flops()]

    agree(program)
