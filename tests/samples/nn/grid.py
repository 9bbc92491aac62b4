"""Sampling images at given points."""

import numpy as np
from scipy import ndimage

from arrays import FLOAT

from .._draw import Domain
from .._sample import Sample
from ._common import images

PADDINGS = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect"}


def sampling(d):
    x = images(d, rank := d.choice(2, 3))
    return (
        x,
        d.sized(x.shape[0], *[d.grown(2)] * rank, rank, domain=Domain(-1.5, 1.5)),
        "bilinear",
        d.choice(*PADDINGS),
        False,
    )


def grid_sample(x, grid, mode, padding, align_corners):
    places = ((grid[..., ::-1] + 1) * x.shape[2:] - 1) / 2
    y = np.empty((*x.shape[:2], *grid.shape[1:-1]))
    for n, c in np.ndindex(x.shape[:2]):
        y[n, c] = ndimage.map_coordinates(x[n, c], np.moveaxis(places[n], -1, 0), order=1, mode=PADDINGS[padding])
    return y


def affine_grid(theta, sizes, align_corners):
    axes = [np.linspace(-1, 1, size) * (1 if align_corners else 1 - 1 / size) for size in sizes[2:]]
    return np.einsum("nij,j...->n...i", theta, [*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes[2:])])


def numbered(rank):
    def strategy(d):
        x = images(d, rank)
        return x, d.sized(x.shape[0], *[d.grown(2)] * rank, rank, domain=Domain(-1.5, 1.5)), 0, d.integer(0, 2), False

    return strategy


def grid_sampler(x, grid, mode, padding, align_corners):
    return grid_sample(x, grid, "bilinear", list(PADDINGS)[padding], align_corners)


def mapping(d):
    return d.sized(2, rank := d.choice(2, 3), rank + 1), [2, 1, *map(d.grown, [4, 3, 2][:rank])], d.flag()


SAMPLES = [
    Sample("grid_sample", sampling, grid_sample, FLOAT, slack=16),
    Sample("grid_sampler", numbered(2), grid_sampler, FLOAT, slack=16),
    *(Sample(f"grid_sampler_{rank}d", numbered(rank), grid_sampler, FLOAT, slack=16) for rank in (2, 3)),
    *(Sample(name, mapping, affine_grid, FLOAT, slack=2) for name in ("affine_grid", "affine_grid_generator")),
]
