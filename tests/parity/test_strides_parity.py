"""Results lie in memory as PyTorch's do, so that the same calls of `view` work on them."""

import pytest
import torch

import rtensor

CALLS = [
    "x.masked_fill(x > 0, 0)",
    "x.masked_scatter(x > 0, x.contiguous())",
    "x.roll(1, 0)",
    "x.tril()",
    "x.triu()",
    "x.renorm(2, 0, 1)",
    "x.sort(1)[1]",
    "x.nonzero(as_tuple=True)[1]",
    "x.index_add(0, t.arange(2), x)",
    "x.index_copy(0, t.arange(2), x)",
    "x.index_fill(0, t.arange(1), 0)",
    "x.scatter(1, x.long() * 0, 1)",
    "x.scatter_add(1, x.long() * 0, x)",
    "x.scatter_reduce(1, x.long() * 0, x, 'amax')",
    "t.stack([x, x], -1)",
    "t.fft.fftshift(x)",
    "F.batch_norm(x, None, None, training=True)",
    "F.group_norm(x, 2)",
    "F.instance_norm(x)",
    "F.layer_norm(x, x.shape[-1:])",
    "F.logsigmoid(x)",
    "F.pad(x, (1, -1, 0, 2), 'reflect')",
    "F.pad(x, (1, 1))",
    "F.interpolate(x, scale_factor=2)",
    "F.interpolate(x, scale_factor=2, mode='bilinear')",
    "F.avg_pool2d(x, 2)",
    "F.adaptive_avg_pool2d(x, 3)",
    "F.adaptive_max_pool2d(x, 3)",
    "F.pixel_shuffle(x, 2)",
    "F.channel_shuffle(x, 2)",
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 1, 3, 2), (1, 0, 2, 3), (0, 2, 3, 1)])
def test_strides(call, order):
    def strides(t):
        x = t.ones(2, 8, 4, 6).permute(order).contiguous().movedim((0, 1, 2, 3), order)
        return eval(call, {"t": t, "F": t.nn.functional, "x": x}).stride()

    assert strides(rtensor) == strides(torch)
