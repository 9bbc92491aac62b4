"""Averaging, resizing and sampling images. Most references are a matrix for each spatial dimension."""

from functools import partial

import numpy as np
from scipy import ndimage

from arrays import FLOAT, INEXACT

from ._draw import ANY, POSITIVE, Domain
from ._sample import Sample
from .window import RANKS, padded, taps

PADDINGS = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect"}


def images(d, rank, domain=ANY):
    return d.sized(0 if d.empty else d.choice(2, 1), 2, *(d.choice(5, 4, 7) for _ in range(rank)), domain=domain)


def separably(x, matrices):
    for matrix in matrices:
        x = np.tensordot(x, matrix, (2, 1))
    return x


def averaging(rank):
    return lambda d: (images(d, rank), d.choice(3, 2), d.choice(2, 1), d.choice(1, 0), d.flag(), d.flag())


def window_means(size, kernel, stride, padding, ceil_mode, count_padding):
    count = min(size + 2 * padding - kernel + ceil_mode * (stride - 1), size + padding - 1) // stride + 1
    offsets = np.arange(size + 2 * padding) - stride * np.arange(count)[:, None]
    covered = (offsets >= 0) & (offsets < kernel)
    inside = covered[:, padding : padding + size]
    return inside / (covered if count_padding else inside).sum(1, keepdims=True)


def avg_pool(x, *window):
    return separably(x, [window_means(size, *window) for size in x.shape[2:]])


def lp_pool(x, p, kernel, stride):
    return (avg_pool(x**p, kernel, stride, 0, False, True) * kernel ** (x.ndim - 2)) ** (1 / p)


def resizing(rank, *rest):
    return lambda d: (images(d, rank), [d.choice(3, 1, 8) for _ in range(rank)], *rest)


def adaptive(merge):
    def reference(x, sizes):
        for dim, count in enumerate(sizes, 2):
            size = x.shape[dim]
            windows = [range(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
            x = np.stack([merge(x.take(window, dim), dim) for window in windows], dim)
        return x

    return reference


def unpooling(rank):
    def strategy(d):
        x = d.sized(0 if d.empty else 2, 2, *[2] * rank)
        return x, np.broadcast_to(d.rng.permutation(4**rank)[: 2**rank].reshape(x.shape[2:]), x.shape).copy(), 2

    return strategy


def max_unpool(x, indices, kernel):
    planes, count = x.shape[:2], np.prod(x.shape[2:])
    y = np.zeros((*planes, count * kernel ** (x.ndim - 2)))
    np.put_along_axis(y, indices.reshape(*planes, count), x.reshape(*planes, count), 2)
    return y.reshape(*planes, *np.multiply(x.shape[2:], kernel))


def interpolating(d):
    rank = d.choice(2, 1, 3)
    blending = {"mode": ["linear", "bilinear", "trilinear"][rank - 1], "align_corners": d.flag()}
    return *resizing(rank)(d), d.choice(blending, {"mode": "nearest"})


def interpolate(x, sizes, mode, align_corners=False):
    def matrix(old, new):
        if mode == "nearest":
            return np.eye(old)[np.arange(new) * old // new]
        places = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        return np.maximum(1 - abs(places.clip(0, old - 1)[:, None] - np.arange(old)), 0)

    return separably(x, map(matrix, x.shape[2:], sizes))


def sampling(d):
    x = images(d, rank := d.choice(2, 3))
    return x, d.sized(x.shape[0], *[2] * rank, rank, domain=Domain(-1.5, 1.5)), "bilinear", d.choice(*PADDINGS), False


def grid_sample(x, grid, mode, padding, align_corners):
    places = ((grid[..., ::-1] + 1) * x.shape[2:] - 1) / 2
    y = np.empty((*x.shape[:2], *grid.shape[1:-1]))
    for n, c in np.ndindex(x.shape[:2]):
        y[n, c] = ndimage.map_coordinates(x[n, c], np.moveaxis(places[n], -1, 0), order=1, mode=PADDINGS[padding])
    return y


def affine_grid(theta, sizes, align_corners):
    axes = [np.linspace(-1, 1, size) * (1 if align_corners else 1 - 1 / size) for size in sizes[2:]]
    return np.einsum("nij,j...->n...i", theta, [*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes[2:])])


def patching(d):
    return [d.choice(2, 1), 2], d.choice(1, 2), d.choice(1, 0), d.choice(2, 1)


def patches(sizes, kernel, dilation, padding, stride):
    counts = (np.add(sizes, 2 * padding) - np.subtract(kernel, 1) * dilation - 1) // stride + 1
    return counts, [read for _, read in taps(kernel, counts, stride, dilation)]


def unfold(x, *window):
    counts, reads = patches(x.shape[2:], *window)
    x = padded(x, *[[window[2]] * 2] * 2)
    return np.stack([x[read] for read in reads], 2).reshape(len(x), 2 * len(reads), counts.prod())


def folding(d):
    counts, reads = patches([4, 5], *(window := patching(d)))
    return d.sized(d.size(), 2 * len(reads), int(counts.prod())), [4, 5], *window


def fold(columns, sizes, *window):
    (counts, reads), margin = patches(sizes, *window), window[2]
    y = np.zeros((len(columns), 2, *np.add(sizes, 2 * margin)), columns.dtype)
    for tap, read in enumerate(reads):
        y[read] += columns.reshape(len(y), 2, len(reads), *counts)[:, :, tap]
    return y[..., margin : margin + sizes[0], margin : margin + sizes[1]]


def pools(rank):
    pool = partial(Sample, dtypes=FLOAT, slack=2)
    return [
        pool(f"avg_pool{rank}d", averaging(rank), avg_pool),
        pool(f"lp_pool{rank}d", lambda d: (images(d, rank, POSITIVE), d.choice(2, 1.5), 2, d.choice(2, 1)), lp_pool),
        pool(f"adaptive_avg_pool{rank}d", resizing(rank), adaptive(np.mean)),
        pool(f"adaptive_max_pool{rank}d", resizing(rank), adaptive(np.max)),
        pool(f"max_unpool{rank}d", unpooling(rank), max_unpool),
    ]


SAMPLES = [
    *(sample for rank in RANKS for sample in pools(rank)),
    Sample("interpolate", interpolating, interpolate, FLOAT, slack=2),
    Sample("grid_sample", sampling, grid_sample, FLOAT, slack=16),
    Sample(
        "affine_grid",
        lambda d: (d.sized(2, rank := d.choice(2, 3), rank + 1), [2, 1, *[4, 3, 2][:rank]], d.flag()),
        affine_grid,
        FLOAT,
        slack=2,
    ),
    Sample("im2col", lambda d: (images(d, 2), *patching(d)), unfold, INEXACT),
    Sample("fold", folding, fold, INEXACT, slack=2),
]
