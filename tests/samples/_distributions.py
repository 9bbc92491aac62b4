"""Compares random results by their distribution."""

from functools import partial

import numpy as np
from scipy import stats

from arrays import FLOAT

from ._draw import PROBABILITY
from ._sample import Sample

DRAWS = 2000


def numpy():
    """The seed is none of those that fill the inputs."""
    return np.random.default_rng(1 << 20)


def same_distribution(actual, expected, tolerance, scale):
    if expected.size:
        assert stats.ks_2samp(actual.ravel().astype(float), expected.ravel(), method="asymp").pvalue > 1e-6


def shape(d):
    return (0, 3) if d.empty else d.choice((d.grown(DRAWS),), (d.grown(DRAWS // 50), d.grown(50)))


def tensor(d, domain=PROBABILITY):
    return d.sized(*shape(d), domain=domain)


def chance(x, p):
    return (numpy().random(x.shape) < p).astype(x.dtype)


random = partial(Sample, dtypes=FLOAT, order=0, compare=same_distribution)
