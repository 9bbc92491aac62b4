"""Grids, combinations, repeats and splits at given positions."""

import itertools

import numpy as np

from arrays import INEXACT

from .._common import INDICES
from .._draw import NEAR_ONE, resized
from .._sample import Sample


def splitting(least, dim):
    def strategy(d):
        x = d.tensor(least)
        axis = min(dim, x.ndim - 1)
        return d.sized(*resized(x.shape, axis, 2 * x.shape[axis])), d.choice(2, [1, 3], [-1])

    return strategy


def vectors(d):
    return [d.sized(d.size()) for _ in range(d.integer(2, 3))]


def cartesian_prod(factors):
    return np.stack(np.meshgrid(*factors, indexing="ij"), -1).reshape(-1, len(factors))


def combinations(x, r, with_replacement):
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.array(list(choose(x, r)), x.dtype).reshape(-1, r)


def repeating(d):
    x, dim = d.lanes()
    return x, d.choice(d.indices(3, x.shape[dim]), 2), dim


def taking(d):
    x, dim = d.lanes()
    return x, d.indices(x.shape[dim], *resized(x.shape, dim, 3)), dim


def triangle(d):
    return d.size(), d.size(), d.integer(-3, 3)


def fill_diagonal(x, value, wrap):
    np.fill_diagonal(x, value, wrap)
    return x


def powers(x, N, increasing=True):
    """Integers are widened, as in a product."""
    table = x.astype(np.int64 if x.dtype.kind in "iu" else x.dtype)[..., None] ** np.arange(N)
    return table if increasing else table[..., ::-1]


SAMPLES = [
    Sample("tensor_split", lambda d: (x := d.tensor(1), d.choice(3, [1, 4]), d.dim(x)), np.array_split, view=True),
    Sample("hsplit", splitting(1, 1), np.hsplit, view=True),
    Sample("vsplit", splitting(2, 0), np.vsplit, view=True),
    Sample("dsplit", splitting(3, 2), np.dsplit, view=True),
    Sample(
        "meshgrid",
        lambda d: (vectors(d), {"indexing": d.choice("ij", "xy")}),
        lambda axes, indexing: np.meshgrid(*axes, indexing=indexing),
    ),
    Sample("cartesian_prod", lambda d: [vectors(d)], cartesian_prod),
    Sample("combinations", lambda d: (d.sized(d.size()), d.choice(2, 1, 3), d.flag()), combinations),
    Sample("repeat_interleave", repeating, np.repeat),
    Sample("take_along_dim", taking, np.take_along_axis),
    Sample("unravel_index", lambda d: (d.indices(24, *d.shape(1)), (2, 3, 4)), np.unravel_index, INDICES),
    Sample("tril_indices", triangle, lambda rows, columns, k: np.array(np.tril_indices(rows, k, columns)), INDICES),
    Sample("triu_indices", triangle, lambda rows, columns, k: np.array(np.triu_indices(rows, k, columns)), INDICES),
    Sample("fill_diagonal_", lambda d: (d.tensor(2, 2), 1, d.flag()), fill_diagonal),
    Sample("vander", lambda d: (d.sized(d.size(), domain=NEAR_ONE), 4, d.flag()), powers, INEXACT + INDICES),
    Sample("linalg_vander", lambda d: (d.tensor(1, 2, NEAR_ONE), {"N": 3}), powers, INEXACT + INDICES),
]
