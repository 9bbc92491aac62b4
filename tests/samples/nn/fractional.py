"""Max pooling over windows that are placed at random."""

import numpy as np

from arrays import WIDE_FLOAT

from .._draw import PROBABILITY
from .._sample import Sample


def arguments(rank, return_indices):
    def strategy(d):
        batch = [0] if d.empty else d.choice([2], [])
        x = d.sized(*batch, channels := d.grown(2), *(d.grown(d.choice(6, 7)) for _ in range(rank)))
        sizes = [d.grown(size) for size in (3, 1, 4)[:rank]]
        shrinking = d.choice((sizes, None), (d.grown(2), None), (None, 0.5), (None, [0.4, 0.6, 0.5][:rank]))
        return x, d.choice(2, 3), *shrinking, return_indices, d.sized(*batch or [1], channels, rank, domain=PROBABILITY)

    return strategy


def starts(sample, count, last):
    step = last / max(count - 1, 1)
    return [int((at + sample) * step) - int(sample * step) for at in range(count - 1)] + [last]


def pool(x, kernel, size, ratio, return_indices, samples):
    rank = samples.shape[-1]
    plane = np.array(x.shape[-rank:])
    counts = (plane * ratio).astype(int) if size is None else np.broadcast_to(size, rank)
    values = np.zeros((*x.shape[:-rank], *counts))
    indices, samples = values.astype(int), samples.reshape(*x.shape[:-rank], rank)[..., :: -1 if rank == 2 else 1]
    for at in np.ndindex(x.shape[:-rank]):
        corners = list(map(starts, samples[at], counts, plane - kernel))
        for cell in np.ndindex(*counts):
            window = tuple(slice(own[i], own[i] + kernel) for own, i in zip(corners, cell, strict=True))
            values[at + cell] = x[at][window].max()
            indices[at + cell] = np.arange(plane.prod()).reshape(plane)[window].flat[x[at][window].argmax()]
    return (values, indices) if return_indices else values


SAMPLES = [
    Sample(f"fractional_max_pool{rank}d{suffix}", arguments(rank, return_indices), pool, WIDE_FLOAT)
    for rank in (2, 3)
    for suffix, return_indices in [("", False), ("_with_indices", True)]
]
