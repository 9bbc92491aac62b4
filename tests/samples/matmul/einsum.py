"""Einstein summation."""

import numpy as np

from arrays import NUMERIC

from .._products import SLACK, factors
from .._sample import Sample


def contraction(*equations):
    def strategy(d):
        equation = d.choice(*equations)
        return equation, factors(equation.split("->")[0].replace("...", "b"))(d)[:-1]

    return Sample("einsum", strategy, lambda equation, operands: np.einsum(equation, *operands), NUMERIC, slack=SLACK)


SAMPLES = [
    contraction("mk,kn->nm", "bmk,bkn->bmn", "...mk,k", "m,n"),
    contraction("mm->m", "bk,kk,km->b", "mk,mk->", "mk"),
]
