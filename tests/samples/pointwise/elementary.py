"""Roots, exponentials, logarithms, and the circular and hyperbolic functions."""

import numpy as np

from arrays import FLOAT, ORDERED

from .._draw import NONZERO, POSITIVE, UNIT, Domain, tensors
from ._common import DIVISION, ONE, TWO, analytic, exact

SAMPLES = [
    analytic("sqrt", tensors(POSITIVE), np.sqrt),
    analytic("rsqrt", tensors(POSITIVE), lambda x: 1 / np.sqrt(x)),
    # Elementary and special functions
    analytic("exp", ONE, np.exp),
    analytic("exp2", ONE, np.exp2),
    analytic("expm1", ONE, np.expm1),
    analytic("log", tensors(POSITIVE), np.log),
    analytic("log2", tensors(POSITIVE), np.log2),
    analytic("log10", tensors(POSITIVE), np.log10),
    analytic("log1p", tensors(Domain(-0.5, 4)), np.log1p),
    analytic("sin", ONE, np.sin),
    analytic("cos", ONE, np.cos),
    analytic("tan", tensors(Domain(-1.3, 1.3)), np.tan),
    analytic("asin", tensors(UNIT), np.arcsin),
    analytic("acos", tensors(UNIT), np.arccos),
    analytic("atan", tensors(NONZERO), np.arctan),
    analytic("sinh", ONE, np.sinh),
    analytic("cosh", ONE, np.cosh),
    analytic("tanh", ONE, np.tanh),
    analytic("asinh", tensors(NONZERO), np.arcsinh),
    analytic("acosh", tensors(Domain(1.1, 4)), np.arccosh),
    analytic("atanh", tensors(UNIT), np.arctanh),
    analytic("deg2rad", ONE, np.deg2rad, ORDERED),
    analytic("rad2deg", ONE, np.rad2deg, ORDERED),
    analytic("atan2", DIVISION, np.arctan2, ORDERED),
    exact("hypot", DIVISION, np.hypot, FLOAT),
    exact("logaddexp", TWO, np.logaddexp, FLOAT),
    exact("logaddexp2", TWO, np.logaddexp2, FLOAT),
]
