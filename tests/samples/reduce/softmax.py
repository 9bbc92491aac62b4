"""Softmax and its logarithms."""

import numpy as np

from arrays import FLOAT, ORDERED

from .._common import activation, log_softmax
from .._distributions import numpy, random
from .._draw import PROBABILITY, TESTED, with_dim, with_dims
from .._sample import Sample
from ._common import reduction


def log_softmax_backward(grad, output, dim, dtype):
    return grad - np.exp(output) * grad.sum(dim, keepdims=True)


def gumbel_softmax(x, tau):
    scores = np.exp((x + numpy().gumbel(size=x.shape)) / tau)
    return scores / scores.sum(-1, keepdims=True)


def logsumexp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


SAMPLES = [
    activation("softmin", with_dim(), lambda x, dim: np.exp(log_softmax(-x, dim))),
    Sample("softmax", with_dim(), lambda x, dim: np.exp(log_softmax(x, dim)), FLOAT),
    Sample("log_softmax", with_dim(), log_softmax, FLOAT),
    Sample("_log_softmax", lambda d: (x := d.tensor(1), d.dim(x), False), log_softmax, FLOAT),
    Sample(
        "_softmax_backward_data",
        lambda d: (x := d.tensor(1, domain=PROBABILITY), x, d.dim(x), TESTED),
        lambda grad, output, dim, _: output * (grad - (grad * output).sum(dim, keepdims=True)),
        FLOAT,
        slack=2,
    ),
    Sample(
        "_log_softmax_backward_data",
        lambda d: (x := d.tensor(1, domain=PROBABILITY), x, d.dim(x), TESTED),
        log_softmax_backward,
        FLOAT,
        slack=2,
    ),
    random(
        "gumbel_softmax",
        lambda d: (d.sized(0 if d.empty else d.grown(40), d.grown(50)), d.choice(1, 2)),
        gumbel_softmax,
        order=1,
    ),
    Sample("logsumexp", with_dims(keepdim=[True]), reduction(logsumexp), ORDERED, to_float=True),
]
