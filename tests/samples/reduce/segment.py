"""Reductions over runs of rows."""

import numpy as np

from arrays import FLOAT

from .._draw import NEAR_ONE, resized
from .._sample import Sample

REDUCERS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
NEUTRAL = {"sum": 0, "mean": 0, "prod": 1, "max": -np.inf, "min": np.inf}


def segments(d):
    """Only with an `initial` value may a run be empty, so that every result is finite."""
    data, count, options = d.tensor(1, domain=NEAR_ONE), d.integer(1, 3), d.options(initial=[0.5])
    axis = d.integer(0, data.ndim - 1)
    least = 0 if options else 1
    lengths = least + d.rng.multinomial(data.shape[axis], [1 / count] * count, data.shape[:axis])
    data = d.sized(*resized(data.shape, axis, data.shape[axis] + least * count), domain=NEAR_ONE)
    return data, d.choice(*REDUCERS), {"lengths": lengths, "axis": axis, **options}


def segment_reduce(data, reduce, lengths, axis, initial=None):
    result = np.empty(resized(data.shape, axis, lengths.shape[-1]))
    ends, start = lengths.cumsum(-1), NEUTRAL[reduce] if initial is None else initial
    for position, length in np.ndenumerate(lengths):
        run = data[position[:-1]][ends[position] - length : ends[position]]
        result[position] = REDUCERS[reduce].reduce(run, initial=start) / (max(length, 1) if reduce == "mean" else 1)
    return result


SAMPLES = [
    Sample("segment_reduce", segments, segment_reduce, FLOAT),
]
