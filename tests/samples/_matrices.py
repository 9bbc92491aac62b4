"""Draws well-conditioned matrices whose singular values and eigenvalues lie apart, so that derivatives are tame."""

from dataclasses import dataclass

import numpy as np

from arrays import COMPLEX, WIDE_FLOAT

from ._draw import Input
from ._sample import Sample

FACTORED = WIDE_FLOAT + COMPLEX
# A vector's error grows as the gap to the next value shrinks.
SLACK = 32


def adjoint(x):
    return x.swapaxes(-1, -2).conj()


@dataclass(frozen=True)
class Matrices:
    """A domain whose `build` takes two orthonormal bases and values from 1 to 2."""

    build: object

    def fill(self, rng, shape, dtype):
        *batch, rows, cols = shape
        count = min(rows, cols)

        def basis(size):
            real, imaginary = rng.normal(size=(2, *batch, size, count))
            return np.linalg.qr(real + 1j * imaginary if dtype in COMPLEX else real).Q

        values = 1 + (np.arange(count) + rng.uniform(0, 0.3, (*batch, 1, count))) / max(count, 1)
        return self.build(basis(rows), values, basis(cols))


def _hermitian(u, values, _):
    product = u * values @ adjoint(u)
    return (product + adjoint(product)) / 2


def _skewed(u, values, v):
    """Not normal. The values lie around a spiral, where conjugate pairs stand in for them in a real matrix."""
    size = u.shape[-1]
    core = np.eye(size) * values + 0.2 * np.triu(v, 2)
    for first in range(0, size - 1, 4):
        core[..., first, first + 1], core[..., first + 1, first] = 0.9, -0.6
    return u @ core @ adjoint(u)


REGULAR = Matrices(lambda u, values, v: u * values @ adjoint(v))
DEFINITE = Matrices(_hermitian)
INDEFINITE = Matrices(lambda u, values, v: _hermitian(u, values * (-1) ** np.arange(u.shape[-1]), v))
DIAGONALISABLE = Matrices(_skewed)
# Either triangle of one is well conditioned.
DOMINANT = Matrices(lambda u, values, v: np.eye(u.shape[-1]) * values + 0.4 * v)


def batch(d):
    return d.choice((), (2,), (2, 3), *[(0,)] * d.empty)


def regular(d, domain=REGULAR):
    size = d.size()
    return Input((*batch(d), size, size), domain)


def oblong(d):
    return Input((*batch(d), d.size(), d.size()), REGULAR)


def hermitian_part(x):
    return [(x + adjoint(x)) / 2]


def sample(name, arguments, reference, **options):
    return Sample(name, arguments, reference, FACTORED, slack=SLACK, **options)
