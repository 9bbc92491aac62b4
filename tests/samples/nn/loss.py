"""Losses that compare two tensors."""

from functools import partial

import numpy as np
from scipy import special

from arrays import FLOAT

from .._draw import ANY, POSITIVE, PROBABILITY
from .._sample import Sample
from ._common import CLASSES, REDUCTIONS, reduced


def loss(name, arguments, each, numbered=False, **traits):
    """`arguments` gives the tensors and a dict of options; `each` finds the losses before they are reduced.

    A `numbered` loss is at the top level too, where `reduction` is a number with another default.
    """

    def strategy(d):
        *tensors, options = arguments(d)
        return *tensors, options | (
            {"reduction": d.choice(*REDUCTIONS, 0, 1, 2)} if numbered else d.options(reduction=REDUCTIONS)
        )

    def reference(*tensors, reduction="mean", **options):
        losses = np.asarray(each(*tensors, **options))
        return reduced(losses, named(reduction), losses.size)

    return Sample(name, strategy, reference, FLOAT, slack=4, **traits)


def alike(*domains, rank=None, **choices):
    def strategy(d):
        shape = (d.size(), d.grown(CLASSES)) if rank else d.shape()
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


def mse_loss(x, target, reduction="mean"):
    return reduced((x - target) ** 2, reduction, x.size)


def named(reduction):
    """ATen numbers the reductions."""
    return ["none", "mean", "sum"][reduction] if isinstance(reduction, int) else reduction


def margin_ranking_loss(x, y, target, margin=0, reduction="mean"):
    return reduced(np.maximum(margin - target * (x - y), 0), named(reduction), x.size)


def poisson_nll_loss(x, target, log_input=True, full=False, eps=1e-8, reduction="mean"):
    losses = np.exp(x) - target * x if log_input else x - target * np.log(x + eps)
    stirling = target * np.log(target) - target + np.log(2 * np.pi * target) / 2
    return reduced(losses + np.where(full & (target > 1), stirling, 0), named(reduction), x.size)


def label_lists(d):
    shape = (*d.choice((), (d.size(),)), d.choice(4, 1, 5))
    return d.sized(*shape), d.rng.integers(-1, shape[-1], shape), {"reduction": d.choice("none", "sum")}


def multilabel_margin_loss(x, target, reduction):
    losses = np.zeros(x.shape[:-1])
    for row in np.ndindex(losses.shape):
        labels = target[row][np.cumsum(target[row] < 0) == 0]
        losses[row] = np.maximum(1 - x[row][labels, None] + np.delete(x[row], labels), 0).sum() / x.shape[-1]
    return losses.sum() if reduction == "sum" else losses


SAMPLES = [
    loss("l1_loss", alike(ANY, ANY), lambda x, y: abs(x - y)),
    loss("smooth_l1_loss", alike(ANY, ANY, beta=[2]), lambda x, y, beta=1: huber(x, y, beta) / beta),
    loss("huber_loss", alike(ANY, ANY, delta=[2]), huber),
    loss("binary_cross_entropy", alike(PROBABILITY, PROBABILITY), binary_cross_entropy),
    loss(
        "binary_cross_entropy_with_logits",
        lambda d: (
            *rows(ANY, PROBABILITY, POSITIVE)(d)[:3],
            d.options(pos_weight=[d.sized(d.grown(CLASSES), domain=POSITIVE)]),
        ),
        with_logits,
        numbered=True,
    ),
    loss("kl_div", alike(ANY, PROBABILITY, log_target=[True]), kl_div, numbered=True),
    loss("gaussian_nll_loss", alike(ANY, ANY, POSITIVE, full=[True]), gaussian),
    loss(
        "cosine_embedding_loss",
        lambda d: (x := d.sized(d.size(), d.grown(3)), x, signs(d, x.shape[0]), d.options(margin=[-0.5])),
        cosine_embedding,
        numbered=True,
    ),
    loss(
        "hinge_embedding_loss",
        lambda d: (x := d.tensor(), signs(d, *x.shape), d.options(margin=[2])),
        lambda x, target, margin=1: np.where(target == 1, x, np.maximum(margin - x, 0)),
        numbered=True,
    ),
    loss("soft_margin_loss", alike(ANY, ANY), lambda x, y: -special.log_expit(x * y)),
    loss("multilabel_soft_margin_loss", rows(ANY, PROBABILITY), lambda x, y: with_logits(x, y).mean(1)),
    loss(
        "multi_margin_loss",
        lambda d: (d.sized(n := d.size(), c := d.grown(CLASSES)), d.indices(c, n), d.options(p=[2], margin=[0.5])),
        multi_margin,
    ),
    loss("triplet_margin_loss", rows(ANY, ANY, ANY, margin=[2], p=[1], swap=[True]), triplet, numbered=True),
    Sample("mse_loss", lambda d: (x := d.tensor(), x, d.options(reduction=REDUCTIONS)), mse_loss, FLOAT),
    Sample(
        "margin_ranking_loss",
        lambda d: (x := d.tensor(), x, x, d.choice(0.5, 0), {"reduction": d.choice(*REDUCTIONS, 0, 1, 2)}),
        margin_ranking_loss,
        FLOAT,
        slack=2,
    ),
    Sample(
        "poisson_nll_loss",
        lambda d: (
            x := d.tensor(domain=POSITIVE),
            d.under(x, POSITIVE),
            d.flag(),
            d.flag(),
            {"eps": 0.125, "reduction": d.choice(*REDUCTIONS, 0, 1, 2)},
        ),
        poisson_nll_loss,
        FLOAT,
        slack=4,
    ),
    Sample("multilabel_margin_loss", label_lists, multilabel_margin_loss, FLOAT, slack=4),
]
