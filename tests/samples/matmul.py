"""Products of vectors and matrices."""

import numpy as np

from arrays import NUMERIC

from ._draw import Domain
from ._sample import Sample

# Sizes on both sides of the kernels' tiles.
SIZES = (3, 1, 2, 7, 19, 37)
SMALL = Domain(-1, 1)
# Each term of an inner sum adds a rounding.
SLACK = 8


def factors(*patterns, **choices):
    """A strategy for tensors with a size for each letter of their patterns."""

    def strategy(d):
        sizes = {letter: d.size() if d.empty or letter == "b" else d.choice(*SIZES) for letter in "bmnk"} | {"1": 1}
        operands = [d.sized(*map(sizes.get, pattern), domain=SMALL) for pattern in d.choice(*patterns).split(",")]
        return *operands, d.options(**choices)

    return strategy


def contraction(*equations):
    def strategy(d):
        equation = d.choice(*equations)
        return equation, factors(equation.split("->")[0].replace("...", "b"))(d)[:-1]

    return Sample("einsum", strategy, lambda equation, operands: np.einsum(equation, *operands), NUMERIC, slack=SLACK)


def product(name, patterns, reference, **choices):
    return Sample(name, factors(*patterns.split(), **choices), reference, NUMERIC, slack=SLACK)


def added(name, patterns, multiply=np.matmul):
    def reference(x, a, b, beta=1, alpha=1):
        return beta * x + alpha * multiply(a, b)

    return product(name, patterns, reference, beta=[0, 2], alpha=[3])


SAMPLES = [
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
    contraction("mk,kn->nm", "bmk,bkn->bmn", "...mk,k", "m,n"),
    contraction("mm->m", "bk,kk,km->b", "mk,mk->", "mk"),
]
