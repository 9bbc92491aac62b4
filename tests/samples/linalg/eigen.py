"""Eigenvalues and eigenvectors."""

import numpy as np

from .._matrices import DIAGONALISABLE, INDEFINITE, adjoint, hermitian_part, sample
from ._common import outer_products, square


def power_sums(values):
    """They determine the values, up to their order."""
    return [((values / 2) ** power).sum(-1) for power in range(1, values.shape[-1] + 2)]


def eig_invariants(values, vectors):
    return *power_sums(values), vectors @ adjoint(vectors), vectors * values[..., None, :] @ adjoint(vectors)


def eig(a):
    return [part.astype(complex) for part in np.linalg.eig(a)]


SAMPLES = [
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
]
