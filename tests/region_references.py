"""The operators of detection, as plain loops in NumPy."""

import math

import numpy as np


def nms(boxes, scores, threshold):
    def overlap(a, b):
        shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
        with np.errstate(all="ignore"):
            return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)

    kept = []
    for at in sorted(range(len(scores)), key=lambda at: (not np.isnan(scores[at]), -np.nan_to_num(scores[at]))):
        if not any(overlap(boxes[at], boxes[other]) > threshold for other in kept):
            kept.append(at)
    return np.array(kept, np.int64)


def _bin_weights(ends, size, bins, scale, samples, aligned):
    start, end = ends * scale - aligned / 2
    step = (end - start if aligned else max(end - start, 1)) / bins
    count = samples if samples > 0 else max(math.ceil(step), 0)
    weights = np.zeros((bins, size))
    for row, sample in np.ndindex(bins, count):
        if -1 <= (place := start + step * (row + (sample + 0.5) / count)) <= size:
            weights[row] += np.maximum(1 - abs(np.clip(place, 0, size - 1) - np.arange(size)), 0) / count
    return weights


def _matrices(box, shape, bins, *options):
    return (_bin_weights(box[2 - axis :: 2], shape[2 + axis], bins[axis], *options) for axis in (0, 1))


def roi_align(images, boxes, bins, scale=1.0, samples=-1, aligned=False):
    pooled = np.zeros((len(boxes), images.shape[1], *bins))
    for at, box in enumerate(boxes):
        down, across = _matrices(box, images.shape, bins, scale, samples, aligned)
        pooled[at] = down @ images[int(box[0])] @ across.T
    return pooled


def roi_align_backward(grad, boxes, shape, bins, scale=1.0, samples=-1, aligned=False):
    images = np.zeros(shape)
    for at, box in enumerate(boxes):
        down, across = _matrices(box, shape, bins, scale, samples, aligned)
        images[int(box[0])] += down.T @ grad[at] @ across
    return images
