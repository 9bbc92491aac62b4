"""What the samples of several families share."""

from functools import partial

import numpy as np
from scipy import special

import rtensor as torch
from arrays import ALL, COMPLEX, FLOAT, NUMPY, ORDERED, SIGNED

from ._draw import NONZERO, TESTED, Domain, tensors
from ._sample import Sample

activation = partial(Sample, dtypes=FLOAT, slack=2)
INDICES = SIGNED[-1:]
ONE = tensors()


def conversion(name, dtype, *args):
    """Complex values are left out where the imaginary part would be lost."""
    return Sample(
        name,
        lambda d: (d.tensor(domain=Domain(0, 4)), *args),
        lambda x, *args: x.astype(NUMPY[dtype]),
        ALL if dtype in COMPLEX else ORDERED,
        result=dtype,
        order=2 * (dtype in (torch.float64, torch.complex128)),
    )


def typed(strategy):
    """Asks for the dtype under test."""
    return lambda d: (*strategy(d), {"dtype": TESTED})


def matrix_norm(x, order="fro", dim=(-2, -1), keepdim=False):
    return np.asarray(np.linalg.norm(x, order, dim if dim is None or isinstance(dim, int) else tuple(dim), keepdim))


def matrix_norm_arguments(*orders):
    return lambda d: (x := d.tensor(2, domain=NONZERO), d.choice(*orders), d.dims(x, 2), d.flag())


def log_softmax(x, dim, *ignored):
    """SciPy refuses empty input."""
    return special.log_softmax(x, dim) if x.size else x


FEW = Domain(0, 3)
