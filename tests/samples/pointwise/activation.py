"""Activations."""

import numpy as np
from scipy import special

from arrays import FEW_REAL, INEXACT, REAL

from .._common import activation
from .._draw import ANY, NONZERO, UNIT, Domain, resized, tensors
from .._sample import Sample
from ._common import analytic

ONE = tensors(ANY)
WIDE = Domain(-8, 8)


def leaky_relu(x, negative_slope=0.01):
    return np.where(x > 0, x, x * negative_slope)


def prelu(x, slopes):
    return leaky_relu(x, slopes.reshape(-1, *[1] * (x.ndim - 2)))


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x, approximate="none"):
    return x * (
        special.ndtr(x) if approximate == "none" else (1 + np.tanh((x + 0.044715 * x**3) * (2 / np.pi) ** 0.5)) / 2
    )


def softplus(x, beta=1, threshold=20):
    return np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)


def hardsigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def halves(d):
    x, dim = d.lanes()
    return d.sized(*resized(x.shape, dim, 2 * x.shape[dim])), dim


def glu(x, dim):
    values, gates = np.split(x, 2, dim)
    return values * special.expit(gates)


SAMPLES = [
    activation("relu6", tensors(WIDE), lambda x: np.clip(x, 0, 6), dtypes=FEW_REAL, special=True),
    activation("hardtanh", lambda d: (d.tensor(), d.choice(0, 1), 3), np.clip, dtypes=FEW_REAL, special=True),
    activation("threshold", lambda d: (d.tensor(), 1, 7), lambda x, t, to: np.where(x <= t, to, x), dtypes=FEW_REAL),
    activation("leaky_relu", tensors(negative_slope=[0.25, -2]), leaky_relu, special=True),
    activation("prelu", lambda d: (x := d.tensor(2), d.sized(d.choice(x.shape[1], 1), domain=UNIT)), prelu),
    activation("rrelu", lambda d: (d.tensor(), 0.25, 0.5), lambda x, low, high: leaky_relu(x, (low + high) / 2)),
    activation("elu", tensors(alpha=[0.5]), elu, special=True),
    activation("celu", tensors(alpha=[0.5, 3]), lambda x, alpha=1: alpha * elu(x / alpha), special=True),
    activation("selu", ONE, lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772), special=True),
    activation("gelu", ONE, gelu),
    activation("gelu", lambda d: (d.tensor(), "tanh"), gelu),
    activation("silu", tensors(NONZERO), lambda x: x / (1 + np.exp(-x)), dtypes=INEXACT),
    activation("mish", ONE, lambda x: x * np.tanh(softplus(x))),
    activation("hardswish", ONE, lambda x: x * hardsigmoid(x)),
    activation("hardsigmoid", ONE, hardsigmoid, special=True),
    activation("softplus", tensors(beta=[2, -1], threshold=[1]), softplus, special=True),
    activation("logsigmoid", ONE, special.log_expit, special=True),
    activation("softsign", ONE, lambda x: x / (1 + abs(x)), dtypes=INEXACT),
    activation("tanhshrink", tensors(UNIT), lambda x: x - np.tanh(x), dtypes=INEXACT),
    activation("hardshrink", tensors(lambd=[2]), lambda x, lambd=0.5: np.where(abs(x) <= lambd, 0, x), special=True),
    activation("softshrink", tensors(lambd=[2]), lambda x, lambd=0.5: x - np.clip(x, -lambd, lambd), special=True),
    activation("glu", halves, glu),
    Sample("relu", tensors(), lambda x: np.maximum(x, 0), REAL, special=True),
    analytic("sigmoid", ONE, lambda x: 1 / (1 + np.exp(-x))),
]
