"""What this family's samples share."""

import numpy as np

from .._matrices import REGULAR, oblong, regular


def square(domain=REGULAR, **choices):
    return lambda d: (regular(d, domain), d.options(**choices))


def rectangle(**choices):
    return lambda d: (oblong(d), d.options(**choices))


def no_failures(a):
    return np.zeros(a.shape[:-2], np.int32)


def system(d, domain=REGULAR, left=True):
    """Matrices, and right sides whose batch broadcasts against theirs."""
    a = regular(d, domain)
    leading = d.choice(a.shape[:-2], (2, 1, 1), (1,) * (a.ndim - 2))
    return a, d.sized(*leading, *(a.shape[-1], d.size())[:: 1 if left else -1])


def solve_matrices(a, b, left=True):
    return np.linalg.solve(a, b) if left else np.linalg.solve(a.mT, b.mT).mT


def outer_products(left, right):
    """Each column of `left` times the conjugate of the same one of `right`, which a shared phase does not change."""
    return left[..., :, None, :] * right.conj()[..., None, :, :]
