"""Distances and similarities."""

import math

import numpy as np

from arrays import FLOAT, INEXACT

from .._draw import ANY, tensors
from .._sample import Sample

ORDERS = [0.0, 1.0, 1.5, 2.0, 3.0, math.inf]
MODES = ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"]
# The matrix product may cancel a few digits.
SLACK = 8


def norm(x, p, dim=-1, keepdim=False):
    return np.linalg.norm(x, p, dim, keepdim) if x.size else abs(x).sum(dim, keepdims=keepdim)


def cdist(x, y, p=2.0, compute_mode=None):
    return norm(x[..., :, None, :] - y[..., None, :, :], p)


def cosine_similarity(x, y, dim, eps=1e-8):
    x, y = (v / np.maximum(norm(v, 2, dim, True), eps) for v in np.broadcast_arrays(x, y))
    return (x * y).sum(dim)


def points(d, batch, features):
    return d.sized(*batch, d.choice(d.size(), d.grown(30)), features)


def two_sets(**choices):
    def strategy(d):
        batch, features = d.choice((), (2,), (2, 3)), d.size()
        return points(d, batch, features), points(d, d.narrower(batch), features), d.options(**choices)

    return strategy


SAMPLES = [
    Sample(
        "pairwise_distance",
        tensors(ANY, ANY, least=1, p=[1.0, 3.0], eps=[0.25], keepdim=[True]),
        lambda x, y, p=2, eps=1e-6, keepdim=False: norm(x - y + eps, p, -1, keepdim),
        INEXACT,
    ),
    Sample(
        "cosine_similarity",
        lambda d: (x := d.tensor(1), d.under(x), d.dim(x), d.options(eps=[2.0])),
        cosine_similarity,
        FLOAT,
    ),
    Sample("cdist", two_sets(p=ORDERS, compute_mode=MODES), cdist, FLOAT, slack=SLACK),
    Sample("_euclidean_dist", two_sets(), cdist, FLOAT, slack=SLACK),
    Sample(
        "pdist",
        lambda d: (points(d, (), d.size()), d.options(p=ORDERS)),
        lambda x, p=2.0: cdist(x, x, p)[np.triu_indices(len(x), 1)],
        FLOAT,
        slack=SLACK,
    ),
]
