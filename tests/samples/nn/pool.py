"""Max pooling."""

import numpy as np

from arrays import FLOAT, REAL

from .._sample import Sample
from ._common import RANKS, padded, taps


def max_pool(rank, x, kernel, stride, padding, dilation, ceil_mode):
    sizes, stride = np.array(x.shape[-rank:]), np.array(stride or kernel)
    slack = sizes + 2 * np.array(padding) - (np.array(kernel) - 1) * dilation - 1
    counts = np.minimum(slack + ceil_mode * (stride - 1), sizes + padding - 1) // stride + 1
    places = padded(np.arange(sizes.prod()).reshape(sizes), padding, padding + stride, -1)
    flat, best = x.reshape(*x.shape[:-rank], sizes.prod()), np.full((*x.shape[:-rank], *counts), -1)

    def at(indices):
        return np.take_along_axis(flat, indices.reshape(*flat.shape[:-1], counts.prod()), -1).reshape(best.shape)

    for _, read in taps(kernel, counts, stride, dilation):
        rivals = np.broadcast_to(places[read], best.shape)
        best = np.where((rivals >= 0) & ((best < 0) | (at(rivals) > at(best)) | np.isnan(at(rivals))), rivals, best)
    return at(best), best


def max_pool_backward(grad, x, *window):
    indices, result = max_pool(2, x, *window)[1], np.zeros_like(x)
    np.add.at(result, (*np.indices(indices.shape)[:-2], *np.divmod(indices, x.shape[-1])), grad)
    return result


def pooling(d, rank):
    kernel = [d.choice(2, 3, 1) for _ in range(rank)]
    stride = d.choice([d.choice(2, 1, 3) for _ in kernel], [], None)
    sizes = [d.grown(d.choice(5, 6)) for _ in kernel[1:]] + [d.grown(d.choice(5, 8, 41))]
    batch = [0] if d.empty else d.choice([2], [])
    padding, dilation = [d.integer(0, size // 2) for size in kernel], [d.choice(1, 2) for _ in kernel]
    return d.sized(*batch, d.grown(d.choice(2, 1)), *sizes), kernel, stride, padding, dilation, d.flag()


def pooling_backward(d):
    x, *window = pooling(d, 2)
    return d.sized(*max_pool(2, np.zeros(x.shape), *window)[1].shape), x, *window


def max_pools(rank):
    def both(*args):
        return max_pool(rank, *args[:6])

    return [
        Sample(f"max_pool{rank}d", lambda d: pooling(d, rank), lambda *args: both(*args)[0], REAL, special=True),
        Sample(f"max_pool{rank}d", lambda d: (*pooling(d, rank), True), both, REAL, order=0),
        Sample(f"max_pool{rank}d_with_indices", lambda d: pooling(d, rank), both, REAL, special=True),
    ]


SAMPLES = [
    *(sample for rank in RANKS for sample in max_pools(rank)),
    Sample("max_pool2d_backward", pooling_backward, max_pool_backward, FLOAT),
]
