"""Matrix norms and condition numbers."""

import math

import numpy as np

from .._common import matrix_norm, matrix_norm_arguments
from .._draw import NONZERO
from .._matrices import REGULAR, regular, sample
from ._common import rectangle

ORDERS = (1, -1, 2, -2, math.inf, -math.inf, "fro", "nuc")


def cond(a, order=None):
    return np.asarray(np.linalg.cond(a, order)).real if a.size else np.zeros(a.shape[:-2])


def norm_except_dim(x, order, dim):
    others = tuple(at for at in range(x.ndim) if at != dim)
    return (abs(x) ** order).sum(others, keepdims=dim != -1) ** (1 / order)


SAMPLES = [
    sample("linalg_norm", lambda d: (d.tensor(domain=NONZERO),), lambda x: np.asarray(np.linalg.norm(x))),
    sample("linalg_norm", lambda d: (*(lanes := d.lanes(domain=NONZERO))[:1], d.choice(3, 1), lanes[1]), matrix_norm),
    *[sample(name, matrix_norm_arguments(*ORDERS), matrix_norm) for name in ("linalg_norm", "linalg_matrix_norm")],
    sample("linalg_matrix_norm", rectangle(), matrix_norm),
    sample("linalg_cond", rectangle(), cond),
    sample("linalg_cond", lambda d: (regular(d), d.choice(*ORDERS)), cond),
    sample(
        "frobenius_norm", lambda d: (d.tensor(2, domain=NONZERO), [0, -1]), lambda x, dim: matrix_norm(x, "fro", dim)
    ),
    sample("nuclear_norm", lambda d: [d.sized(d.size(), 3, domain=REGULAR)], lambda x: np.linalg.svdvals(x).sum()),
    sample("nuclear_norm", lambda d: (regular(d), [-2, -1]), lambda x, _: np.linalg.svdvals(x).sum(-1)),
    sample(
        "norm_except_dim",
        lambda d: (x := d.tensor(1, domain=NONZERO), d.choice(2, 1), d.integer(-1, x.ndim - 1)),
        norm_except_dim,
    ),
]
