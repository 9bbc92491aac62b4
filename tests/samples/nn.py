"""Layers, activations and losses."""

import numpy as np
from scipy import special

import rtensor as torch
from arrays import FLOAT, REAL

from ._draw import POSITIVE, PROBABILITY, TESTED, tensors, with_dim
from ._sample import Sample
from .matmul import product

CLASSES = 4
REDUCTIONS = ["none", "sum", "mean"]


def log_softmax(x, dim, *ignored):
    """SciPy refuses empty input."""
    return special.log_softmax(x, dim) if x.size else x


def log_softmax_backward(grad, output, dim, dtype):
    return grad - np.exp(output) * grad.sum(dim, keepdims=True)


def reduced(losses, reduction, count):
    return losses if reduction == "none" else losses.sum() / (count if reduction == "mean" else np.float64(1))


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
        batch, rest = d.size(), d.choice((), (3,))
        target = d.sized(batch, CLASSES, *rest, domain=PROBABILITY) if soft else d.indices(CLASSES, batch, *rest)
        weight = [d.sized(CLASSES, domain=PROBABILITY)] * weighted
        if not soft:
            target.flat[:1] = 0  # a mean needs a target that is not ignored
        return d.sized(batch, CLASSES, *rest), target, *weight, d.options(reduction=REDUCTIONS, **choices)

    return strategy


SAMPLES = [
    product("linear", "mk,nk,n bmk,nk,n k,nk", lambda x, weight, bias=0: x @ weight.T + bias),
    Sample(
        "one_hot", lambda d: (d.indices(3, *d.shape(1)), 5), lambda x, n: np.eye(n, dtype=np.int64)[x], (torch.int64,)
    ),
    Sample("relu", tensors(), lambda x: np.maximum(x, 0), REAL, special=True),
    Sample("softmax", with_dim(), lambda x, dim: np.exp(log_softmax(x, dim)), FLOAT),
    Sample("log_softmax", with_dim(), log_softmax, FLOAT),
    Sample("_log_softmax", lambda d: (x := d.tensor(1), d.dim(x), False), log_softmax, FLOAT),
    Sample(
        "_log_softmax_backward_data",
        lambda d: (x := d.tensor(1, domain=PROBABILITY), x, d.dim(x), TESTED),
        log_softmax_backward,
        FLOAT,
        slack=2,
    ),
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
