"""What this family's samples share."""

import numpy as np

from .._draw import ANY


def images(d, rank, domain=ANY):
    batch = 0 if d.empty else d.choice(2, 1)
    return d.sized(batch, d.grown(2), *(d.grown(d.choice(5, 4, 7)) for _ in range(rank)), domain=domain)


def separably(x, matrices):
    for matrix in matrices:
        x = np.tensordot(x, matrix, (2, 1))
    return x


def resizing(rank, *rest):
    return lambda d: (images(d, rank), [d.grown(d.choice(3, 1, 8)) for _ in range(rank)], *rest)


def feature_maps(d):
    return d.sized(d.size(), 4, d.grown(d.choice(5, 19)))


CLASSES = 4
REDUCTIONS = ["none", "sum", "mean"]


def reduced(losses, reduction, count):
    return losses if reduction == "none" else losses.sum() / (count if reduction == "mean" else np.float64(1))


RANKS = (1, 2, 3)


def per_dim(value, rank):
    return np.broadcast_to(value, rank)


def taps(kernel, counts, stride, dilation):
    """Each tap, and the slices of a padded batch that it reads for `counts` outputs."""
    stride, dilation = per_dim(stride, len(kernel)), per_dim(dilation, len(kernel))
    for tap in np.ndindex(*kernel):
        starts = np.array(tap) * dilation
        yield (..., *tap), (..., *map(slice, starts, starts + (np.array(counts) - 1) * stride + 1, stride))


def padded(x, before, after, value=0):
    return np.pad(x, [(0, 0)] * (x.ndim - len(before)) + list(zip(before, after, strict=True)), constant_values=value)
