"""The singular value decomposition."""

import numpy as np

from .._matrices import adjoint, sample
from ._common import outer_products, rectangle


def svd_invariants(u, values, vh):
    steps = values.shape[-1]
    return values, outer_products(u[..., :steps], adjoint(vh[..., :steps, :]))


SAMPLES = [
    sample("linalg_svd", rectangle(full_matrices=[False]), np.linalg.svd, invariants=svd_invariants),
    sample("linalg_svdvals", rectangle(), np.linalg.svdvals),
]
