"""Division, remainders and rounding."""

import numpy as np

from arrays import FEW_INTEGER, FLOAT, REAL, WIDE_FLOAT

from .._draw import NONZERO, tensors, with_number
from .._sample import Sample
from ._common import DIVISION, ONE, TWO, analytic, exact


def rounding(function):
    """Integers are already round."""
    return lambda x, **options: function(x, **options) if x.dtype.kind == "f" else x


def divide(x, y, rounding_mode):
    return x // y if rounding_mode == "floor" else np.trunc(x / y).astype(x.dtype)


SAMPLES = [
    analytic("div", DIVISION, np.divide),
    analytic("div", with_number(3, 0.7), np.divide),
    Sample("div", lambda d: (*DIVISION(d)[:2], {"rounding_mode": d.choice("floor", "trunc")}), divide, REAL),
    analytic("true_divide", DIVISION, np.divide),
    Sample("floor_divide", DIVISION, np.floor_divide, REAL),
    Sample("remainder", DIVISION, np.remainder, REAL),
    exact("fmod", DIVISION, np.fmod, REAL),
    analytic("reciprocal", tensors(NONZERO), np.reciprocal),
    Sample("gcd", TWO, np.gcd, FEW_INTEGER),
    Sample("lcm", TWO, np.lcm, FEW_INTEGER),
    exact("floor", ONE, rounding(np.floor), REAL),
    exact("ceil", ONE, rounding(np.ceil), REAL),
    exact("trunc", ONE, rounding(np.trunc), REAL),
    exact("round", ONE, rounding(np.round), REAL),
    exact("round", lambda d: (d.tensor(), {"decimals": 1}), np.round, WIDE_FLOAT),
    exact("round", lambda d: (d.tensor(), {"decimals": -1}), np.round, WIDE_FLOAT),
    exact("frac", ONE, lambda x: x - np.trunc(x), FLOAT),
]
