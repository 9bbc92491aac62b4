"""Determinants."""

import numpy as np

from .._matrices import DOMINANT, sample
from ._common import square


def logdet(a):
    return np.log(np.linalg.det(a))


SAMPLES = [
    *[sample(name, square(), np.linalg.det) for name in ("linalg_det", "det")],
    *[sample(name, square(), np.linalg.slogdet) for name in ("linalg_slogdet", "slogdet")],
    sample("logdet", square(DOMINANT), logdet),
    sample("logdet", square(), logdet, order=0),
]
