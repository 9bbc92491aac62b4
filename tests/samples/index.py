"""Operators that read or write the elements that indices or a mask select."""

import numpy as np

from ._draw import Domain, resized, tensors
from ._sample import Sample


def written(x, key, values, combine=None):
    if combine:
        combine.at(x, key, values)
    else:
        x[key] = values
    return x


def slices(x, dim, index):
    return (slice(None),) * (dim % x.ndim) + (index,)


def elements(dim, index):
    key = list(np.indices(index.shape))
    key[dim] = index
    return tuple(key)


def masked_scatter(x, mask, source):
    mask = np.broadcast_to(mask, x.shape)
    return written(x, mask, source[: mask.sum()])


def index_put(x, indices, values, accumulate=False):
    return written(x, tuple(indices), values, np.add if accumulate else None)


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


def masking(d):
    return (x := d.tensor()), d.mask(d.narrower(x.shape))


def putting(d, accumulate):
    x = d.sized(4, 3, d.size())
    rows = d.indices(4, d.size(), negative=True) if accumulate else d.distinct_indices(4)
    return x, (rows, d.indices(3, len(rows))), d.under(d.sized(len(rows), x.shape[2])), accumulate


SAMPLES = [
    Sample("index_select", lambda d: by_slices(d)[:3], lambda x, dim, index: x.take(index, dim)),
    Sample("index_add", by_slices, lambda x, dim, index, source: written(x, slices(x, dim, index), source, np.add)),
    Sample("index_copy", lambda d: by_slices(d, True), lambda x, dim, i, source: written(x, slices(x, dim, i), source)),
    Sample("index_fill", lambda d: (*by_slices(d)[:3], 1), lambda x, dim, i, v: written(x, slices(x, dim, i), v)),
    Sample("index_put", lambda d: putting(d, d.flag()), index_put),
    Sample("gather", lambda d: by_elements(d)[:3], lambda x, dim, index: x[elements(dim, index)]),
    Sample("scatter", lambda d: by_elements(d, True), lambda x, dim, i, source: written(x, elements(dim, i), source)),
    Sample("scatter", lambda d: (*by_elements(d)[:3], 1), lambda x, dim, i, value: written(x, elements(dim, i), value)),
    Sample("scatter_add", by_elements, lambda x, dim, index, source: written(x, elements(dim, index), source, np.add)),
    Sample("take", lambda d: (d.sized(3, 4), d.indices(12, *d.shape(1), negative=True)), np.take),
    Sample("take_along_dim", lambda d: ((a := by_elements(d))[0], a[2], a[1]), np.take_along_axis),
    Sample("masked_fill", lambda d: (*masking(d), 1), lambda x, mask, value: np.where(mask, x.dtype.type(value), x)),
    Sample("masked_fill", lambda d: (*masking(d), d.sized()), lambda x, mask, value: np.where(mask, value, x)),
    Sample("masked_select", masking, lambda x, mask: x[np.broadcast_to(mask, x.shape)]),
    Sample("masked_scatter", lambda d: (*masking(d), d.sized(200)), masked_scatter),
    Sample("nonzero", tensors(Domain(0, 1)), np.argwhere, special=True),
    Sample("argwhere", tensors(Domain(0, 1)), np.argwhere, special=True),
]
