"""The singular value decomposition."""

import numpy as np

from .._matrices import adjoint, oblong, sample
from ._common import outer_products, rectangle


def svd_invariants(u, values, vh):
    steps = values.shape[-1]
    return values, outer_products(u[..., :steps], adjoint(vh[..., :steps, :]))


def old_svd(a):
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    return u, values, adjoint(vh)


def values_between_zeros(a, compute_uv):
    u, v = (np.zeros((*a.shape[:-2], size, size), a.dtype) for size in a.shape[-2:])
    return u, np.linalg.svdvals(a), v


SAMPLES = [
    sample("linalg_svd", rectangle(full_matrices=[False]), np.linalg.svd, invariants=svd_invariants),
    sample("linalg_svdvals", rectangle(), np.linalg.svdvals),
    sample("svd", rectangle(), old_svd, invariants=lambda u, values, v: svd_invariants(u, values, adjoint(v))),
    sample("svd", lambda d: (oblong(d), {"compute_uv": False}), values_between_zeros, order=0),
]
