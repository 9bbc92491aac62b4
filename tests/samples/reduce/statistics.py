"""Quantiles and covariances."""

import numpy as np

from arrays import FEW_INTEGER, INEXACT, WIDE_FLOAT

from .._sample import Sample
from ._common import lanes

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def quantiles(d):
    x, dim = lanes(d)
    return x, d.choice(0.3, np.array([0.0, 0.7, 1.0])), dim, d.flag(), {"interpolation": d.choice(*METHODS)}


def quantile(function):
    def reference(x, q, dim, keepdim, interpolation):
        if not x.size:
            raise ValueError
        return function(x, q, dim, keepdims=keepdim, method=interpolation)

    return reference


def observations(d):
    return d.sized(*map(d.grown, d.choice((3, 6), (6,))))


def cov(x, correction=1, fweights=None):
    return np.cov(x, ddof=correction, fweights=fweights)


SAMPLES = [
    Sample("quantile", quantiles, quantile(np.quantile), WIDE_FLOAT, slack=4),
    Sample("nanquantile", quantiles, quantile(np.nanquantile), WIDE_FLOAT, slack=4),
    Sample(
        "cov",
        lambda d: (
            x := observations(d),
            d.options(correction=[0], fweights=[np.resize([1, 0, 2, 3, 1, 1], x.shape[-1])]),
        ),
        cov,
        INEXACT + FEW_INTEGER,
        to_float=True,
        slack=4,
    ),
    Sample("corrcoef", lambda d: [observations(d)], np.corrcoef, INEXACT, slack=4),
]
