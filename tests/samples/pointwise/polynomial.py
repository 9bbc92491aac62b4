"""Orthogonal polynomials."""

import numpy as np
from scipy import special

from arrays import FEW_REAL

from .._draw import Domain, tensors
from .._sample import Sample


def second_kind(n, x):
    return np.where(n < 0, 0, special.eval_chebyu(n, x))


CHEBYSHEV = {
    "t": special.eval_chebyt,
    "u": special.eval_chebyu,
    "v": lambda n, x: second_kind(n, x) - second_kind(n - 1, x),
    "w": lambda n, x: second_kind(n, x) + second_kind(n - 1, x),
}
FAMILIES = {
    **{f"chebyshev_polynomial_{kind}": f for kind, f in CHEBYSHEV.items()},
    **{f"shifted_chebyshev_polynomial_{kind}": lambda n, x, f=f: f(n, 2 * x - 1) for kind, f in CHEBYSHEV.items()},
    "hermite_polynomial_h": special.eval_hermite,
    "hermite_polynomial_he": special.eval_hermitenorm,
    "laguerre_polynomial_l": special.eval_laguerre,
    "legendre_polynomial_p": special.eval_legendre,
}


def polynomial(name, family):
    def reference(x, n):
        degree = np.asarray(n).astype(np.int64)
        return np.where(degree < 0, 0.0, family(np.maximum(degree, 0), x))

    arguments = tensors(Domain(-1.2, 1.2), Domain(-2, 6))
    return Sample(f"special_{name}", arguments, reference, FEW_REAL, to_float=True, order=0, slack=32)


SAMPLES = [polynomial(*item) for item in FAMILIES.items()]
