"""Products and arrangements that need no factorisation."""

import numpy as np
from scipy import linalg

from arrays import ALL, INEXACT, NUMERIC

from .._draw import resized
from .._products import SLACK, SMALL, factors, product
from .._sample import Sample


def cross_arguments(d):
    x = d.tensor(1)
    dim = d.dim(x)
    other = tuple(d.choice(size, 1) for size in x.shape)
    return *(d.sized(*resized(shape, dim, 3), domain=SMALL) for shape in (x.shape, other)), {"dim": dim}


def block_diag(*blocks):
    return linalg.block_diag(*blocks).astype(blocks[0].dtype)


def chain(d):
    return (factors("mk,kn", "mk,kb,bn", "k,kb,bm,mn", "mk,kb,b", "k,kn,n")(d)[:-1],)


SAMPLES = [
    Sample("linalg_multi_dot", chain, np.linalg.multi_dot, NUMERIC, slack=4 * SLACK),
    product("inner", "k,k mk,nk bmk,k k,bnk ,mk", np.inner),
    Sample(
        "linalg_vecdot",
        factors("k,k", "mk,k", "bmk,mk", dim=[-1]),
        lambda x, y, dim=-1: np.vecdot(x, y, axis=dim),
        INEXACT,
        slack=SLACK,
    ),
    *[
        Sample(name, cross_arguments, lambda x, y, dim: np.cross(x, y, axis=dim), NUMERIC)
        for name in ("linalg_cross", "cross")
    ],
    Sample(
        "cross",
        lambda d: [d.sized(d.grown(2), 3, d.grown(3), domain=SMALL)] * 2,
        lambda x, y: np.cross(x, y, axis=1),
        NUMERIC,
    ),
    Sample("block_diag", lambda d: ([d.tensor(0, 2) for _ in range(d.integer(1, 3))],), lambda x: block_diag(*x), ALL),
    Sample(
        "chain_matmul", lambda d: (factors("mk,kn", "mk,kb,bn")(d)[:-1],), np.linalg.multi_dot, NUMERIC, slack=4 * SLACK
    ),
]
