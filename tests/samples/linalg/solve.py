"""Linear systems, inverses and the Cholesky factorisation."""

import math

import numpy as np

from .._draw import Input
from .._matrices import DEFINITE, DOMINANT, REGULAR, adjoint, hermitian_part, regular, sample
from ._common import no_failures, solve_matrices, square, system


def with_info(reference):
    return lambda a, *args, check_errors=False, **options: (reference(a, *args, **options), no_failures(a))


def solve_arguments(d):
    if d.flag():
        return (a := regular(d)), d.sized(*d.choice(a.shape[:-1], a.shape[-1:]))
    return *system(d, left=(left := d.flag())), {"left": left}


def solve(a, b, left=True):
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return np.linalg.solve(a, b[..., None])[..., 0]
    return solve_matrices(a, b, left)


def triangular_arguments(d):
    left = d.flag()
    return *system(d, DOMINANT, left), {"upper": d.flag(), "left": left, "unitriangular": d.flag()}


def solve_triangular(a, b, upper, left, unitriangular):
    offset = int(unitriangular)
    return solve_matrices(
        (np.triu(a, offset) if upper else np.tril(a, -offset)) + offset * np.eye(a.shape[-1]), b, left
    )


def cholesky_samples(upper):
    """The gradient of a factor fills both triangles, and only the one that is read has differences to match."""

    def restored(factor):
        lower = np.tril(adjoint(factor) if upper else factor)
        return lower @ adjoint(lower)

    def triangle(*inputs):
        return *inputs[:-1], inputs[-1].triu() if upper else inputs[-1].tril()

    yield sample(
        "cholesky_solve",
        lambda d: (*system(d, DOMINANT)[::-1], upper),
        lambda b, factor, _: np.linalg.solve(restored(factor), b),
        constrain=triangle,
    )
    yield sample(
        "cholesky_inverse",
        lambda d: (regular(d, DOMINANT), upper),
        lambda factor, _: np.linalg.inv(restored(factor)),
        constrain=triangle,
    )


class Folded:
    """A regular matrix, with its rows in the first `count` dimensions."""

    def __init__(self, count):
        self.count = count

    def fill(self, rng, shape, dtype):
        return REGULAR.fill(rng, [math.prod(shape[: self.count])] * 2, dtype).reshape(shape)


def folded(d):
    rows, cols = d.choice(((0, 2), (0,))) if d.empty else d.choice(((2, 3), (6,)), ((4,), (2, 2)), ((3, 2), (2, 3)))
    factor = d.grown(1)
    return Input((rows[0] * factor, *rows[1:], cols[0] * factor, *cols[1:]), Folded(len(rows))), len(rows)


def tensorsolve_arguments(d):
    a, count = folded(d)
    if not d.empty and d.flag():
        return Input((2, 2, 4), Folded(2)), d.sized(4), [1, 0]
    return a, d.sized(*a.shape[:count])


def tensorinv(a, count):
    rows = math.prod(a.shape[:count])
    return np.linalg.inv(a.reshape(rows, rows)).reshape(a.shape[count:] + a.shape[:count])


def triangular_solve(b, a, upper, transpose, unit):
    triangle = np.triu(a, int(unit)) if upper else np.tril(a, -int(unit))
    triangle = triangle + unit * np.eye(a.shape[-1])
    x = np.linalg.solve(triangle.mT if transpose else triangle, b)
    return x, np.broadcast_to(a, x.shape[:-2] + a.shape[-2:])


SAMPLES = [
    sample("linalg_solve", solve_arguments, solve),
    sample("linalg_solve_ex", solve_arguments, with_info(solve)),
    sample("linalg_solve_triangular", triangular_arguments, solve_triangular),
    *[sample(name, square(), np.linalg.inv) for name in ("linalg_inv", "inverse")],
    sample("linalg_inv_ex", square(check_errors=[True]), with_info(np.linalg.inv)),
    sample("linalg_tensorinv", folded, tensorinv),
    sample("linalg_tensorsolve", tensorsolve_arguments, np.linalg.tensorsolve),
    sample("linalg_cholesky", square(DEFINITE, upper=[True]), np.linalg.cholesky, constrain=hermitian_part),
    sample(
        "linalg_cholesky_ex", square(DEFINITE, upper=[True]), with_info(np.linalg.cholesky), constrain=hermitian_part
    ),
    *cholesky_samples(upper=False),
    *cholesky_samples(upper=True),
    sample("cholesky", square(DEFINITE, upper=[True]), np.linalg.cholesky, constrain=hermitian_part),
    sample("triangular_solve", lambda d: (*system(d, DOMINANT)[::-1], d.flag(), d.flag(), d.flag()), triangular_solve),
]
