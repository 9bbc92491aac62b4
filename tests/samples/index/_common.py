"""What this family's samples share."""

import numpy as np


def written(x, key, values, combine=None):
    if combine:
        combine.at(x, key, values)
    else:
        x[key] = values
    return x


def index_put(x, indices, values, accumulate=False):
    return written(x, tuple(indices), values, np.add if accumulate else None)
