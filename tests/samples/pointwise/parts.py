"""The parts of a number: magnitude, sign, angle and exponent."""

import numpy as np

from arrays import FLOAT, INEXACT, NUMERIC, ORDERED, REAL, WIDE_FLOAT

from .._draw import ANY, POSITIVE, Domain, tensors
from .._sample import Sample
from ._common import ONE, TWO, exact

SAMPLES = [
    exact("abs", ONE, np.abs, NUMERIC),
    Sample("ldexp", TWO, lambda x, power: x * 2.0**power, INEXACT),
    Sample("nextafter", TWO, np.nextafter, WIDE_FLOAT, order=0),
    exact("sign", ONE, lambda x: (x > 0).astype(x.dtype) - (x < 0), REAL),
    Sample("sgn", ONE, np.sign, NUMERIC),
    Sample("signbit", ONE, np.signbit, ORDERED),
    Sample("copysign", TWO, np.copysign, ORDERED, to_float=True),
    Sample("frexp", ONE, np.frexp, FLOAT),
    Sample("heaviside", tensors(Domain(-1, 1), ANY), lambda x, y: np.heaviside(x, y).astype(x.dtype), REAL, order=0),
    # Complex numbers
    Sample("polar", tensors(POSITIVE, ANY), lambda size, angle: size * np.exp(1j * angle), WIDE_FLOAT),
    exact("conj_physical", ONE, lambda x: x.conj() if x.dtype.kind == "c" else x),
    Sample("angle", ONE, np.angle, to_float=True),
    Sample("complex", TWO, lambda real, imag: real + 1j * imag, WIDE_FLOAT),
]
