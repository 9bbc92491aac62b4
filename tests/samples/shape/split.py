"""Cutting a tensor into several views."""

import math

import numpy as np

from .._draw import resized
from .._sample import Sample
from ._common import narrowing, view


def split(x, size, dim):
    return np.split(x, range(size, x.shape[dim], size) if isinstance(size, int) else np.cumsum(size)[:-1], dim)


def chunk(x, chunks, dim):
    return split(x, math.ceil(x.shape[dim] / chunks), dim)


def splitting(d):
    x, dim = d.lanes()
    return x, d.grown(d.integer(1, 4)), dim


def chunking(d):
    x, dim = d.lanes()
    return x, d.integer(1, 4), dim


def unbinding(d):
    """Each position is a tensor of its own, so the benchmarks may not have millions."""
    x = d.tensor(1)
    dim = d.dim(x)
    return d.sized(*resized(x.shape, dim, min(x.shape[dim], 2000))), dim


def splitting_by_sizes(d):
    x, dim, start, length = narrowing(d)
    return x, [start, length, x.shape[dim] - start - length], dim


SAMPLES = [
    view("split", splitting, split),
    view("split", splitting_by_sizes, split),
    view("split_with_sizes", splitting_by_sizes, split),
    view("chunk", chunking, chunk),
    view("unbind", unbinding, lambda x, dim: [np.asarray(part) for part in np.unstack(x, axis=dim)]),
    Sample("unsafe_split", splitting, split),
    Sample("unsafe_split_with_sizes", splitting_by_sizes, split),
    Sample("unsafe_chunk", chunking, chunk),
]
