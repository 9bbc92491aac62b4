"""Quantized operators that take dense tensors too."""

import numpy as np

import rtensor as torch
from arrays import FLOAT

from .._common import conversion
from .._sample import Sample


def fake_quantized(x, scale, zero_point, least, most):
    return (np.clip(np.rint(x / scale) + zero_point, least, most) - zero_point) * scale


def channels(d):
    x, axis = d.lanes()
    count = x.shape[axis]
    return x, (0.5 ** d.indices(3, count)).astype(np.float32), d.indices(4, count).astype(np.int32), axis, -4, 5


def fake_quantized_channels(x, scales, zero_points, axis, least, most):
    return np.moveaxis(fake_quantized(np.moveaxis(x, axis, -1), scales, zero_points, least, most), -1, axis)


SAMPLES = [
    conversion("dequantize", torch.float32),
    # Their gradients are not those of their steps, so finite differences cannot check them.
    Sample(
        "fake_quantize_per_tensor_affine",
        lambda d: (d.tensor(), 0.25, d.integer(-2, 2), -4, 5),
        fake_quantized,
        FLOAT,
        order=0,
    ),
    Sample("fake_quantize_per_channel_affine", channels, fake_quantized_channels, FLOAT, order=0),
]
