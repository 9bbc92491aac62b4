"""Copies whose elements are repeated, reordered or masked by position."""

import numpy as np

from .._draw import tensors, with_dims
from .._sample import Sample
from ._common import narrow, narrowing, selecting, sliced

MATRICES = tensors(least=2, most=4, diagonal=[1, -1, 3])


def repeating(d):
    return (x := d.tensor()), [d.integer(0, 3) for _ in range(x.ndim + d.integer(x.ndim == 0, 1))]


def rolling(d):
    dims = d.dims(x := d.tensor(1))
    return x, [d.integer(-6, 6) for _ in dims], dims


def diag_embed(x, offset=0):
    side = x.shape[-1] + abs(offset)
    result = np.zeros((*x.shape[:-1], side, side), x.dtype)
    result[..., np.eye(side, k=offset, dtype=bool)] = x
    return result


def replacing_one(d):
    x, dim, index = selecting(d)
    return x, d.sized(*np.delete(x.shape, dim).tolist()), dim, index


def slice_scatter(x, source, dim, *bounds):
    sliced(x, dim, *bounds)[...] = source
    return x


def select_scatter(x, source, dim, index):
    np.moveaxis(x, dim, 0)[index] = source
    return x


def diagonal_scatter(x, source, offset):
    np.fill_diagonal(x[:, offset:], source)
    return x


def pixel_shuffle(x, r):
    n, c, h, w = x.shape
    return x.reshape(n, c // r**2, r, r, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // r**2, h * r, w * r)


def pixel_unshuffle(x, r):
    n, c, h, w = x.shape
    return x.reshape(n, c, h // r, r, w // r, r).transpose(0, 1, 3, 5, 2, 4).reshape(n, c * r**2, h // r, w // r)


def channel_shuffle(x, groups):
    return x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()]


def as_strided_scatter(x, source, sizes, strides, offset):
    x.flat[offset + np.tensordot(strides, np.indices(sizes), 1)] = source
    return x


SAMPLES = [
    Sample("diagflat", lambda d: (d.tensor(most=1), d.integer(-2, 2)), np.diagflat),
    Sample("repeat", repeating, np.tile),
    Sample("tile", lambda d: (d.tensor(), [d.integer(1, 3), d.integer(0, 2)]), np.tile),
    Sample("flip", with_dims(), np.flip),
    Sample("fliplr", tensors(least=2), np.fliplr),
    Sample("flipud", tensors(least=1), np.flipud),
    Sample("roll", rolling, np.roll),
    Sample("roll", lambda d: (d.tensor(1), d.integer(-6, 6)), np.roll),
    Sample("rot90", lambda d: (x := d.tensor(2), d.integer(-2, 5), d.dims(x, 2)), np.rot90),
    Sample("tril", MATRICES, lambda x, diagonal=0: np.tril(x, diagonal)),
    Sample("triu", MATRICES, lambda x, diagonal=0: np.triu(x, diagonal)),
    Sample("diag", lambda d: (d.tensor(1, 2), d.integer(-2, 2)), np.diag),
    Sample("diag_embed", tensors(least=1, offset=[1, -2]), diag_embed),
    Sample("narrow_copy", narrowing, narrow),
    Sample("slice_scatter", lambda d: (x := d.sized(d.size(), 6), d.sized(x.shape[0], 2), 1, 1, 5, 2), slice_scatter),
    Sample("select_scatter", replacing_one, select_scatter),
    Sample(
        "diagonal_scatter", lambda d: (d.sized(n := d.grown(3), n + 2), d.sized(n), d.integer(0, 2)), diagonal_scatter
    ),
    Sample("pixel_shuffle", lambda d: (d.sized(d.size(), 8, d.grown(3), d.grown(d.integer(1, 3))), 2), pixel_shuffle),
    Sample(
        "pixel_unshuffle",
        lambda d: (d.sized(d.size(), 2, 2 * d.grown(3), 2 * d.grown(d.choice(1, 2))), 2),
        pixel_unshuffle,
    ),
    Sample(
        "channel_shuffle", lambda d: (d.sized(d.size(), 6 * d.grown(1), d.grown(2)), d.choice(2, 3)), channel_shuffle
    ),
    Sample(
        "as_strided_scatter",
        lambda d: (d.sized(n := d.grown(3), 4), d.sized(2, n - 1), (2, n - 1), (1, 4), d.integer(0, 5)),
        as_strided_scatter,
        strided=False,
    ),
]
