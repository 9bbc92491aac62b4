"""Running results along a dimension."""

import numpy as np

from arrays import FLOAT, ORDERED

from .._draw import NEAR_ONE, with_dim
from .._sample import Sample
from ._common import widened


def running(pairwise):
    """Here the last of equal elements wins."""

    def reference(x, dim):
        values = pairwise.accumulate(x, dim, x.dtype)
        positions = np.where((x == values) | (x != x), np.indices(x.shape)[dim], 0)
        return values, np.maximum.accumulate(positions, dim)

    return reference


SAMPLES = [
    Sample("cummax", with_dim(), running(np.maximum), ORDERED, special=True),
    Sample("cummin", with_dim(), running(np.minimum), ORDERED, special=True),
    Sample("cumsum", with_dim(), lambda x, dim: widened(x).cumsum(dim), special=True, slack=2),
    Sample("cumprod", with_dim(NEAR_ONE), lambda x, dim: widened(x).cumprod(dim), special=True, slack=2),
    Sample("logcumsumexp", with_dim(), np.logaddexp.accumulate, FLOAT),
]
