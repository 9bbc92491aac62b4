"""Counting the values that fall in each bin."""

import numpy as np

from arrays import FEW_INTEGER, FLOAT, WIDE_FLOAT

from .._common import FEW
from .._sample import Sample


def counting(d):
    return d.indices(6, count := d.size()), d.sized(count), d.choice(0, 9)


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
]
