"""Looking up rows of a table."""

import numpy as np

from arrays import FLOAT, INEXACT

from .._sample import Sample

ROWS = 5


def bagging(d):
    rows, bags = d.grown(ROWS), d.grown(1)
    offsets = np.array([0]) if d.empty else (np.arange(bags)[:, None] * (rows // bags) + [0, 2, 2, 3]).ravel()
    table = d.sized(rows, d.grown(3))
    return d.rng.permutation(rows)[: 0 if d.empty else rows], table, offsets, d.options(mode=["sum", "max"])


def embedding_bag(indices, table, offsets, mode="mean"):
    return np.array(
        [getattr(bag, mode)(0) if len(bag) else np.zeros(3) for bag in np.split(table[indices], offsets[1:])]
    )


SAMPLES = [
    Sample(
        "embedding",
        lambda d: (d.indices(n := d.grown(ROWS), *d.shape(1)), d.sized(n, d.grown(3))),
        lambda at, x: x[at],
        INEXACT,
    ),
    Sample("embedding_bag", bagging, embedding_bag, FLOAT),
]
