"""Batch norm, an addition and a clamp, applied inside a kernel, keep every bit of their eager results."""

import math

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.nn import functional as F

LAYERS = {
    "linear": (lambda: nn.Linear(70, 88), (401, 70)),
    "linear, few rows": (lambda: nn.Linear(1100, 200), (13, 1100)),
    "linear, deep": (lambda: nn.Linear(1301, 24, bias=False), (499, 1301)),
    "linear, ragged": (lambda: nn.Linear(1100, 75), (50, 1100)),
    "linear, narrow": (lambda: nn.Linear(600, 7), (90, 600)),
    "1 x 1": (lambda: nn.Conv2d(20, 112, 1), (2, 20, 31, 33)),
    "depthwise": (lambda: nn.Conv2d(48, 48, 3, padding=1, groups=48), (2, 48, 17, 23)),
    "depthwise, strided": (lambda: nn.Conv2d(72, 72, (5, 2), (2, 3), (4, 1), (2, 1), groups=72), (3, 72, 11, 29)),
    "depthwise, volume": (lambda: nn.Conv3d(16, 16, 3, padding=1, groups=16), (1, 16, 5, 6, 7)),
    "direct": (lambda: nn.Conv2d(3, 48, 5, 2), (2, 3, 41, 40)),
    "winograd": (lambda: nn.Conv2d(32, 80, 3, padding=1), (2, 32, 21, 23)),
    "winograd, transposed": (lambda: nn.ConvTranspose2d(48, 32, 3), (1, 48, 9, 8)),
}
TAILS = {
    "all": lambda y, norm, other: (norm(y) + other).relu(),
    "in place": lambda y, norm, other: F.hardtanh_(norm(y).add_(other), -0.0, 0.5),
    "clamp": lambda y, norm, other: F.relu6(y),
    "reversed sum": lambda y, norm, other: other + y,
    "one row": lambda y, norm, other: (y + other[:1]).relu(),
    "another order": lambda y, norm, other: norm(y.relu() + other),
    "twice": lambda y, norm, other: y + y + other,
    "kept between": lambda y, norm, other: torch.stack([z := norm(y), z.relu()]),
}


def bits(x):
    return x.nan_to_num(7.0, math.inf, -math.inf).view(torch.int32)


def by_pixels(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize("is_finite", [True, False])
@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_tail(name, tail, is_finite, queue_everything):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    layer, x = make().requires_grad_(False), by_pixels(torch.randn(shape))
    if not is_finite:
        x[0, 1], x[-1, 2] = math.inf, math.nan
    other = torch.randn_like(layer(x))
    mean, variance, weight, bias = torch.rand(4, other.shape[1])

    def run():
        return TAILS[tail](layer(x), lambda y: F.batch_norm(y, mean, variance, weight - 0.5, bias), other)

    expected = bits(run())
    for _ in range(3):
        assert torch.equal(bits(torch.compile(run)()), expected)


@pytest.mark.parametrize("name", [name for name in LAYERS if "depthwise" in name or "winograd" in name])
@pytest.mark.parametrize("tap", [0.25, 0.0, math.inf])
def test_both_layouts_give_the_same_bits(name, tap):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    layer, x = make().requires_grad_(False), torch.randn(shape)
    layer.weight.view(-1)[0] = tap
    assert torch.equal(bits(layer(by_pixels(x))), bits(layer(x)))


@pytest.mark.parametrize("padding", [0, 1, 2, (3, 1)])
def test_winograd_on_channels_last_images_and_its_gradient(padding):
    torch.manual_seed(0)
    x, weight = by_pixels(torch.randn(3, 32, 13, 18)), by_pixels(torch.randn(48, 32, 3, 3))
    results = []
    for dtype in torch.float32, torch.float64:
        images = x.to(dtype, copy=True).requires_grad_()
        y = F.conv2d(images, weight.to(dtype), padding=padding)
        results.append([y, *torch.autograd.grad(y, images, y.detach().float().sign().to(dtype))])
    torch.testing.assert_close(*results, check_dtype=False, rtol=1e-5, atol=1e-4)


def test_hardtanh_keeps_the_sign_of_zero():
    assert F.relu6(torch.tensor([-0.0, 0.0])).signbit().tolist() == [True, False]


@pytest.mark.parametrize("channels", [3, 700])
def test_batch_norm_takes_its_epsilon_in_double_precision(channels, queue_everything):
    x, (mean, variance) = torch.randn(4, channels), torch.rand(2, channels) / 1000
    assert torch.equal(
        torch.compile(F.batch_norm)(x, mean, variance, eps=0.1), F.batch_norm(x, mean, variance, eps=0.1)
    )
