"""What this family's samples share."""

from functools import partial

from .._sample import Sample

view = partial(Sample, view=True)


def sliced(x, dim, *bounds):
    return x[(slice(None),) * (dim % x.ndim) + (slice(*bounds),)]


def narrow(x, dim, start, length):
    return sliced(x, dim, start, start + length)


def narrowing(d):
    x = d.tensor(1)
    dim = d.dim(x)
    start = d.integer(0, x.shape[dim])
    return x, dim, start, d.integer(0, x.shape[dim] - start)


def selecting(d):
    x, dim = d.lanes()
    return x, dim, d.integer(-x.shape[dim], x.shape[dim] - 1)
