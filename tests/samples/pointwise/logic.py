"""Logical and bitwise operators."""

import numpy as np

from arrays import EXACT, INTEGER

from .._draw import ANY, Domain, tensors
from ._common import ONE, TWO, exact

SHIFT = tensors(ANY, Domain(0, 7))

SAMPLES = [
    exact("logical_not", ONE, np.logical_not),
    exact("logical_and", TWO, np.logical_and),
    exact("logical_or", TWO, np.logical_or),
    exact("logical_xor", TWO, np.logical_xor),
    exact("bitwise_not", ONE, np.invert, EXACT),
    exact("bitwise_and", TWO, np.bitwise_and, EXACT),
    exact("bitwise_or", TWO, np.bitwise_or, EXACT),
    exact("bitwise_xor", TWO, np.bitwise_xor, EXACT),
    exact("bitwise_left_shift", SHIFT, np.left_shift, INTEGER),
    exact("bitwise_right_shift", SHIFT, np.right_shift, INTEGER),
]
