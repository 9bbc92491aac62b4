"""Ranks, pseudo-inverses and least squares."""

import numpy as np

from .._matrices import INDEFINITE, adjoint, hermitian_part, oblong, sample
from ._common import rectangle, square


def lstsq_arguments(d):
    a = oblong(d)
    return a, d.sized(*a.shape[:-1], *d.choice((2,), (), (1,))), d.options(driver=["gels", "gelsy", "gelsd", "gelss"])


def lstsq(a, b, driver="gelsy"):
    *leading, rows, cols = a.shape
    right = b if b.ndim == a.ndim else b[..., None]
    solution = np.linalg.pinv(a) @ right
    return (
        solution if b.ndim == a.ndim else solution[..., 0],
        (abs(a @ solution - right) ** 2).sum(-2) if rows > cols and driver != "gelsy" else np.zeros(0),
        np.zeros(0, int) if driver == "gels" else np.full(leading, min(rows, cols)),
        np.linalg.svdvals(a) if driver in ("gelsd", "gelss") else np.zeros(0),
    )


def cutoff(d, a):
    """One for all the matrices or one for each, from 0.6 to 0.7."""
    return d.choice(0.65, np.asarray(d.rng.uniform(0.6, 0.7, a.shape[:-2])))


def kept(values, atol, rtol):
    bound = np.maximum(atol, rtol * values.max(-1, initial=0))
    return values > np.asarray(bound)[..., None]


def pinv(a, rtol=0.0, atol=0.0, hermitian=False):
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    return adjoint(u * (kept(values, atol, rtol) / values)[..., None, :] @ vh)


def matrix_rank(a, atol=0.0, rtol=0.0, hermitian=False):
    return np.asarray(kept(np.linalg.svdvals(a), atol, rtol).sum(-1))


def tolerances(d):
    a = oblong(d)
    return a, {"atol": 2.2 * cutoff(d, a)} if d.flag() else {"rtol": cutoff(d, a)}


SAMPLES = [
    sample("linalg_lstsq", lstsq_arguments, lstsq, invariants=lambda *results: results[:3]),
    sample("linalg_lstsq", lstsq_arguments, lstsq, order=0),
    *[sample(name, rectangle(), pinv) for name in ("linalg_pinv", "pinverse")],
    sample("linalg_pinv", square(INDEFINITE, hermitian=[True]), pinv, constrain=hermitian_part),
    # The gradient takes the values that were cut off to be zero.
    sample("linalg_pinv", tolerances, pinv, order=0),
    sample("linalg_pinv", lambda d: (a := oblong(d), cutoff(d, a)), pinv, order=0),
    sample("linalg_matrix_rank", tolerances, matrix_rank),
    sample("linalg_matrix_rank", lambda d: (a := oblong(d), 2.2 * cutoff(d, a)), matrix_rank),
    sample("linalg_matrix_rank", square(INDEFINITE, hermitian=[True], atol=[1.45]), matrix_rank),
]
