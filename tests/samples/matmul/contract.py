"""Products of tensors that are a matrix product in another shape."""

import numpy as np

from arrays import FLOAT, NUMERIC

from .._draw import UNIT
from .._sample import Sample


def contracting(d):
    a, b, k = d.size(), d.size(), d.size()
    left, right, dims = d.choice(((a, 2, k), (2, k, b), 2), ((k, a, 2), (2, b, k), [[0, -1], [2, 0]]), ((a,), (b,), 0))
    return d.sized(*left, domain=UNIT), d.sized(*right, domain=UNIT), dims


def pairing(d):
    n, (i, j, o) = d.size(), map(d.grown, (2, 3, 4))
    return d.sized(n, i), d.sized(n, j, domain=UNIT), d.sized(o, i, j, domain=UNIT), d.sized(o)


SAMPLES = [
    Sample("tensordot", contracting, np.tensordot, NUMERIC, slack=2),
    Sample("kron", lambda d: (d.tensor(most=2), d.sized(*d.choice((2, 3), (2,), ()))), np.kron, NUMERIC),
    Sample(
        "bilinear",
        pairing,
        lambda x, y, weight, bias: np.einsum("ni,oij,nj->no", x, weight, y) + bias,
        FLOAT,
    ),
]
