"""Operators that fold dimensions, or accumulate along one."""

import math

import numpy as np

from arrays import BOOL, FLOAT, INEXACT, NUMERIC, ORDERED, SIGNED

from ._draw import ANY, NEAR_ONE, NONZERO, Domain, tensors, with_dim, with_dims
from ._sample import Sample

SPARSE = Domain(0, 1)


def widened(x):
    """Sums and products of integers are `int64`, unless that cannot hold them."""
    return x if x.dtype.kind in "fc" or x.dtype == np.uint64 else x.astype(np.int64)


def axes(dim):
    return tuple(dim) if isinstance(dim, list) else dim


def reduction(function, prepare=np.asarray):
    """A NumPy reduction under PyTorch's argument names."""

    def reference(x, dim=None, keepdim=False, **options):
        return np.asarray(function(prepare(x), axis=axes(dim), keepdims=keepdim, **options))

    return reference


def folds(name, reference, *dtypes, domain=ANY, along=with_dims, **options):
    """The samples of a reduction over everything and over chosen dimensions."""
    strategies = tensors(domain), along(domain, keepdim=[True])
    return [Sample(name, strategy, reference, *dtypes, **options) for strategy in strategies]


def spreads(name, reference):
    """Every lane has more elements than the correction."""

    def arguments(d):
        x = d.sized(3, d.size(), 4)
        return x, d.choice([0], [-1], [2, 0]), d.options(correction=[0, 2], keepdim=[True])

    def biased(x, unbiased, dim=None):
        return reference(x, dim, correction=int(unbiased))

    return [
        Sample(name, arguments, reference, INEXACT),
        Sample(name, lambda d: (d.sized(3, 4), {"unbiased": d.flag()} | d.options(dim=[0, -1])), biased, INEXACT),
    ]


def var(x, dim=None, correction=1, keepdim=False):
    return np.asarray(x.var(axes(dim), ddof=correction, keepdims=keepdim))


def std(*args, **options):
    return np.asarray(np.sqrt(var(*args, **options)))


def norm(x, p=2, dim=None, keepdim=False):
    return np.asarray(np.linalg.vector_norm(x, axis=axes(dim), keepdims=keepdim, ord=p))


def norm_arguments(d):
    x = d.tensor(1, domain=NONZERO)
    return x, d.choice(2, 1, 3, 0) if d.empty else d.choice(2, 1, 3, 0, math.inf, -math.inf, -1), d.dims(x), d.flag()


def logsumexp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def sum_to_size(x, size):
    added = x.ndim - len(size)
    return x.sum((*range(added), *(added + dim for dim, own in enumerate(size) if own == 1))).reshape(size)


def aminmax(*args, **options):
    return [reduction(extreme)(*args, **options) for extreme in (np.min, np.max)]


SAMPLES = [
    *folds("sum", reduction(np.sum, widened), special=True, slack=2),
    *folds("nansum", reduction(np.nansum, widened), ORDERED, special=True),
    *folds("mean", reduction(np.mean), INEXACT, special=True),
    *folds("nanmean", reduction(np.nanmean), FLOAT, special=True),
    *folds("prod", reduction(np.prod, widened), domain=NEAR_ONE, along=with_dim, special=True, slack=4),
    *folds("all", reduction(np.all), BOOL + SIGNED + INEXACT, domain=SPARSE, special=True),
    *folds("any", reduction(np.any), BOOL + SIGNED + INEXACT, domain=SPARSE, special=True),
    *folds("amax", reduction(np.max), ORDERED, special=True),
    *folds("amin", reduction(np.min), ORDERED, special=True),
    Sample("count_nonzero", with_dims(), reduction(np.count_nonzero), special=True),
    *spreads("var", var),
    *spreads("std", std),
    Sample("norm", tensors(NONZERO), norm, INEXACT),
    Sample("norm", norm_arguments, norm, INEXACT),
    Sample("logsumexp", with_dims(keepdim=[True]), reduction(logsumexp), ORDERED, to_float=True),
    Sample("cumsum", with_dim(), lambda x, dim: widened(x).cumsum(dim), special=True, slack=2),
    Sample("cumprod", with_dim(NEAR_ONE), lambda x, dim: widened(x).cumprod(dim), special=True, slack=2),
    Sample("trace", tensors(ANY, least=2, most=2), lambda x: np.asarray(np.trace(widened(x))), NUMERIC),
    Sample("logcumsumexp", with_dim(), np.logaddexp.accumulate, FLOAT),
    Sample("sum_to_size", lambda d: (x := d.tensor(), d.narrower(x.shape)), sum_to_size, INEXACT, slack=2),
    Sample("linalg_vector_norm", norm_arguments, norm, INEXACT),
    Sample("norm", lambda d: (x := d.tensor(1), "fro", d.dim(x)), lambda x, fro, dim: norm(x, 2, dim), INEXACT),
    Sample("aminmax", tensors(least=1, dim=[0, -1], keepdim=[True]), aminmax, ORDERED, special=True),
    Sample("_aminmax", with_dim(keepdim=[True]), aminmax, ORDERED),
]
