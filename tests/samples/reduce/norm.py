"""Vector norms."""

import math

import numpy as np

from arrays import INEXACT

from .._common import matrix_norm, matrix_norm_arguments
from .._draw import ANY, NONZERO, tensors
from .._matrices import sample
from .._sample import Sample
from ._common import axes


def norm(x, p=2, dim=None, keepdim=False):
    return np.asarray(np.linalg.vector_norm(x, axis=axes(dim), keepdims=keepdim, ord=p))


def norm_arguments(d):
    x = d.tensor(1, domain=NONZERO)
    return x, d.choice(2, 1, 3, 0) if d.empty else d.choice(2, 1, 3, 0, math.inf, -math.inf, -1), d.dims(x), d.flag()


SAMPLES = [
    sample("norm", matrix_norm_arguments("nuc"), matrix_norm),
    Sample("norm", tensors(NONZERO), norm, INEXACT),
    Sample("norm", norm_arguments, norm, INEXACT),
    Sample("linalg_vector_norm", norm_arguments, norm, INEXACT),
    Sample("norm", lambda d: (x := d.tensor(1), "fro", d.dim(x)), lambda x, fro, dim: norm(x, 2, dim), INEXACT),
    Sample("dist", tensors(ANY, ANY, p=[1, 3]), lambda x, y, p=2: (abs(x - y) ** p).sum() ** (1 / p), INEXACT, slack=2),
]
