"""Losses over classes."""

import numpy as np

import rtensor as torch
from arrays import FLOAT

from .._common import log_softmax
from .._draw import PROBABILITY
from .._sample import Sample
from ._common import CLASSES, REDUCTIONS, reduced


def nll_loss(log_p, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    """`target` holds class indices, or probabilities of the shape of `log_p`."""
    log_p = np.moveaxis(log_p, 1, -1)
    weight = np.ones(CLASSES) if weight is None else weight
    if target.dtype.kind == "f":
        p, kept, count = np.moveaxis(target, 1, -1), 1, target.size / CLASSES
    else:
        p, kept = np.eye(CLASSES)[target], target != ignore_index
        count = (weight[target] * kept).sum()
    p = (1 - label_smoothing) * p + label_smoothing / CLASSES
    return reduced(-(weight * p * log_p).sum(-1) * kept, reduction, count)


def cross_entropy(scores, *args, **options):
    return nll_loss(log_softmax(scores, 1), *args, **options)


def classifying(soft=False, weighted=False, **choices):
    def strategy(d):
        batch, classes, rest = d.size(), d.grown(CLASSES), d.choice((), (d.grown(3),))
        target = d.sized(batch, classes, *rest, domain=PROBABILITY) if soft else d.indices(classes, batch, *rest)
        weight = [d.sized(classes, domain=PROBABILITY)] * weighted
        if not soft:
            target.flat[:1] = 0  # a mean needs a target that is not ignored
        return d.sized(batch, classes, *rest), target, *weight, d.options(reduction=REDUCTIONS, **choices)

    return strategy


SAMPLES = [
    Sample(
        "one_hot", lambda d: (d.indices(3, *d.shape(1)), 5), lambda x, n: np.eye(n, dtype=np.int64)[x], (torch.int64,)
    ),
    Sample("nll_loss", classifying(ignore_index=[1]), nll_loss, FLOAT),
    Sample("nll_loss", classifying(weighted=True, ignore_index=[1]), nll_loss, FLOAT, order=0),
    Sample("cross_entropy", classifying(ignore_index=[1], label_smoothing=[0.2]), cross_entropy, FLOAT),
    Sample(
        "cross_entropy",
        classifying(weighted=True, ignore_index=[1], label_smoothing=[0.2]),
        cross_entropy,
        FLOAT,
        order=0,
    ),
    Sample("cross_entropy", classifying(soft=True, weighted=True, label_smoothing=[0.2]), cross_entropy, FLOAT),
]
