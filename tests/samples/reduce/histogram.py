"""Counting the values that fall in each bin."""

import numpy as np

from arrays import FEW_INTEGER, FLOAT, WIDE_FLOAT

from .._common import FEW
from .._draw import ANY
from .._sample import Sample


class Ascending:
    def fill(self, rng, shape, dtype):
        return np.sort(ANY.fill(rng, shape, dtype))


def counting(d):
    return d.indices(6, count := d.size()), d.sized(count), d.choice(0, 9)


def weighing(bins, **options):
    return lambda d: (x := d.tensor(), bins, options | d.choice({}, {"weight": d.sized(*x.shape)}))


def histogram(x, bins, range=None, weight=None, density=False):
    counts, edges = np.histogram(x, bins, range, density, weight)
    return counts.astype(float), edges


def histogramdd(x, bins, range):
    counts, edges = np.histogramdd(x, bins, np.reshape(range, (-1, 2)))
    return counts, tuple(edges)


SAMPLES = [
    Sample("bincount", lambda d: [d.tensor(1, 1, FEW)], lambda x: np.bincount(x.astype(int)), FEW_INTEGER),
    Sample("bincount", counting, lambda *args: np.bincount(*args).astype(float), WIDE_FLOAT),
    Sample(
        "histc",
        lambda d: (d.tensor(), 4, -2, 2),
        lambda x, bins, *bounds: np.histogram(x, bins, bounds)[0].astype(float),
        FLOAT,
        order=0,
    ),
    Sample("histogram", weighing(4, range=(-2, 2)), histogram, WIDE_FLOAT, order=0),
    Sample(
        "histogram",
        lambda d: (d.sized(d.grown(9)), 3, d.options(density=[True])),
        histogram,
        WIDE_FLOAT,
        order=0,
        slack=4,
    ),
    Sample("histogram", lambda d: (d.tensor(), d.sized(4, domain=Ascending())), histogram, WIDE_FLOAT, order=0),
    Sample(
        "histogramdd",
        lambda d: (d.sized(d.size(), 2), d.choice([2, 4], 2), [-4, 4, -2, 2]),
        histogramdd,
        WIDE_FLOAT,
        order=0,
        invariants=lambda counts, edges: (counts, *edges),
    ),
]
