"""Average and adaptive pooling, and what is built on them."""

from functools import partial

import numpy as np

from arrays import FLOAT

from .._draw import POSITIVE
from .._sample import Sample
from ._common import RANKS, feature_maps, images, resizing, separably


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


def adaptive(merge):
    def reference(x, sizes):
        for dim, count in enumerate(sizes, 2):
            size = x.shape[dim]
            windows = [range(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
            x = np.stack([merge(x.take(window, dim), dim) for window in windows], dim)
        return x

    return reference


def adaptive_max_with_indices(x, sizes):
    maxima, spatial = adaptive(np.max)(x, sizes), x.shape[2:]
    places, indices = np.arange(np.prod(spatial)).reshape(spatial), np.empty(maxima.shape, np.int64)
    for at in np.ndindex(maxima.shape):
        bounds = zip(at[2:], spatial, sizes, strict=True)
        window = tuple(slice(i * size // count, -(-(i + 1) * size // count)) for i, size, count in bounds)
        indices[at] = places[window].flat[x[at[:2]][window].argmax()]
    return maxima, indices


def unpooling(rank):
    def strategy(d):
        x = d.sized(0 if d.empty else 2, d.grown(2), *[side := d.grown(2)] * rank)
        places = d.rng.permutation((2 * side) ** rank)[: side**rank]
        return x, np.broadcast_to(places.reshape(x.shape[2:]), x.shape).copy(), 2

    return strategy


def max_unpool(x, indices, kernel):
    planes, count = x.shape[:2], np.prod(x.shape[2:])
    y = np.zeros((*planes, count * kernel ** (x.ndim - 2)))
    np.put_along_axis(y, indices.reshape(*planes, count), x.reshape(*planes, count), 2)
    return y.reshape(*planes, *np.multiply(x.shape[2:], kernel))


def pools(rank):
    pool = partial(Sample, dtypes=FLOAT, slack=2)
    return [
        pool(f"avg_pool{rank}d", averaging(rank), avg_pool),
        pool(f"lp_pool{rank}d", lambda d: (images(d, rank, POSITIVE), d.choice(2, 1.5), 2, d.choice(2, 1)), lp_pool),
        pool(f"adaptive_avg_pool{rank}d", resizing(rank), adaptive(np.mean)),
        pool(f"adaptive_max_pool{rank}d", resizing(rank), adaptive(np.max)),
        pool(f"adaptive_max_pool{rank}d_with_indices", resizing(rank), adaptive_max_with_indices),
        pool(f"max_unpool{rank}d", unpooling(rank), max_unpool),
    ]


def local_response_norm(x, size, alpha):
    sums = [(x[:, max(c - size // 2, 0) : c + (size + 1) // 2] ** 2).sum(1) for c in range(x.shape[1])]
    return x / (1 + alpha * np.stack(sums, 1) / size) ** 0.75


SAMPLES = [
    *(sample for rank in RANKS for sample in pools(rank)),
    Sample("local_response_norm", lambda d: (feature_maps(d), d.choice(3, 2, 5), 0.5), local_response_norm, FLOAT),
]
