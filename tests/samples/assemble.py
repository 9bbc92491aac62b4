"""Stacking, splitting, grids, repeats and products under NumPy's names."""

import itertools

import numpy as np

from arrays import FLOAT, INEXACT, NUMERIC, SIGNED

from ._draw import NEAR_ONE, UNIT, Domain, resized, tensors
from ._sample import Sample

INDICES = SIGNED[-1:]


def alike(d):
    return [[d.tensor(most=2)] * d.integer(1, 3)]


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


def contracting(d):
    a, b, k = d.size(), d.size(), d.size()
    left, right, dims = d.choice(((a, 2, k), (2, k, b), 2), ((k, a, 2), (2, b, k), [[0, -1], [2, 0]]), ((a,), (b,), 0))
    return d.sized(*left, domain=UNIT), d.sized(*right, domain=UNIT), dims


def updating(*factors):
    def strategy(d):
        sizes = {letter: d.size() for letter in "bmkn"}
        shapes = [[sizes[letter] for letter in letters] for letters in ("mn", *factors)]
        return *(d.sized(*shape, domain=Domain(-2, 2)) for shape in shapes), d.options(beta=[2], alpha=[3])

    return strategy


def updated(formula):
    return lambda x, a, b, beta=1, alpha=1: beta * x + alpha * np.einsum(formula, a, b)


def padding(d):
    x = d.sized(0 if d.empty else 2, 2, 3, 4)
    return x, [d.integer(0, 2) for _ in range(d.choice(4, 6) - 2)] + [1, 0], d.choice(*PAD_MODES)


PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(x, amounts, mode):
    return np.pad(x, np.reshape(amounts + [0] * (2 * x.ndim - len(amounts)), (-1, 2))[::-1], PAD_MODES[mode])


SAMPLES = [
    Sample("atleast_1d", tensors(), np.atleast_1d, view=True),
    Sample("atleast_2d", tensors(), np.atleast_2d, view=True),
    Sample("atleast_3d", tensors(), np.atleast_3d, view=True),
    Sample("hstack", alike, np.hstack),
    Sample("vstack", alike, np.vstack),
    Sample("dstack", alike, np.dstack),
    Sample("column_stack", alike, np.column_stack),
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
    Sample("diagflat", lambda d: (d.tensor(most=1), d.integer(-2, 2)), np.diagflat),
    Sample("vander", lambda d: (d.sized(d.size(), domain=NEAR_ONE), 4, d.flag()), powers, INEXACT + INDICES),
    Sample("linalg_vander", lambda d: (d.tensor(1, 2, NEAR_ONE), {"N": 3}), powers, INEXACT + INDICES),
    Sample("linalg_diagonal", tensors(least=2, offset=[1, -1]), np.linalg.diagonal, view=True),
    Sample("pad", padding, pad),
    Sample("tensordot", contracting, np.tensordot, NUMERIC, slack=2),
    Sample("kron", lambda d: (d.tensor(most=2), d.sized(*d.choice((2, 3), (2,), ()))), np.kron, NUMERIC),
    Sample("addr", updating("m", "n"), updated("m,n->mn"), INEXACT + INDICES, slack=2),
    Sample("addbmm", updating("bmk", "bkn"), updated("bmk,bkn->mn"), INEXACT + INDICES, slack=8),
    Sample(
        "bilinear",
        lambda d: (d.sized(n := d.size(), 2), d.sized(n, 3, domain=UNIT), d.sized(4, 2, 3, domain=UNIT), d.sized(4)),
        lambda x, y, weight, bias: np.einsum("ni,oij,nj->no", x, weight, y) + bias,
        FLOAT,
    ),
]
