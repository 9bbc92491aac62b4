"""Tensors that are made from no other's values."""

import numpy as np

from arrays import FLOAT, INEXACT, NUMERIC, REAL

from .._common import typed
from .._draw import tensors
from .._sample import Sample, any_values


def shaped(*rest):
    return typed(lambda d: (d.shape(), *rest))


def like(*rest):
    return lambda d: (d.tensor(), *rest)


def reshaped(*rest):
    return lambda d: (d.tensor(), d.shape(), *rest)


def filled(value):
    return lambda x, shape: np.full(shape, value, x.dtype)


SAMPLES = [
    Sample("empty", shaped(), np.zeros, compare=any_values),
    Sample("zeros", shaped(), np.zeros),
    Sample("ones", shaped(), np.ones),
    Sample("full", shaped(7), np.full),
    Sample("full", lambda d: (d.shape(), d.choice(7, True)), np.full),
    Sample(
        "empty_strided",
        typed(lambda d: ([d.size(), 2], [1, d.grown(7)])),
        lambda size, stride: np.zeros(size),
        compare=any_values,
    ),
    Sample("scalar_tensor", typed(lambda d: [d.integer(0, 9)]), np.array),
    Sample("empty_like", tensors(), np.zeros_like, compare=any_values, order=0),
    Sample("zeros_like", tensors(), np.zeros_like),
    Sample("ones_like", tensors(), np.ones_like),
    Sample("full_like", like(7), np.full_like),
    Sample("new_empty", reshaped(), filled(0), compare=any_values, order=0),
    Sample("new_zeros", reshaped(), filled(0)),
    Sample("new_ones", reshaped(), filled(1)),
    Sample("new_full", reshaped(7), lambda x, shape, value: filled(value)(x, shape)),
    Sample("eye", typed(lambda d: [d.size()]), np.eye),
    Sample("eye", typed(lambda d: (d.size(), d.size())), np.eye),
    Sample("arange", typed(lambda d: [d.size()]), np.arange, REAL),
    Sample("arange", lambda d: (d.grown(d.integer(5, 40)), d.integer(-9, 5), d.integer(-4, -1)), np.arange),
    Sample("arange", typed(lambda d: (-1.5, d.grown(d.integer(0, 9)), d.choice(0.25, 0.7))), np.arange, FLOAT),
    Sample("linspace", typed(lambda d: (d.integer(-3, 3), 2.5, d.size())), np.linspace, INEXACT),
    Sample("linspace", typed(lambda d: (0, 12, d.grown(d.integer(1, 5)))), np.linspace, NUMERIC),
    Sample("logspace", typed(lambda d: (-1, d.integer(-2, 2), d.size())), np.logspace, INEXACT),
    Sample(
        "new_empty_strided",
        lambda d: (d.tensor(), [d.size(), 2], [1, d.grown(7)]),
        lambda x, size, stride: np.zeros(size, x.dtype),
        compare=any_values,
        order=0,
    ),
    Sample(
        "empty_permuted",
        typed(lambda d: ([d.size(), 2, 3], [2, 0, 1])),
        lambda size, order: np.zeros(size),
        compare=any_values,
    ),
]
