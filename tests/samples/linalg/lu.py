"""The LU factorisation."""

import numpy as np
from scipy import linalg

from .._matrices import DOMINANT, adjoint, oblong, sample
from ._common import no_failures, rectangle, solve_matrices, system


@np.vectorize(signature="(m,n)->(m,n),(m)")
def _eliminate(a):
    packed, swaps = linalg.lu_factor(a)
    return packed, np.pad(swaps + 1, (0, len(a) - len(swaps)))


def lu_factor(a):
    steps = min(a.shape[-2:])
    packed, swaps = _eliminate(a) if a.size else (a, np.zeros(a.shape[:-1]))
    return packed, swaps[..., :steps].astype(np.int32)


def lu_unpack(packed, swaps):
    *leading, rows, cols = packed.shape
    steps, permutation = min(rows, cols), np.zeros((*leading, rows, rows), packed.dtype) + np.eye(rows)
    for *position, step in np.ndindex(swaps.shape):
        matrix, other = permutation[*position], swaps[*position, step] - 1
        matrix[:, [step, other]] = matrix[:, [other, step]]
    return permutation, np.tril(packed[..., :steps], -1) + np.eye(rows, steps), np.triu(packed[..., :steps, :])


def with_swaps(d, a):
    """`a`, and row swaps as `lu_factor` could give them."""
    *leading, rows, cols = a.shape
    steps = min(rows, cols)
    return a, (1 + d.rng.integers(np.arange(steps), rows, (*leading, steps))).astype(np.int32)


def lu_solve_arguments(d):
    a, b = system(d, DOMINANT, left := d.flag())
    return *with_swaps(d, a), b, {"left": left, "adjoint": d.flag()}


def lu_solve(packed, swaps, b, left, **options):
    permutation, lower, upper = lu_unpack(packed, swaps)
    a = permutation @ lower @ upper
    return solve_matrices(adjoint(a) if options["adjoint"] else a, b, left)


def old_lu_solve_arguments(d):
    a, b = system(d, DOMINANT)
    return b, *with_swaps(d, a)


SAMPLES = [
    sample("linalg_lu", rectangle(), lambda a: lu_unpack(*lu_factor(a))),
    sample("linalg_lu_factor", rectangle(), lu_factor),
    sample("linalg_lu_factor_ex", rectangle(), lambda a: (*lu_factor(a), no_failures(a))),
    sample("linalg_lu_solve", lu_solve_arguments, lu_solve),
    sample("lu_unpack", lambda d: with_swaps(d, oblong(d)), lu_unpack),
    sample("lu", rectangle(), lu_factor),
    sample("lu", lambda d: (oblong(d), True, True), lambda a, *_: (*lu_factor(a), no_failures(a))),
    sample("lu_solve", old_lu_solve_arguments, lambda b, *factors: lu_solve(*factors, b, True, adjoint=False)),
]
