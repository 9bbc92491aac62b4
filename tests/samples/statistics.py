"""Summaries of data, differences, integrals and sets."""

import numpy as np
from scipy import integrate

from arrays import FEW_INTEGER, FEW_REAL, FLOAT, INEXACT, WIDE_FLOAT

from ._draw import ANY, POSITIVE, Domain, resized, tensors
from ._sample import Sample

FEW = Domain(0, 3)
METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def lanes(d, length=5):
    x, dim = d.lanes()
    return d.sized(*resized(x.shape, dim, length)), dim


def quantiles(d):
    x, dim = lanes(d)
    return x, d.choice(0.3, np.array([0.0, 0.7, 1.0])), dim, d.flag(), {"interpolation": d.choice(*METHODS)}


def quantile(function):
    def reference(x, q, dim, keepdim, interpolation):
        if not x.size:
            raise ValueError
        return function(x, q, dim, keepdims=keepdim, method=interpolation)

    return reference


def moments(d):
    return *lanes(d), {"correction": d.choice(1, 0, 2), "keepdim": d.flag()}


def with_mean(spread):
    return lambda x, dim, correction, keepdim: (
        spread(x, dim, ddof=correction, keepdims=keepdim),
        x.mean(dim, keepdims=keepdim),
    )


def observations(d):
    return d.sized(*d.choice((3, 6), (6,)))


def cov(x, correction=1, fweights=None):
    return np.cov(x, ddof=correction, fweights=fweights)


def counting(d):
    return d.indices(6, count := d.size()), d.sized(count), d.choice(0, 9)


def renorm(x, p, dim, limit):
    norms = (abs(x) ** p).sum(tuple(set(range(x.ndim)) - {dim % x.ndim}), keepdims=True) ** (1 / p)
    return x * np.where(norms > limit, limit / (norms + 1e-7), 1)


def differencing(d):
    x, dim = lanes(d)
    return x, d.choice(1, 2, 0), dim


def integrating(d):
    x, dim = lanes(d)
    return x, {"dim": dim} | d.choice({"dx": 0.5}, {"x": d.sized(5, domain=POSITIVE)}, {})


def integral(function):
    return lambda y, dim, **spacing: function(y, axis=dim, **spacing)


def sloping(d):
    x, dim = lanes(d)
    return x, {"spacing": [d.choice(1.0, 0.5)], "dim": dim, "edge_order": d.choice(1, 2)}


def unevenly_sloping(d):
    x, options = sloping(d)
    return x, options | {"spacing": [np.array([0, 1, 3, 3.5, 5])]}


def gradient(x, spacing, dim, edge_order):
    return np.gradient(x, *spacing, axis=dim, edge_order=edge_order)


def unique_consecutive(x, *flags):
    is_new = np.r_[True, x[1:] != x[:-1]][: x.size]
    return x[is_new], is_new.cumsum() - 1, np.diff(np.flatnonzero(is_new), append=x.size)


def edges(d):
    return np.sort(d.indices(4, d.size()))


def search(edges, x, right=False):
    return np.searchsorted(edges, x, "right" if right else "left")


SAMPLES = [
    Sample("quantile", quantiles, quantile(np.quantile), WIDE_FLOAT, slack=4),
    Sample("nanquantile", quantiles, quantile(np.nanquantile), WIDE_FLOAT, slack=4),
    Sample("var_mean", moments, with_mean(np.var), INEXACT),
    Sample("std_mean", moments, with_mean(np.std), INEXACT),
    Sample(
        "cov",
        lambda d: (observations(d), d.options(correction=[0], fweights=[np.array([1, 0, 2, 3, 1, 1])])),
        cov,
        INEXACT + FEW_INTEGER,
        to_float=True,
        slack=4,
    ),
    Sample("corrcoef", lambda d: [observations(d)], np.corrcoef, INEXACT, slack=4),
    Sample("bincount", lambda d: [d.tensor(1, 1, FEW)], lambda x: np.bincount(x.astype(int)), FEW_INTEGER),
    Sample("bincount", counting, lambda *args: np.bincount(*args).astype(float), WIDE_FLOAT),
    Sample(
        "histc",
        lambda d: (d.tensor(), 4, -2, 2),
        lambda x, bins, *bounds: np.histogram(x, bins, bounds)[0].astype(float),
        FLOAT,
        order=0,
    ),
    Sample("dist", tensors(ANY, ANY, p=[1, 3]), lambda x, y, p=2: (abs(x - y) ** p).sum() ** (1 / p), INEXACT, slack=2),
    Sample("renorm", lambda d: (x := d.tensor(2), d.choice(2, 1), d.dim(x), 4.0), renorm, INEXACT),
    Sample("diff", differencing, np.diff, slack=2),
    Sample("trapezoid", integrating, integral(np.trapezoid), INEXACT, slack=8),
    Sample("cumulative_trapezoid", integrating, integral(integrate.cumulative_trapezoid), INEXACT, slack=8),
    Sample("gradient", sloping, gradient, INEXACT + FEW_INTEGER, to_float=True, slack=8),
    Sample("gradient", unevenly_sloping, gradient, WIDE_FLOAT[1:]),
    Sample("unique_consecutive", lambda d: (d.tensor(1, 1, FEW), True, True), unique_consecutive, FEW_REAL, order=0),
    Sample(
        "isin",
        lambda d: (d.tensor(domain=FEW), d.sized(d.size(), domain=FEW), d.options(invert=[True])),
        np.isin,
        FEW_REAL,
    ),
    Sample("searchsorted", lambda d: (edges(d), d.tensor(domain=FEW), d.options(right=[True])), search, FEW_REAL),
    Sample(
        "bucketize",
        lambda d: (d.tensor(domain=FEW), edges(d), d.options(right=[True])),
        lambda x, edges, **side: search(edges, x, **side),
        FEW_REAL,
    ),
]
