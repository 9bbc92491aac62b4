"""Matrix products."""

import numpy as np

from arrays import INEXACT

from .._common import INDICES
from .._draw import Domain
from .._products import product
from .._sample import Sample


def updating(*factors):
    def strategy(d):
        sizes = {letter: d.size() for letter in "bmkn"}
        shapes = [[sizes[letter] for letter in letters] for letters in ("mn", *factors)]
        return *(d.sized(*shape, domain=Domain(-2, 2)) for shape in shapes), d.options(beta=[2], alpha=[3])

    return strategy


def updated(formula):
    return lambda x, a, b, beta=1, alpha=1: beta * x + alpha * np.einsum(formula, a, b)


def added(name, patterns, multiply=np.matmul):
    def reference(x, a, b, beta=1, alpha=1):
        return beta * x + alpha * multiply(a, b)

    return product(name, patterns, reference, beta=[0, 2], alpha=[3])


SAMPLES = [
    Sample("addr", updating("m", "n"), updated("m,n->mn"), INEXACT + INDICES, slack=2),
    Sample("addbmm", updating("bmk", "bkn"), updated("bmk,bkn->mn"), INEXACT + INDICES, slack=8),
    product("linalg_matmul", "mk,kn k,k bmk,k", np.matmul),
    product("matmul", "mk,kn k,k mk,k k,kn", np.matmul),
    product("matmul", "bmk,kn mk,bkn b1mk,bkn k,bkn bmk,k", np.matmul),
    product("mm", "mk,kn", np.matmul),
    product("bmm", "bmk,bkn", np.matmul),
    product("mv", "mk,k", np.matmul),
    product("dot", "k,k", np.dot),
    product("vdot", "k,k", np.vdot),
    product("outer", "m,n", np.outer),
    added("addmm", "mn,mk,kn n,mk,kn ,mk,kn"),
    added("addmv", "m,mk,k 1,mk,k"),
    added("baddbmm", "bmn,bmk,bkn n,bmk,bkn"),
    product("linear", "mk,nk,n bmk,nk,n k,nk", lambda x, weight, bias=0: x @ weight.T + bias),
]
