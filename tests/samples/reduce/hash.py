"""Hashes of values."""

import numpy as np

from arrays import REAL

from .._sample import Sample


def hash_tensor(x, dim, keepdim=False):
    words = x.view(np.uint64) if x.dtype == float else x.astype(np.uint64)
    return np.asarray(np.bitwise_xor.reduce(words, dim, keepdims=keepdim))


SAMPLES = [Sample("hash_tensor", lambda d: (*d.lanes(), d.options(keepdim=[True])), hash_tensor, REAL, order=0)]
