"""Products of groups of different sizes."""

import numpy as np

from arrays import FLOAT

from .._products import SLACK, SMALL
from .._sample import Sample


def groups(d):
    (m, k, n), ranks = (d.size() for _ in range(3)), d.choice((2, 3), (3, 2), (2, 2), (3, 3))
    a, b = d.sized(*(3, m, k)[-ranks[0] :], domain=SMALL), d.sized(*(3, k, n)[-ranks[1] :], domain=SMALL)
    total = {(2, 3): m, (3, 2): n, (2, 2): k}.get(ranks)
    return a, b, {} if total is None else {"offs": np.sort(d.indices(total + 1, 3)).astype(np.int32)}


def grouped_mm(a, b, offs=None):
    if offs is None:
        return a @ b
    equation, total = {
        (2, 3): ("mk,gkn,gm->mn", a.shape[0]),
        (3, 2): ("gmk,kn,gn->mn", b.shape[1]),
        (2, 2): ("mk,kn,gk->gmn", a.shape[1]),
    }[a.ndim, b.ndim]
    return np.einsum(equation, a, b, np.searchsorted(offs, np.arange(total), "right") == np.arange(len(offs))[:, None])


SAMPLES = [Sample(name, groups, grouped_mm, FLOAT, slack=SLACK) for name in ("grouped_mm", "_grouped_mm")]
