"""Binary search."""

import numpy as np

from arrays import FEW_REAL

from .._common import FEW
from .._sample import Sample


def edges(d):
    return np.sort(d.indices(4, d.size()))


def search(edges, x, right=False):
    return np.searchsorted(edges, x, "right" if right else "left")


SAMPLES = [
    Sample("searchsorted", lambda d: (edges(d), d.tensor(domain=FEW), d.options(right=[True])), search, FEW_REAL),
    Sample(
        "bucketize",
        lambda d: (d.tensor(domain=FEW), edges(d), d.options(right=[True])),
        lambda x, edges, **side: search(edges, x, **side),
        FEW_REAL,
    ),
]
