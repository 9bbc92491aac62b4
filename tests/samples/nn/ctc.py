"""The loss of connectionist temporal classification."""

import itertools

import numpy as np
from scipy import special

from arrays import FLOAT

from .._draw import POSITIVE
from .._sample import Sample
from ._common import reduced


def transcribing(d):
    time, batch, classes, longest = map(d.grown, (4, 2, 3, 2))
    steps, labels = np.resize([time, time - d.choice(1, 0)], batch), np.resize([longest, d.integer(0, longest)], batch)
    scores, targets = d.sized(time, batch, classes, domain=POSITIVE), d.indices(classes - 1, batch, longest) + 1
    return scores, targets, steps, labels, 0, d.choice("none", "sum")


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
    Sample("ctc_loss", transcribing, ctc_loss, FLOAT, order=1, constrain=lambda scores: [scores.log_softmax(2)]),
]
