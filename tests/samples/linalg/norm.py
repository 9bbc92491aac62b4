"""Matrix norms and condition numbers."""

import math

import numpy as np

from .._common import matrix_norm, matrix_norm_arguments
from .._draw import NONZERO
from .._matrices import regular, sample
from ._common import rectangle

ORDERS = (1, -1, 2, -2, math.inf, -math.inf, "fro", "nuc")


def cond(a, order=None):
    return np.asarray(np.linalg.cond(a, order)).real if a.size else np.zeros(a.shape[:-2])


SAMPLES = [
    sample("linalg_norm", lambda d: (d.tensor(domain=NONZERO),), lambda x: np.asarray(np.linalg.norm(x))),
    sample("linalg_norm", lambda d: (*(lanes := d.lanes(domain=NONZERO))[:1], d.choice(3, 1), lanes[1]), matrix_norm),
    *[sample(name, matrix_norm_arguments(*ORDERS), matrix_norm) for name in ("linalg_norm", "linalg_matrix_norm")],
    sample("linalg_matrix_norm", rectangle(), matrix_norm),
    sample("linalg_cond", rectangle(), cond),
    sample("linalg_cond", lambda d: (regular(d), d.choice(*ORDERS)), cond),
]
