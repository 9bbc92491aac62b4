"""Linear systems, factorisations and matrix norms."""

import math

import numpy as np
from scipy import linalg

from arrays import ALL, INEXACT, NUMERIC

from ._draw import NONZERO, Domain, Input, resized
from ._matrices import (
    DEFINITE,
    DIAGONALISABLE,
    DOMINANT,
    INDEFINITE,
    REGULAR,
    adjoint,
    batch,
    hermitian_part,
    oblong,
    regular,
    sample,
)
from ._sample import Sample
from .matmul import SLACK, SMALL, factors, product

ORDERS = (1, -1, 2, -2, math.inf, -math.inf, "fro", "nuc")


def square(domain=REGULAR, **choices):
    return lambda d: (regular(d, domain), d.options(**choices))


def rectangle(**choices):
    return lambda d: (oblong(d), d.options(**choices))


def no_failures(a):
    return np.zeros(a.shape[:-2], np.int32)


def with_info(reference):
    return lambda a, *args, check_errors=False, **options: (reference(a, *args, **options), no_failures(a))


def system(d, domain=REGULAR, left=True):
    """Matrices, and right sides whose batch broadcasts against theirs."""
    a = regular(d, domain)
    leading = d.choice(a.shape[:-2], (2, 1, 1), (1,) * (a.ndim - 2))
    return a, d.sized(*leading, *(a.shape[-1], d.size())[:: 1 if left else -1])


def solve_arguments(d):
    if d.flag():
        return (a := regular(d)), d.sized(*d.choice(a.shape[:-1], a.shape[-1:]))
    return *system(d, left=(left := d.flag())), {"left": left}


def solve(a, b, left=True):
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return np.linalg.solve(a, b[..., None])[..., 0]
    return solve_matrices(a, b, left)


def solve_matrices(a, b, left=True):
    return np.linalg.solve(a, b) if left else np.linalg.solve(a.mT, b.mT).mT


def triangular_arguments(d):
    left = d.flag()
    return *system(d, DOMINANT, left), {"upper": d.flag(), "left": left, "unitriangular": d.flag()}


def solve_triangular(a, b, upper, left, unitriangular):
    offset = int(unitriangular)
    return solve_matrices(
        (np.triu(a, offset) if upper else np.tril(a, -offset)) + offset * np.eye(a.shape[-1]), b, left
    )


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
    return Input(rows + cols, Folded(len(rows))), len(rows)


def tensorsolve_arguments(d):
    a, count = folded(d)
    if not d.empty and d.flag():
        return Input((2, 2, 4), Folded(2)), d.sized(4), [1, 0]
    return a, d.sized(*a.shape[:count])


def tensorinv(a, count):
    rows = math.prod(a.shape[:count])
    return np.linalg.inv(a.reshape(rows, rows)).reshape(a.shape[count:] + a.shape[:count])


def logdet(a):
    return np.log(np.linalg.det(a))


def outer_products(left, right):
    """Each column of `left` times the conjugate of the same one of `right`, which a shared phase does not change."""
    return left[..., :, None, :] * right.conj()[..., None, :, :]


def qr_invariants(q, r):
    steps = min(r.shape[-2:])
    return outer_products(q[..., :steps], adjoint(r[..., :steps, :])), q @ adjoint(q), r[..., steps:, :]


def svd_invariants(u, values, vh):
    steps = values.shape[-1]
    return values, outer_products(u[..., :steps], adjoint(vh[..., :steps, :]))


def power_sums(values):
    """They determine the values, up to their order."""
    return [((values / 2) ** power).sum(-1) for power in range(1, values.shape[-1] + 2)]


def eig_invariants(values, vectors):
    return *power_sums(values), vectors @ adjoint(vectors), vectors * values[..., None, :] @ adjoint(vectors)


def eig(a):
    return [part.astype(complex) for part in np.linalg.eig(a)]


def reflectors(d):
    count, cols, rows = sorted(d.size() for _ in range(3))
    leading = batch(d)
    return d.sized(*leading, rows, cols, domain=SMALL), d.sized(*leading, count, domain=Domain(0, 0.5))


def householder_product(a, taus):
    rows, cols = a.shape[-2:]
    result, vectors = np.zeros_like(a) + np.eye(rows, cols), np.tril(a, -1) + np.eye(rows, cols)
    for step in reversed(range(taus.shape[-1])):
        vector = vectors[..., step : step + 1]
        result = result - taus[..., step, None, None] * vector @ (adjoint(vector) @ result)
    return result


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


def matrix_norm(x, order="fro", dim=(-2, -1), keepdim=False):
    return np.asarray(np.linalg.norm(x, order, dim if dim is None or isinstance(dim, int) else tuple(dim), keepdim))


def norm_arguments(*orders):
    return lambda d: (x := d.tensor(2, domain=NONZERO), d.choice(*orders), d.dims(x, 2), d.flag())


def cond(a, order=None):
    return np.asarray(np.linalg.cond(a, order)).real if a.size else np.zeros(a.shape[:-2])


def cross_arguments(d):
    x = d.tensor(1)
    dim = d.dim(x)
    other = tuple(d.choice(size, 1) for size in x.shape)
    return *(d.sized(*resized(shape, dim, 3), domain=SMALL) for shape in (x.shape, other)), {"dim": dim}


def block_diag(*blocks):
    return linalg.block_diag(*blocks).astype(blocks[0].dtype)


def chain(d):
    return (factors("mk,kn", "mk,kb,bn", "k,kb,bm,mn", "mk,kb,b", "k,kn,n")(d)[:-1],)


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
    sample("linalg_lu", rectangle(), lambda a: lu_unpack(*lu_factor(a))),
    sample("linalg_lu_factor", rectangle(), lu_factor),
    sample("linalg_lu_factor_ex", rectangle(), lambda a: (*lu_factor(a), no_failures(a))),
    sample("linalg_lu_solve", lu_solve_arguments, lu_solve),
    sample("lu_unpack", lambda d: with_swaps(d, oblong(d)), lu_unpack),
    *[sample(name, square(), np.linalg.det) for name in ("linalg_det", "det")],
    *[sample(name, square(), np.linalg.slogdet) for name in ("linalg_slogdet", "slogdet")],
    sample("logdet", square(DOMINANT), logdet),
    sample("logdet", square(), logdet, order=0),
    sample("linalg_qr", rectangle(mode=["reduced"]), np.linalg.qr, invariants=qr_invariants),
    sample("linalg_qr", lambda d: (oblong(d), "complete"), np.linalg.qr, invariants=qr_invariants, order=0),
    sample(
        "linalg_qr",
        lambda d: (oblong(d), "r"),
        lambda a, mode: (np.zeros(0, a.dtype), np.linalg.qr(a, mode)),
        invariants=lambda _, r: [outer_products(adjoint(r), adjoint(r))],
        order=0,
    ),
    sample("linalg_householder_product", reflectors, householder_product),
    sample(
        "linalg_eigh",
        square(INDEFINITE, UPLO=["U"]),
        np.linalg.eigh,
        constrain=hermitian_part,
        invariants=lambda values, vectors: (values, outer_products(vectors, vectors)),
    ),
    sample("linalg_eigvalsh", square(INDEFINITE, UPLO=["U"]), np.linalg.eigvalsh, constrain=hermitian_part),
    sample("linalg_eig", square(DIAGONALISABLE), eig, invariants=eig_invariants),
    sample("linalg_eigvals", square(DIAGONALISABLE), lambda a: eig(a)[0], invariants=power_sums),
    sample("linalg_svd", rectangle(full_matrices=[False]), np.linalg.svd, invariants=svd_invariants),
    sample("linalg_svdvals", rectangle(), np.linalg.svdvals),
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
    sample("linalg_norm", lambda d: (d.tensor(domain=NONZERO),), lambda x: np.asarray(np.linalg.norm(x))),
    sample("linalg_norm", lambda d: (*(lanes := d.lanes(domain=NONZERO))[:1], d.choice(3, 1), lanes[1]), matrix_norm),
    *[sample(name, norm_arguments(*ORDERS), matrix_norm) for name in ("linalg_norm", "linalg_matrix_norm")],
    sample("linalg_matrix_norm", rectangle(), matrix_norm),
    sample("norm", norm_arguments("nuc"), matrix_norm),
    sample("linalg_cond", rectangle(), cond),
    sample("linalg_cond", lambda d: (regular(d), d.choice(*ORDERS)), cond),
    product("linalg_matmul", "mk,kn k,k bmk,k", np.matmul),
    Sample("linalg_multi_dot", chain, np.linalg.multi_dot, NUMERIC, slack=4 * SLACK),
    product("inner", "k,k mk,nk bmk,k k,bnk ,mk", np.inner),
    Sample(
        "linalg_vecdot",
        factors("k,k", "mk,k", "bmk,mk", dim=[-1]),
        lambda x, y, dim=-1: np.vecdot(x, y, axis=dim),
        INEXACT,
        slack=SLACK,
    ),
    *[
        Sample(name, cross_arguments, lambda x, y, dim: np.cross(x, y, axis=dim), NUMERIC)
        for name in ("linalg_cross", "cross")
    ],
    Sample("cross", lambda d: [d.sized(2, 3, 3, domain=SMALL)] * 2, lambda x, y: np.cross(x, y, axis=1), NUMERIC),
    Sample("block_diag", lambda d: ([d.tensor(0, 2) for _ in range(d.integer(1, 3))],), lambda x: block_diag(*x), ALL),
]
