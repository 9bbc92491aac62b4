"""Histograms and segments that are large enough for several tiles, tables and threads."""

import numpy as np
import pytest

import rtensor as torch
from arrays import gapped, transposed
from samples.reduce.segment import REDUCERS, segment_reduce


@pytest.mark.parametrize("bins", [3, 600, 200_000])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_bincount(bins, dtype):
    rng = np.random.default_rng(0)
    keys, weights = rng.integers(0, bins, 100_003), rng.normal(size=100_003)
    x = gapped(keys, dtype)
    np.testing.assert_array_equal(x.bincount(), np.bincount(keys))
    np.testing.assert_allclose(x.bincount(gapped(weights, torch.float64)), np.bincount(keys, weights), 0, 1e-10)


@pytest.mark.parametrize("bins", [4, 128, 1024])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_histograms(bins, dtype):
    """The values and the edges are exact, and often equal."""
    rng = np.random.default_rng(0)
    values, weights = rng.integers(-3000, 3000, (70_001, 2)) / 1024, rng.integers(-9, 9, 70_001)
    values[::101, 0], values[::103, 1] = np.nan, np.inf
    x, counts = transposed(values, dtype), np.histogram(values, bins, (-2, 2))[0]
    np.testing.assert_array_equal(x.histc(bins, -2, 2), counts)
    np.testing.assert_array_equal(x.histogram(bins, range=(-2, 2)).hist, counts)
    found = torch.histogramdd(x, [bins, 8], [-2, 2, -1, 1], gapped(weights, dtype)).hist
    np.testing.assert_array_equal(found, np.histogramdd(values, [bins, 8], [(-2, 2), (-1, 1)], weights=weights)[0])


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize(("shape", "axis", "count"), [((70_000,), 0, 1500), ((3, 50, 1100), 1, 7), ((90, 800), 1, 3)])
def test_segments(shape, axis, count, reduce):
    rng = np.random.default_rng(0)
    data = rng.uniform(0.9, 1.1, shape)
    # Some rows are left over, and some runs are empty.
    lengths = rng.multinomial(shape[axis] - 2, rng.dirichlet([0.5] * count), shape[:axis])
    x = transposed(data, torch.float64).requires_grad_()
    options = {"lengths": torch.from_numpy(lengths), "axis": axis, "unsafe": True, "initial": 1}
    found = torch.segment_reduce(x, reduce, **options)
    np.testing.assert_allclose(found.detach(), segment_reduce(data, reduce, lengths, axis, 1), 1e-12)
    direction = rng.normal(size=shape)
    ahead, behind = (segment_reduce(data + step * direction, reduce, lengths, axis, 1) for step in (1e-9, -1e-9))
    slope = (torch.autograd.grad(found.sum(), x)[0].numpy() * direction).sum()
    assert slope == pytest.approx((ahead - behind).sum() / 2e-9, rel=1e-3)
