"""Means and variances."""

import numpy as np

from arrays import FLOAT, INEXACT

from .._sample import Sample
from ._common import axes, folds, lanes, reduction


def spreads(name, reference):
    """Every lane has more elements than the correction."""

    def arguments(d):
        x = d.sized(d.grown(3), d.size(), d.grown(4))
        return x, d.choice([0], [-1], [2, 0]), d.options(correction=[0, 2], keepdim=[True])

    def biased(x, unbiased, dim=None):
        return reference(x, dim, correction=int(unbiased))

    return [
        Sample(name, arguments, reference, INEXACT),
        Sample(
            name,
            lambda d: (d.sized(d.grown(3), d.grown(4)), {"unbiased": d.flag()} | d.options(dim=[0, -1])),
            biased,
            INEXACT,
        ),
    ]


def var(x, dim=None, correction=1, keepdim=False):
    return np.asarray(x.var(axes(dim), ddof=correction, keepdims=keepdim))


def std(*args, **options):
    return np.asarray(np.sqrt(var(*args, **options)))


def moments(d):
    return *lanes(d), {"correction": d.choice(1, 0, 2), "keepdim": d.flag()}


def with_mean(spread):
    return lambda x, dim, correction, keepdim: (
        spread(x, dim, ddof=correction, keepdims=keepdim),
        x.mean(dim, keepdims=keepdim),
    )


SAMPLES = [
    *folds("mean", reduction(np.mean), INEXACT, special=True),
    *folds("nanmean", reduction(np.nanmean), FLOAT, special=True),
    *spreads("var", var),
    *spreads("std", std),
    Sample("var_mean", moments, with_mean(np.var), INEXACT),
    Sample("std_mean", moments, with_mean(np.std), INEXACT),
]
