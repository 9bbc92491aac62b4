"""What this family's samples share."""

import numpy as np

from .._draw import ANY, resized, tensors, with_dims
from .._sample import Sample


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


def lanes(d, length=5):
    x, dim = d.lanes()
    return d.sized(*resized(x.shape, dim, d.grown(length))), dim
