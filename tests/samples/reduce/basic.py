"""Sums, products, extrema and logical reductions."""

import numpy as np

from arrays import BOOL, INEXACT, NUMERIC, ORDERED, SIGNED

from .._draw import ANY, NEAR_ONE, Domain, tensors, with_dim, with_dims
from .._sample import Sample
from ._common import folds, reduction, widened

SPARSE = Domain(0, 1)


def sum_to_size(x, size):
    added = x.ndim - len(size)
    return x.sum((*range(added), *(added + dim for dim, own in enumerate(size) if own == 1))).reshape(size)


def aminmax(*args, **options):
    return [reduction(extreme)(*args, **options) for extreme in (np.min, np.max)]


SAMPLES = [
    *folds("sum", reduction(np.sum, widened), special=True, slack=2),
    *folds("nansum", reduction(np.nansum, widened), ORDERED, special=True),
    *folds("prod", reduction(np.prod, widened), domain=NEAR_ONE, along=with_dim, special=True, slack=4),
    *folds("all", reduction(np.all), BOOL + SIGNED + INEXACT, domain=SPARSE, special=True),
    *folds("any", reduction(np.any), BOOL + SIGNED + INEXACT, domain=SPARSE, special=True),
    *folds("amax", reduction(np.max), ORDERED, special=True),
    *folds("amin", reduction(np.min), ORDERED, special=True),
    Sample("count_nonzero", with_dims(), reduction(np.count_nonzero), special=True),
    Sample("trace", tensors(ANY, least=2, most=2), lambda x: np.asarray(np.trace(widened(x))), NUMERIC),
    Sample("sum_to_size", lambda d: (x := d.tensor(), d.narrower(x.shape)), sum_to_size, INEXACT, slack=2),
    Sample("aminmax", tensors(least=1, dim=[0, -1], keepdim=[True]), aminmax, ORDERED, special=True),
    Sample("_aminmax", with_dim(keepdim=[True]), aminmax, ORDERED),
]
