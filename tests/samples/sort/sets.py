"""Distinct values and membership."""

import numpy as np

from arrays import FEW_REAL, ORDERED

from .._common import FEW
from .._draw import tensors
from .._sample import Sample


def unique_consecutive(x, *flags):
    is_new = np.r_[True, x[1:] != x[:-1]][: x.size]
    return x[is_new], is_new.cumsum() - 1, np.diff(np.flatnonzero(is_new), append=x.size)


SAMPLES = [
    Sample("unique", tensors(), np.unique, ORDERED, order=0),
    Sample(
        "unique",
        lambda d: (d.tensor(1), True, True, True),
        lambda x, *flags: np.unique_all(x)[:1] + np.unique_all(x)[2:],
        ORDERED,
        order=0,
    ),
    Sample("unique_consecutive", lambda d: (d.tensor(1, 1, FEW), True, True), unique_consecutive, FEW_REAL, order=0),
    Sample(
        "isin",
        lambda d: (d.tensor(domain=FEW), d.sized(d.size(), domain=FEW), d.options(invert=[True])),
        np.isin,
        FEW_REAL,
    ),
]
