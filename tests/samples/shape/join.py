"""Putting several tensors together."""

import numpy as np

from .._draw import ANY, Input, resized, tensors
from .._sample import Sample


def alike(d):
    return [[d.tensor(most=2)] * d.integer(1, 3)]


def joining(d):
    x = d.tensor(1)
    dim = d.dim(x)
    return [x, *(Input(resized(x.shape, dim, d.size()), ANY) for _ in range(d.integer(0, 2)))], dim


def stacking(d):
    return [x := d.tensor()] * d.integer(1, 3), d.dim(x, extra=1)


SAMPLES = [
    Sample("atleast_1d", tensors(), np.atleast_1d, view=True),
    Sample("atleast_2d", tensors(), np.atleast_2d, view=True),
    Sample("atleast_3d", tensors(), np.atleast_3d, view=True),
    Sample("hstack", alike, np.hstack),
    Sample("vstack", alike, np.vstack),
    Sample("dstack", alike, np.dstack),
    Sample("column_stack", alike, np.column_stack),
    Sample("cat", joining, np.concatenate),
    Sample("stack", stacking, np.stack),
    Sample("broadcast_tensors", lambda d: [tensors(ANY, ANY, ANY)(d)[:3]], lambda parts: np.broadcast_arrays(*parts)),
]
