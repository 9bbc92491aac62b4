"""Powers and exponentials of square matrices."""

import numpy as np
from scipy import linalg

from arrays import INEXACT, NUMERIC

from .._matrices import regular, sample
from .._products import SLACK, SMALL, product
from .._sample import Sample


def square(d):
    size = d.size()
    return d.sized(*d.choice((), (2,), (2, 1)), size, size, domain=SMALL)


def matrix_exp(x):
    return linalg.expm(x) if x.size else x


def power(name):
    return Sample(name, lambda d: (square(d), d.choice(2, 0, 1, 3, 5)), np.linalg.matrix_power, NUMERIC, slack=SLACK)


SAMPLES = [
    power("matrix_power"),
    power("linalg_matrix_power"),
    *[
        sample(name, lambda d: (regular(d), d.choice(-1, -2, -5)), np.linalg.matrix_power)
        for name in ("matrix_power", "linalg_matrix_power")
    ],
    Sample("matrix_exp", lambda d: (square(d),), matrix_exp, INEXACT),
    Sample("linalg_matrix_exp", lambda d: (square(d),), matrix_exp, INEXACT),
    product("_compute_linear_combination", "k,mk kn,mk kbn,mk", lambda x, weights: np.tensordot(weights, x, 1)),
]
