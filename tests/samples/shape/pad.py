"""Padding."""

import numpy as np

from .._sample import Sample


def padding(d):
    x = d.sized(0 if d.empty else 2, *map(d.grown, (2, 3, 4)))
    return x, [d.integer(0, 2) for _ in range(d.choice(4, 6) - 2)] + [1, 0], d.choice(*PAD_MODES)


PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(x, amounts, mode):
    return np.pad(x, np.reshape(amounts + [0] * (2 * x.ndim - len(amounts)), (-1, 2))[::-1], PAD_MODES[mode])


SAMPLES = [
    Sample("pad", padding, pad),
    Sample("constant_pad_nd", lambda d: padding(d)[:2], lambda x, amounts: pad(x, amounts, "constant")),
]
