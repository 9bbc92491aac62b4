"""Order statistics. Of equal elements the first wins, and NaN is the greatest."""

import numpy as np

from arrays import ORDERED, REAL

from .._draw import ANY, tensors, with_dim
from .._sample import Sample


def argsort(x, dim=-1, descending=False, stable=True):
    if not descending:
        return x.argsort(dim, stable=True)
    return x.shape[dim] - 1 - np.flip(np.flip(x, dim).argsort(dim, stable=True), dim)


def picked(x, indices, dim, keepdim=True):
    found = np.take_along_axis(x, indices, dim), indices
    return found if keepdim else tuple(part.squeeze(dim) for part in found)


def sort(x, dim=-1, **options):
    return picked(x, argsort(x, dim, **options), dim)


def topk(x, k, dim, largest=True):
    return picked(x, argsort(x, dim, largest).take(np.arange(k), dim), dim)


def kthvalue(x, k, dim, keepdim=False):
    return picked(x, argsort(x, dim).take([k - 1], dim), dim, keepdim)


def median(x, dim, keepdim=False):
    return kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)


def position(find):
    return lambda x, dim=None, keepdim=False: np.asarray(find(x, dim, keepdims=keepdim))


def extreme(find):
    return lambda x, dim, keepdim=False: picked(x, find(x, dim, keepdims=True), dim, keepdim)


def with_rank(**choices):
    def strategy(d):
        x, dim = d.lanes()
        return x, d.integer(1, x.shape[dim]), dim, d.options(**choices)

    return strategy


def extremes(name, pairwise, find):
    def whole(x):
        return np.asarray(pairwise.reduce(x, None))

    return [
        Sample(name, tensors(), whole, ORDERED, special=True),
        Sample(name, with_dim(keepdim=[True]), extreme(find), ORDERED, special=True),
        Sample(name, tensors(ANY, ANY), pairwise, ORDERED, special=True),
        Sample(f"arg{name}", tensors(), position(find), REAL, special=True),
        Sample(f"arg{name}", with_dim(keepdim=[True]), position(find), REAL, special=True),
    ]


def sort_arguments(d):
    return (x := d.tensor(1)), {"dim": d.dim(x), "descending": d.flag(), "stable": True}


def nanmedian(x, dim, keepdim=False):
    middle = np.maximum((x == x).sum(dim, keepdims=True) - 1, 0) // 2
    return picked(x, np.take_along_axis(argsort(x, dim), middle, dim), dim, keepdim)


def mode(x, dim, keepdim):
    """The last position of the least of the most frequent values."""

    def find(lane):
        values, counts = np.unique_counts(lane)
        return np.flatnonzero(lane == values[counts == counts.max()].min())[-1:]

    found = np.apply_along_axis(find, dim, x) if x.size else x.argmax(dim, keepdims=True)
    return picked(x, found, dim, keepdim)


SAMPLES = [
    *extremes("max", np.maximum, np.argmax),
    *extremes("min", np.minimum, np.argmin),
    Sample("sort", sort_arguments, sort, ORDERED, special=True),
    Sample("argsort", sort_arguments, argsort, ORDERED, special=True),
    Sample("topk", with_rank(largest=[False]), topk, REAL, special=True),
    Sample("kthvalue", with_rank(keepdim=[True]), kthvalue, REAL, special=True),
    Sample(
        "median", lambda d: [d.sized(d.grown(3), d.grown(d.integer(1, 4)))], lambda x: median(x.ravel(), 0)[0], REAL
    ),
    Sample("median", lambda d: (*d.lanes(), d.flag()), median, REAL),
    Sample(
        "nanmedian",
        lambda d: [d.sized(d.grown(3), d.grown(d.integer(1, 4)))],
        lambda x: nanmedian(x.ravel(), 0)[0],
        REAL,
        special=True,
    ),
    Sample("nanmedian", lambda d: (*d.lanes(), d.flag()), nanmedian, REAL),
    Sample("mode", lambda d: (*d.lanes(), d.flag()), mode, ORDERED),
    Sample("msort", lambda d: [d.tensor(1)], lambda x: np.sort(x, 0), ORDERED, special=True),
]
