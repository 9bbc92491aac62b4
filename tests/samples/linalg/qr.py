"""The QR factorisation."""

import numpy as np

from .._draw import Domain
from .._matrices import adjoint, batch, oblong, sample
from .._products import SMALL
from ._common import outer_products, rectangle


def qr_invariants(q, r):
    steps = min(r.shape[-2:])
    return outer_products(q[..., :steps], adjoint(r[..., :steps, :])), q @ adjoint(q), r[..., steps:, :]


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


def geqrf(a):
    packed, taus = np.linalg.qr(a, "raw")
    return packed.mT, taus


def ormqr_arguments(d):
    (a, taus), left = reflectors(d), d.flag()
    return a, taus, d.sized(*a.shape[:-2], *(a.shape[-2], d.size())[:: 1 if left else -1]), left, d.flag()


def ormqr(a, taus, other, left, transpose):
    q = householder_product(np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, a.shape[-2] - a.shape[-1])]), taus)
    q = adjoint(q) if transpose else q
    return q @ other if left else other @ q


SAMPLES = [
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
    sample("qr", rectangle(), np.linalg.qr, invariants=qr_invariants),
    sample(
        "qr", lambda d: (oblong(d), False), lambda a, _: np.linalg.qr(a, "complete"), invariants=qr_invariants, order=0
    ),
    sample("geqrf", rectangle(), geqrf, order=0),
    sample("orgqr", reflectors, householder_product),
    sample("ormqr", ormqr_arguments, ormqr),
]
