"""Normalisation, embeddings and attention."""

import numpy as np

from arrays import FLOAT, INEXACT

from ._draw import NONZERO, UNIT
from ._sample import Sample
from .nn import log_softmax

ROWS = 5


def standardised(x, dims, eps=1e-5):
    return (x - x.mean(dims, keepdims=True)) / np.sqrt(x.var(dims, keepdims=True) + eps)


def images(d):
    return d.sized(d.size(), 4, d.choice(5, 19))


def trailing(count):
    def strategy(d):
        shape = (x := images(d)).shape[d.choice(2, 1) :]
        return x, shape, *[d.sized(*shape)] * d.integer(0, count)

    return strategy


def layer_norm(x, shape, weight=1, bias=0):
    return standardised(x, tuple(range(-len(shape), 0))) * weight + bias


def rms_norm(x, shape, weight=1, eps=0):
    return x / np.sqrt((x * x).mean(tuple(range(-len(shape), 0)), keepdims=True) + eps) * weight


def per_channel(d):
    return d.options(weight=[d.sized(4)], bias=[d.sized(4)])


def group_norm(x, groups=4, weight=1, bias=0):
    y = standardised(x.reshape(len(x), groups, 4 // groups, x.shape[2]), (2, 3)).reshape(x.shape)
    return y * np.reshape(weight, (-1, 1)) + np.reshape(bias, (-1, 1))


def local_response_norm(x, size, alpha):
    sums = [(x[:, max(c - size // 2, 0) : c + (size + 1) // 2] ** 2).sum(1) for c in range(x.shape[1])]
    return x / (1 + alpha * np.stack(sums, 1) / size) ** 0.75


def normalizing(d):
    x, dim = d.lanes(domain=NONZERO)
    return x, d.choice(2.0, 1.0), dim


def bagging(d):
    offsets = np.array([0] if d.empty else [0, 2, 2, 3])
    return d.rng.permutation(ROWS)[: 0 if d.empty else ROWS], d.sized(ROWS, 3), offsets, d.options(mode=["sum", "max"])


def embedding_bag(indices, table, offsets, mode="mean"):
    return np.array(
        [getattr(bag, mode)(0) if len(bag) else np.zeros(3) for bag in np.split(table[indices], offsets[1:])]
    )


def attending(d):
    batch, queries, keys = d.size(), d.choice(3, 1), d.choice(4, 19)
    shapes = [(batch, 2, queries, 3), (batch, 2, keys, 3), (batch, 2, keys, 5)]
    seen = d.mask((queries, keys)) | (np.arange(keys) == 1)
    mask = d.choice({"is_causal": True}, {"attn_mask": seen}, {"attn_mask": d.sized(queries, keys)}, {})
    return *(d.sized(*shape, domain=UNIT) for shape in shapes), mask | d.options(scale=[2.0])


def attention(queries, keys, values, attn_mask=0.0, is_causal=False, scale=3**-0.5):
    scores = queries @ keys.mT * scale
    mask = np.tri(*scores.shape[2:], dtype=bool) if is_causal else np.asarray(attn_mask)
    return np.exp(log_softmax(scores + (np.log(mask * 1.0) if mask.dtype == bool else mask), -1)) @ values


SAMPLES = [
    Sample("layer_norm", trailing(2), layer_norm, FLOAT, slack=4),
    Sample("rms_norm", lambda d: (*trailing(1)(d), {"eps": 0.125}), rms_norm, FLOAT, slack=2),
    Sample("group_norm", lambda d: (images(d), d.choice(2, 1, 4), per_channel(d)), group_norm, FLOAT, slack=4),
    Sample("instance_norm", lambda d: (images(d), per_channel(d)), group_norm, FLOAT, slack=4),
    Sample("local_response_norm", lambda d: (images(d), d.choice(3, 2, 5), 0.5), local_response_norm, FLOAT),
    Sample("normalize", normalizing, lambda x, p, dim: x / np.linalg.norm(x, p, dim, True), INEXACT),
    Sample("embedding", lambda d: (d.indices(ROWS, *d.shape(1)), d.sized(ROWS, 3)), lambda at, x: x[at], INEXACT),
    Sample("embedding_bag", bagging, embedding_bag, FLOAT),
    Sample("scaled_dot_product_attention", attending, attention, FLOAT, slack=2),
]
