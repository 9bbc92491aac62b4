"""Batch normalisation. `test_batch_norm.py` covers the running statistics, which a sample may not change."""

import numpy as np

from arrays import FLOAT, WIDE_FLOAT

from .._draw import ANY, POSITIVE, UNIT
from .._sample import Sample

EPS = 0.25


def others(x):
    return (0, *range(2, x.ndim))


def shaped(x, *vectors):
    return [np.reshape(vector, (-1, *[1] * (x.ndim - 2))) for vector in vectors]


def stats(x, eps):
    mean, variance = update_stats(x)
    return mean, (variance + eps) ** -0.5


def update_stats(x, *ignored):
    if not x.size:
        raise ValueError
    return x.mean(others(x)), x.var(others(x))


def elemt(x, weight, bias, mean, invstd, *ignored):
    weight, bias, mean, invstd = shaped(x, 1 if weight is None else weight, 0 if bias is None else bias, mean, invstd)
    return (x - mean) * invstd * weight + bias


def native(x, weight, bias, mean, variance, training, momentum, eps):
    if training:
        return elemt(x, weight, bias, *stats(x, eps)), *stats(x, eps)
    return elemt(x, weight, bias, mean, (variance + eps) ** -0.5), np.empty(0), np.empty(0)


def public(x, weight, bias, mean, variance, training, momentum, eps, *ignored):
    return native(x, weight, bias, mean, variance, training, momentum, eps)[0] if x.size else x


def gather_stats(x, means, invstds, running_mean, running_var, momentum, eps, counts):
    counts = np.broadcast_to(counts, len(means))
    mean = counts @ means / counts.sum()
    return mean, (counts @ (invstds**-2.0 + (means - mean) ** 2) / counts.sum()) ** -0.5


def backward_reduce(grad, x, mean, invstd, *ignored):
    plain, centred = grad.sum(others(x)), (grad * (x - shaped(x, mean)[0])).sum(others(x))
    return plain, centred, centred * invstd, plain


def backward_elemt(grad, x, mean, invstd, weight, plain, centred, counts):
    mean, invstd, weight, plain, centred = shaped(x, mean, invstd, weight, plain, centred)
    return (grad - (plain + (x - mean) * invstd**2 * centred) / counts.sum()) * invstd * weight


def batch(d):
    sizes = 0 if d.empty else d.choice(3, 2), d.choice(2, 1, 3), *d.choice((), (4,), (2, 3), (37,))
    return d.sized(*map(d.grown, sizes))


def vectors(d, x, *domains):
    return [d.sized(x.shape[1], domain=domain) for domain in domains]


def affine(d, x, needs_weight=False):
    weight, bias = vectors(d, x, ANY, ANY)
    return d.choice(weight, weight if needs_weight else None), d.choice(bias, None)


def normalising(*rest, needs_weight=False):
    def strategy(d):
        x, training = batch(d), not d.flag()
        running = [None, None] if training else vectors(d, x, ANY, POSITIVE)
        return x, *affine(d, x, needs_weight), *running, training, 0.1, EPS, *rest

    return strategy


def functional(d):
    x, weight, bias, mean, variance, *rest = normalising()(d)
    return x, mean, variance, weight, bias, *rest


def gathering(counts):
    def strategy(d):
        x = batch(d)
        return x, d.sized(3, x.shape[1]), d.sized(3, x.shape[1], domain=POSITIVE), None, None, 0.1, 0.01, counts

    return strategy


def with_gradient(d):
    x = batch(d)
    return d.sized(*x.shape, domain=UNIT), x, *vectors(d, x, ANY, UNIT, ANY)


SAMPLES = [
    Sample("batch_norm", normalising(False), public, FLOAT, slack=4),
    Sample("batch_norm", functional, lambda x, m, v, w, b, *rest: public(x, w, b, m, v, *rest), FLOAT, slack=4),
    Sample("native_batch_norm", normalising(), native, WIDE_FLOAT, slack=4),
    Sample("miopen_batch_norm", normalising(needs_weight=True), native, WIDE_FLOAT, slack=4),
    Sample(
        "_native_batch_norm_legit",
        lambda d: (x := batch(d), *affine(d, x), True, 0.1, EPS),
        lambda x, weight, bias, *rest: native(x, weight, bias, None, None, *rest),
        WIDE_FLOAT,
        slack=4,
    ),
    Sample("batch_norm_stats", lambda d: (batch(d), EPS), stats, WIDE_FLOAT),
    Sample("batch_norm_update_stats", lambda d: (batch(d), None, None, 0.1), update_stats, WIDE_FLOAT),
    Sample(
        "batch_norm_elemt",
        lambda d: (x := batch(d), *affine(d, x), *vectors(d, x, ANY, UNIT), EPS),
        elemt,
        FLOAT,
        slack=4,
    ),
    Sample("batch_norm_gather_stats", gathering(5), gather_stats, WIDE_FLOAT),
    Sample("batch_norm_gather_stats_with_counts", gathering(np.array([4.0, 0, 7])), gather_stats, WIDE_FLOAT),
    Sample(
        "batch_norm_backward_reduce",
        lambda d: (*with_gradient(d), True, True, True),
        backward_reduce,
        WIDE_FLOAT,
        slack=16,
    ),
    Sample(
        "batch_norm_backward_elemt",
        lambda d: (*(given := with_gradient(d)), *vectors(d, given[1], ANY, ANY), np.array([5, 3], np.int32)),
        backward_elemt,
        FLOAT,
        slack=4,
    ),
]
