"""Dropout."""

import numpy as np

from .._distributions import chance, random, same_distribution, tensor
from .._draw import POSITIVE
from .._sample import Sample


def dropout(x, p):
    return x * chance(x, 1 - p) / (1 - p)


def alpha_dropout(x, p, training):
    floor = -1.7580993408473766
    return (np.where(chance(x, 1 - p), x, floor) - p * floor) / np.sqrt((1 - p) * (1 + p * floor**2))


def channels(rank, *rest):
    """Each has one element, so that all draws are independent. Their values spread where the dropped ones tie."""
    return lambda d: (
        d.sized(0 if d.empty else d.grown(40), d.grown(50), *[1] * rank, domain=POSITIVE),
        d.choice(0.2, 0.75),
        *rest,
    )


def nearly_same_distribution(actual, expected, tolerance, scale):
    """Rounding must not part the values that many elements share."""
    same_distribution(np.round(actual.astype(float) * 2), np.round(expected * 2), tolerance, scale)


SAMPLES = [
    random("dropout", lambda d: (tensor(d), d.choice(0.2, 0.75)), dropout, order=2),
    *(random(f"dropout{rank}d", channels(rank), dropout, order=1) for rank in (1, 2, 3)),
    random("alpha_dropout", channels(1, True), alpha_dropout, order=1, compare=nearly_same_distribution),
    random("feature_alpha_dropout", channels(1, True), alpha_dropout, order=1, compare=nearly_same_distribution),
    random("feature_dropout", channels(2, True), lambda x, p, train: dropout(x, p), order=1),
    Sample("native_dropout", lambda d: (d.tensor(), 0.5, False), lambda x, p, train: (x, np.ones(x.shape, bool))),
]
