"""Normalising each sample by its own statistics."""

import numpy as np

from arrays import FLOAT, INEXACT

from .._draw import NONZERO
from .._sample import Sample
from ._common import feature_maps


def standardised(x, dims, eps=1e-5):
    return (x - x.mean(dims, keepdims=True)) / np.sqrt(x.var(dims, keepdims=True) + eps)


def trailing(count):
    def strategy(d):
        shape = (x := feature_maps(d)).shape[d.choice(2, 1) :]
        return x, shape, *[d.sized(*shape)] * d.integer(0, count)

    return strategy


def layer_norm(x, shape, weight=1, bias=0):
    return standardised(x, tuple(range(-len(shape), 0))) * weight + bias


def rms_norm(x, shape, weight=1, eps=0):
    return x / np.sqrt((x * x).mean(tuple(range(-len(shape), 0)), keepdims=True) + eps) * weight


def per_channel(d):
    return d.options(weight=[d.sized(4)], bias=[d.sized(4)])


def group_norm(x, groups=4, weight=1, bias=0):
    y = standardised(x.reshape(len(x), groups, 4 // groups, x.shape[2]), (2, 3)).reshape(x.shape)
    return y * np.reshape(weight, (-1, 1)) + np.reshape(bias, (-1, 1))


def normalizing(d):
    x, dim = d.lanes(domain=NONZERO)
    return x, d.choice(2.0, 1.0), dim


def renorm(x, p, dim, limit):
    norms = (abs(x) ** p).sum(tuple(set(range(x.ndim)) - {dim % x.ndim}), keepdims=True) ** (1 / p)
    return x * np.where(norms > limit, limit / (norms + 1e-7), 1)


def weighing(d):
    x = d.sized(d.size(), d.size(), *d.choice((), (3,)), domain=NONZERO)
    dim = d.choice(0, 1, -1)
    return x, d.sized(*(size if at == dim else 1 for at, size in enumerate(x.shape))), dim


def weight_norm(v, g, dim):
    return v * g / np.sqrt((v * v).sum(tuple(set(range(v.ndim)) - {dim}), keepdims=True))


def statistics(x, dims, eps):
    return x.mean(dims, keepdims=True), 1 / np.sqrt(x.var(dims, keepdims=True) + eps)


def native_layer_norm(x, shape, weight, bias, eps):
    return layer_norm(x, shape), *statistics(x, tuple(range(-len(shape), 0)), eps)


def native_group_norm(x, weight, bias, count, channels, size, groups, eps):
    parts = x.reshape(count, groups, channels // groups * size)
    return group_norm(x, groups), *(each[..., 0] for each in statistics(parts, 2, eps))


SAMPLES = [
    Sample("layer_norm", trailing(2), layer_norm, FLOAT, slack=4),
    Sample("rms_norm", lambda d: (*trailing(1)(d), {"eps": 0.125}), rms_norm, FLOAT, slack=2),
    Sample("group_norm", lambda d: (feature_maps(d), d.choice(2, 1, 4), per_channel(d)), group_norm, FLOAT, slack=4),
    Sample("instance_norm", lambda d: (feature_maps(d), per_channel(d)), group_norm, FLOAT, slack=4),
    Sample("normalize", normalizing, lambda x, p, dim: x / np.linalg.norm(x, p, dim, True), INEXACT),
    Sample("renorm", lambda d: (x := d.tensor(2), d.choice(2, 1), d.dim(x), 4.0), renorm, INEXACT),
    Sample("_weight_norm", weighing, weight_norm, FLOAT, slack=2),
    Sample(
        "native_layer_norm",
        lambda d: (*trailing(0)(d), None, None, 1e-5),
        native_layer_norm,
        FLOAT,
        slack=4,
        invariants=lambda result, *statistics: [result],  # which have no gradients
    ),
    Sample(
        "native_group_norm",
        lambda d: (x := feature_maps(d), None, None, *x.shape, 2, 1e-5),
        native_group_norm,
        FLOAT,
        slack=4,
    ),
]
