"""Sums, products and powers."""

import numpy as np

import rtensor as torch
from arrays import FEW_REAL, INEXACT, NUMERIC

from .._draw import ANY, NONZERO, POSITIVE, PROBABILITY, Domain, tensors, with_number
from .._sample import Sample
from ._common import ONE, TWO, analytic, exact


def lerp(start, end, weight):
    return start + weight * (end - start)


SAMPLES = [
    # Arithmetic
    exact("add", TWO, np.add),
    Sample("add", tensors(ANY, ANY, alpha=[2, 3]), lambda x, y, alpha=1: x + alpha * y, NUMERIC),
    exact("add", with_number(2), np.add, NUMERIC),
    Sample("sub", tensors(ANY, ANY, alpha=[2, 3]), lambda x, y, alpha=1: x - alpha * y, NUMERIC),
    exact("sub", with_number(2), np.subtract, NUMERIC),
    exact("mul", TWO, np.multiply),
    analytic("mul", with_number(2.5), np.multiply),
    exact("pow", tensors(POSITIVE, Domain(0, 3)), np.power, NUMERIC, slack=4),
    exact("pow", with_number(0, 1, 2, 5), np.power, NUMERIC, slack=4),
    Sample("pow", with_number(0.5, -0.5, -1, 1.7, domain=POSITIVE), np.power, INEXACT),
    exact("pow", with_number(0), np.power, INEXACT),
    exact("pow", with_number(3), np.power, NUMERIC, slack=4),
    exact("pow", with_number(-2, domain=NONZERO), np.power, INEXACT, slack=4),
    Sample("pow", lambda d: (d.choice(2, 0.7), d.tensor()), np.power, INEXACT),
    exact("neg", ONE, np.negative, NUMERIC),
    exact("positive", ONE, np.positive, NUMERIC),
    exact("square", ONE, np.square, NUMERIC),
    Sample("addcmul", tensors(ANY, ANY, ANY, value=[2]), lambda x, a, b, value=1: x + value * a * b, NUMERIC),
    Sample("addcdiv", tensors(ANY, ANY, NONZERO, value=[-0.5]), lambda x, a, b, value=1: x + value * a / b, INEXACT),
    Sample("lerp", tensors(ANY, ANY, PROBABILITY), lerp, INEXACT),
    Sample("lerp", lambda d: (*TWO(d)[:2], d.choice(0.25, 0.75)), lerp, INEXACT),
    Sample("float_power", tensors(POSITIVE, ANY), np.float_power, FEW_REAL, result=torch.float64),
    Sample("rsub", tensors(ANY, ANY, alpha=[2, 3]), lambda x, y, alpha=1: y - alpha * x, NUMERIC),
]
