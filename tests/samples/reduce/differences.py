"""Finite differences and the trapezoidal rule."""

import numpy as np
from scipy import integrate

from arrays import FEW_INTEGER, INEXACT, WIDE_FLOAT

from .._draw import POSITIVE
from .._sample import Sample
from ._common import lanes


def differencing(d):
    x, dim = lanes(d)
    return x, d.choice(1, 2, 0), dim


def integrating(d):
    x, dim = lanes(d)
    return x, {"dim": dim} | d.choice({"dx": 0.5}, {"x": d.sized(x.shape[dim], domain=POSITIVE)}, {})


def integral(function):
    return lambda y, dim, **spacing: function(y, axis=dim, **spacing)


def sloping(d):
    x, dim = lanes(d)
    return x, {"spacing": [d.choice(1.0, 0.5)], "dim": dim, "edge_order": d.choice(1, 2)}


def unevenly_sloping(d):
    x, options = sloping(d)
    return x, options | {"spacing": [np.resize([1, 2, 0.5, 1.5], x.shape[options["dim"]]).cumsum()]}


def gradient(x, spacing, dim, edge_order):
    return np.gradient(x, *spacing, axis=dim, edge_order=edge_order)


SAMPLES = [
    Sample("diff", differencing, np.diff, slack=2),
    Sample("trapezoid", integrating, integral(np.trapezoid), INEXACT, slack=8),
    Sample("cumulative_trapezoid", integrating, integral(integrate.cumulative_trapezoid), INEXACT, slack=8),
    Sample("gradient", sloping, gradient, INEXACT + FEW_INTEGER, to_float=True, slack=8),
    Sample("gradient", unevenly_sloping, gradient, WIDE_FLOAT[1:]),
]
