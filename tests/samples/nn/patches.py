"""Images as columns of their patches, and back."""

import numpy as np

from arrays import INEXACT

from .._sample import Sample
from ._common import images, padded, taps


def patching(d):
    return [d.choice(2, 1), 2], d.choice(1, 2), d.choice(1, 0), d.choice(2, 1)


def patches(sizes, kernel, dilation, padding, stride):
    counts = (np.add(sizes, 2 * padding) - np.subtract(kernel, 1) * dilation - 1) // stride + 1
    return counts, [read for _, read in taps(kernel, counts, stride, dilation)]


def unfold(x, *window):
    counts, reads = patches(x.shape[2:], *window)
    x = padded(x, *[[window[2]] * 2] * 2)
    return np.stack([x[read] for read in reads], 2).reshape(len(x), 2 * len(reads), counts.prod())


def folding(d):
    counts, reads = patches(sizes := [d.grown(4), d.grown(5)], *(window := patching(d)))
    return d.sized(d.size(), 2 * len(reads), int(counts.prod())), sizes, *window


def fold(columns, sizes, *window):
    (counts, reads), margin = patches(sizes, *window), window[2]
    y = np.zeros((len(columns), 2, *np.add(sizes, 2 * margin)), columns.dtype)
    for tap, read in enumerate(reads):
        y[read] += columns.reshape(len(y), 2, len(reads), *counts)[:, :, tap]
    return y[..., margin : margin + sizes[0], margin : margin + sizes[1]]


SAMPLES = [
    Sample("im2col", lambda d: (images(d, 2), *patching(d)), unfold, INEXACT),
    Sample("fold", folding, fold, INEXACT, slack=2),
]
