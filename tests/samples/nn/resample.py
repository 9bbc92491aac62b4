"""Resizing images."""

import numpy as np

from arrays import FLOAT

from .._sample import Sample
from ._common import resizing, separably


def interpolating(d):
    rank = d.choice(2, 1, 3)
    blending = {"mode": ["linear", "bilinear", "trilinear"][rank - 1], "align_corners": d.flag()}
    return *resizing(rank)(d), d.choice(blending, {"mode": "nearest"})


def interpolate(x, sizes, mode, align_corners=False):
    def matrix(old, new):
        if mode == "nearest":
            return np.eye(old)[np.arange(new) * old // new]
        places = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        return np.maximum(1 - abs(places.clip(0, old - 1)[:, None] - np.arange(old)), 0)

    return separably(x, map(matrix, x.shape[2:], sizes))


SAMPLES = [
    Sample("interpolate", interpolating, interpolate, FLOAT, slack=2),
    Sample("upsample", interpolating, interpolate, FLOAT, slack=2),
    Sample("upsample_nearest", resizing(2), lambda x, sizes: interpolate(x, sizes, "nearest"), FLOAT),
    Sample("upsample_bilinear", resizing(2), lambda x, sizes: interpolate(x, sizes, "bilinear", True), FLOAT, slack=2),
]
