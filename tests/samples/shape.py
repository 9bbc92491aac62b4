"""Operators that copy elements into a new arrangement."""

import numpy as np

from ._draw import ANY, Input, resized, tensors, with_dims
from ._sample import Sample

MATRICES = tensors(least=2, most=4, diagonal=[1, -1, 3])


def joining(d):
    x = d.tensor(1)
    dim = d.dim(x)
    return [x, *(Input(resized(x.shape, dim, d.size()), ANY) for _ in range(d.integer(0, 2)))], dim


def alike(d):
    return [[d.tensor()] * d.integer(1, 3)]


def stacking(d):
    (parts,) = alike(d)
    return parts, d.dim(parts[0], extra=1)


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


SAMPLES = [
    Sample("clone", tensors(), np.copy, special=True),
    Sample("contiguous", tensors(), np.copy),
    Sample("cat", joining, np.concatenate),
    Sample("stack", stacking, np.stack),
    Sample("hstack", alike, np.hstack),
    Sample("vstack", alike, np.vstack),
    Sample("repeat", repeating, np.tile),
    Sample("tile", lambda d: (d.tensor(), [d.integer(1, 3), d.integer(0, 2)]), np.tile),
    Sample("repeat_interleave", lambda d: (x := d.tensor(1), d.integer(0, 3), d.dim(x)), np.repeat),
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
]
