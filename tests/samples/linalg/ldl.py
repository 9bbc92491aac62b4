"""The factorisation of symmetric or Hermitian matrices that need not be definite."""

import numpy as np
from scipy.linalg import lapack

from .._matrices import DOMINANT, INDEFINITE, sample
from ._common import no_failures, square, system


def ldl_factor(a, hermitian=False):
    packed, pivots = np.zeros_like(a), np.zeros(a.shape[:-1], np.int32)
    routine = lapack.dsytrf if a.dtype == float else lapack.zhetrf if hermitian else lapack.zsytrf
    for at in np.ndindex(a.shape[:-2]) if a.size else ():
        packed[at], pivots[at], _ = routine(a[at], lower=True)
    return np.tril(packed), pivots


def unpivoted(d):
    a, b = system(d, DOMINANT)
    return a, np.zeros(a.shape[:-1], np.int32) + np.arange(1, a.shape[-1] + 1, dtype=np.int32), b


def ldl_solve(packed, _, b):
    lower = np.tril(packed, -1) + np.eye(packed.shape[-1])
    return np.linalg.solve(lower * np.diagonal(packed, 0, -2, -1)[..., None, :] @ lower.mT, b)


FACTORING = square(INDEFINITE, hermitian=[True])

SAMPLES = [
    sample("linalg_ldl_factor", FACTORING, ldl_factor, order=0),
    sample("linalg_ldl_factor_ex", FACTORING, lambda a, **how: (*ldl_factor(a, **how), no_failures(a)), order=0),
    sample("linalg_ldl_solve", unpivoted, ldl_solve, order=0),
]
