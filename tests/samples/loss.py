"""Losses other than those of classification."""

import itertools
from functools import partial

import numpy as np
from scipy import special

from arrays import FLOAT

from ._draw import ANY, POSITIVE, PROBABILITY
from ._sample import Sample
from .nn import CLASSES, REDUCTIONS, reduced


def loss(name, arguments, each, **traits):
    """`arguments` gives the tensors and a dict of options; `each` finds the losses before they are reduced."""

    def strategy(d):
        *tensors, options = arguments(d)
        return *tensors, options | d.options(reduction=REDUCTIONS)

    def reference(*tensors, reduction="mean", **options):
        losses = np.asarray(each(*tensors, **options))
        return reduced(losses, reduction, losses.size)

    return Sample(name, strategy, reference, FLOAT, slack=4, **traits)


def alike(*domains, rank=None, **choices):
    def strategy(d):
        shape = (d.size(), CLASSES) if rank else d.shape()
        return *(d.sized(*shape, domain=domain) for domain in domains), d.options(**choices)

    return strategy


rows = partial(alike, rank=2)


def signs(d, *shape):
    return np.asarray(d.indices(2, *shape) * 2 - 1)


def huber(x, y, delta=1):
    return special.huber(delta, x - y)


def binary_cross_entropy(x, y):
    return -y * np.log(x) - (1 - y) * np.log1p(-x)


def with_logits(x, y, weight=1, pos_weight=1):
    return -weight * (pos_weight * y * special.log_expit(x) + (1 - y) * special.log_expit(-x))


def kl_div(x, y, log_target=False):
    return np.exp(y) * (y - x) if log_target else y * (np.log(y) - x)


def gaussian(x, y, variance, full=False):
    return (np.log(variance * (2 * np.pi if full else 1)) + (x - y) ** 2 / variance) / 2


def cosine_embedding(x, y, target, margin=0):
    cosines = (x * y).sum(-1) / np.sqrt(((x * x).sum(-1) + 1e-12) * ((y * y).sum(-1) + 1e-12))
    return np.where(target == 1, 1 - cosines, np.maximum(cosines - margin, 0))


def multi_margin(x, target, p=1, margin=1):
    shortfalls = np.maximum(margin + x - x[np.arange(len(x)), target, None], 0) ** p
    return (shortfalls.sum(1) - margin**p) / CLASSES


def triplet(anchor, positive, negative, margin=1, p=2, swap=False):
    near, far, other = (
        np.linalg.norm(a - b + 1e-6, p, -1) for a, b in [(anchor, positive), (anchor, negative), (positive, negative)]
    )
    return np.maximum(near - (np.minimum(far, other) if swap else far) + margin, 0)


def transcribing(d):
    steps, labels = np.array([4, d.choice(3, 4)]), np.array([2, d.integer(0, 2)])
    return d.sized(4, 2, 3, domain=POSITIVE), d.indices(2, 2, 2) + 1, steps, labels, 0, d.choice("none", "sum")


def ctc_loss(scores, targets, steps, labels, blank, reduction):
    """Adds up every path that spells the target."""
    losses = np.empty(len(targets))
    for b, target in enumerate(targets):
        paths = [
            scores[np.arange(steps[b]), b, path].sum()
            for path in itertools.product(range(scores.shape[2]), repeat=steps[b])
            if [label for label, _ in itertools.groupby(path) if label != blank] == list(target[: labels[b]])
        ]
        losses[b] = -special.logsumexp(paths)
    return reduced(losses, reduction, None)


SAMPLES = [
    loss("l1_loss", alike(ANY, ANY), lambda x, y: abs(x - y)),
    loss("smooth_l1_loss", alike(ANY, ANY, beta=[2]), lambda x, y, beta=1: huber(x, y, beta) / beta),
    loss("huber_loss", alike(ANY, ANY, delta=[2]), huber),
    loss("binary_cross_entropy", alike(PROBABILITY, PROBABILITY), binary_cross_entropy),
    loss(
        "binary_cross_entropy_with_logits",
        lambda d: (*rows(ANY, PROBABILITY, POSITIVE)(d)[:3], d.options(pos_weight=[d.sized(CLASSES, domain=POSITIVE)])),
        with_logits,
    ),
    loss("kl_div", alike(ANY, PROBABILITY, log_target=[True]), kl_div),
    loss("gaussian_nll_loss", alike(ANY, ANY, POSITIVE, full=[True]), gaussian),
    loss(
        "cosine_embedding_loss",
        lambda d: (x := d.sized(d.size(), 3), x, signs(d, x.shape[0]), d.options(margin=[-0.5])),
        cosine_embedding,
    ),
    loss(
        "hinge_embedding_loss",
        lambda d: (x := d.tensor(), signs(d, *x.shape), d.options(margin=[2])),
        lambda x, target, margin=1: np.where(target == 1, x, np.maximum(margin - x, 0)),
    ),
    loss("soft_margin_loss", alike(ANY, ANY), lambda x, y: -special.log_expit(x * y)),
    loss("multilabel_soft_margin_loss", rows(ANY, PROBABILITY), lambda x, y: with_logits(x, y).mean(1)),
    loss(
        "multi_margin_loss",
        lambda d: (d.sized(n := d.size(), CLASSES), d.indices(CLASSES, n), d.options(p=[2], margin=[0.5])),
        multi_margin,
    ),
    loss("triplet_margin_loss", rows(ANY, ANY, ANY, margin=[2], p=[1], swap=[True]), triplet),
    Sample("ctc_loss", transcribing, ctc_loss, FLOAT, order=1, constrain=lambda scores: [scores.log_softmax(2)]),
]
