"""Boxes in images."""

import numpy as np

from arrays import FLOAT
from region_references import nms, roi_align, roi_align_backward

from .._draw import Domain
from .._sample import Sample
from ._common import images


def suppressing(d):
    count = 0 if d.empty else d.grown(d.choice(40, 5, 1, 100))
    return d.sized(count, 4, domain=Domain(0, 8)), d.rng.integers(0, 9, count), d.choice(0.137, 0.0, 0.619)


def aligning(d):
    x = images(d, 2)
    count = x.shape[0] and d.grown(d.choice(3, 1, 0))
    # Sixteenths are exact in any precision.
    corners = d.rng.integers(-32, 80, (count, 2)) / 16
    boxes = np.column_stack([d.indices(x.shape[0], count), corners, corners + d.rng.integers(0, 99, (count, 2)) / 16])
    return x, boxes, [d.choice(2, 1), d.choice(4, 2)], d.choice(1.0, 0.5), d.choice(-1, 2, 1), d.flag()


def spreading(d):
    x, boxes, bins, *options = aligning(d)
    return d.sized(len(boxes), x.shape[1], *bins), boxes, list(x.shape), bins, *options


SAMPLES = [
    Sample("nms", suppressing, nms, FLOAT),
    Sample("roi_align", aligning, roi_align, FLOAT, slack=4),
    Sample("_roi_align_backward", spreading, roi_align_backward, FLOAT, slack=4),
]
