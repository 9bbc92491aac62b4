"""Attention."""

import numpy as np

from arrays import FLOAT

from .._common import log_softmax
from .._draw import UNIT
from .._sample import Sample


def attending(d):
    batch, queries, keys = d.size(), d.grown(d.choice(3, 1)), d.grown(d.choice(4, 19))
    shapes = [
        (batch, 2, queries, d.grown(3)),
        (batch, 2, keys, d.grown(3)),
        (batch, 2, keys, d.choice(d.grown(5), d.grown(3))),
    ]
    seen = d.mask((queries, keys)) | (np.arange(keys) == 1)
    mask = d.choice({"is_causal": True}, {"attn_mask": seen}, {"attn_mask": d.sized(queries, keys)}, {})
    return *(d.sized(*shape, domain=UNIT) for shape in shapes), mask | d.options(scale=[2.0])


def attention(queries, keys, values, attn_mask=0.0, is_causal=False, scale=3**-0.5):
    scores = queries @ keys.mT * scale
    mask = np.tri(*scores.shape[2:], dtype=bool) if is_causal else np.asarray(attn_mask)
    return np.exp(log_softmax(scores + (np.log(mask * 1.0) if mask.dtype == bool else mask), -1)) @ values


SAMPLES = [
    Sample("scaled_dot_product_attention", attending, attention, FLOAT, slack=2),
]
