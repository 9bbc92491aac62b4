"""Reading and writing at positions that a tensor holds."""

from collections import defaultdict

import numpy as np

from arrays import FLOAT, NUMERIC, REAL

from .._draw import Domain, masking, resized, tensors
from .._sample import Sample
from ._common import index_put, written


def slices(x, dim, index):
    return (slice(None),) * (dim % x.ndim) + (index,)


def elements(dim, index):
    key = list(np.indices(index.shape))
    key[dim] = index
    return tuple(key)


def masked_scatter(x, mask, source):
    mask = np.broadcast_to(mask, x.shape)
    return written(x, mask, source[: mask.sum()])


def filling(d):
    x, mask = masking(d)
    return x, mask, d.sized(max(200, int(np.prod(x.shape))))


def by_slices(d, distinct=False):
    """A tensor, a dimension, indices along it, and a slice for each index."""
    x, dim = d.lanes()
    index = d.distinct_indices(x.shape[dim]) if distinct else d.indices(x.shape[dim], d.size())
    return x, dim, index, d.sized(*resized(x.shape, dim, len(index)))


def by_elements(d, distinct=False):
    """A tensor, a dimension, and an index along it for each element of a source."""
    x, dim, index, source = by_slices(d, distinct)
    shifts = d.indices(x.shape[dim], *resized(source.shape, dim, 1))
    return x, dim, (index.reshape(resized([1] * x.ndim, dim, -1)) + shifts) % x.shape[dim], source


def reducing(*reducers, **choices):
    return lambda d: (*by_elements(d), {"reduce": d.choice(*reducers)} | d.options(**choices))


def put(x, index, source, accumulate):
    return index_put(x, np.unravel_index(index, x.shape), source, accumulate)


def scatter_reduce(x, dim, index, source, reduce, include_self=True):
    met = defaultdict(list)
    for position, value in zip(zip(*map(np.ravel, elements(dim, index)), strict=True), source.flat, strict=True):
        met[position].append(value)
    fold = getattr(np, {"add": "sum", "multiply": "prod"}.get(reduce, reduce))
    for position, values in met.items():
        x[position] = fold([x[position]] * include_self + values).astype(x.dtype)
    return x


def reducing_slices(*reducers):
    return lambda d: (*by_slices(d), d.choice(*reducers), d.options(include_self=[False]))


def index_reduce(x, dim, index, source, *args, **kwargs):
    spread = np.broadcast_to(index.reshape(resized([1] * x.ndim, dim, len(index))), source.shape)
    return scatter_reduce(x, dim, spread, source, *args, **kwargs)


def nonzero_static(x, size, fill_value=-1):
    return np.concatenate([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


SAMPLES = [
    Sample("index_select", lambda d: by_slices(d)[:3], lambda x, dim, index: x.take(index, dim)),
    Sample("index_add", by_slices, lambda x, dim, index, source: written(x, slices(x, dim, index), source, np.add)),
    Sample("index_copy", lambda d: by_slices(d, True), lambda x, dim, i, source: written(x, slices(x, dim, i), source)),
    Sample("index_fill", lambda d: (*by_slices(d)[:3], 1), lambda x, dim, i, v: written(x, slices(x, dim, i), v)),
    Sample("gather", lambda d: by_elements(d)[:3], lambda x, dim, index: x[elements(dim, index)]),
    Sample("scatter", lambda d: by_elements(d, True), lambda x, dim, i, source: written(x, elements(dim, i), source)),
    Sample("scatter", lambda d: (*by_elements(d)[:3], 1), lambda x, dim, i, value: written(x, elements(dim, i), value)),
    Sample("scatter_add", by_elements, lambda x, dim, index, source: written(x, elements(dim, index), source, np.add)),
    Sample("take", lambda d: (d.sized(n := d.grown(3), 4), d.indices(4 * n, *d.shape(1), negative=True)), np.take),
    Sample("masked_select", masking, lambda x, mask: x[np.broadcast_to(mask, x.shape)]),
    Sample("masked_scatter", filling, masked_scatter),
    *(Sample(name, tensors(Domain(0, 1)), np.argwhere, special=True) for name in ("nonzero", "argwhere")),
    Sample(
        "nonzero", lambda d: (d.tensor(1, domain=Domain(0, 1)), {"as_tuple": True}), lambda x, as_tuple: x.nonzero()
    ),
    Sample(
        "put", lambda d: (d.sized(n := d.grown(3), 4), i := d.distinct_indices(4 * n), d.sized(len(i)), d.flag()), put
    ),
    Sample(
        "index_fill", lambda d: (*by_slices(d)[:3], d.sized()), lambda x, dim, i, v: written(x, slices(x, dim, i), v)
    ),
    Sample(
        "scatter",
        lambda d: (*by_elements(d)[:3], {"value": 1}),
        lambda x, dim, i, value: written(x, elements(dim, i), value),
    ),
    Sample("scatter", reducing("add", "multiply"), scatter_reduce, NUMERIC, slack=2),
    Sample("scatter_reduce", reducing("sum", "prod", include_self=[False]), scatter_reduce, NUMERIC, slack=2),
    Sample("scatter_reduce", reducing("amax", "amin", include_self=[False]), scatter_reduce, REAL),
    Sample("scatter_reduce", reducing("mean", include_self=[False]), scatter_reduce, FLOAT),
    Sample("index_reduce", reducing_slices("prod"), index_reduce, NUMERIC, slack=2),
    Sample("index_reduce", reducing_slices("amax", "amin"), index_reduce, REAL),
    Sample("index_reduce", reducing_slices("mean"), index_reduce, FLOAT),
    Sample(
        "nonzero_static",
        lambda d: (d.tensor(domain=Domain(0, 1)), {"size": d.grown(d.choice(3, 0, 20))} | d.options(fill_value=[7])),
        nonzero_static,
        special=True,
    ),
]
