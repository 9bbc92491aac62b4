"""Each method of sorting, selecting, searching and grouping, at the sizes and on the values that choose it."""

import numpy as np
import pytest

import rtensor as torch
from arrays import contiguous, gapped, rounded, to_numpy, transposed
from samples.sort import order

LAYOUTS = [contiguous, transposed, gapped]
DTYPES = [torch.float32, torch.float64, torch.int64, torch.bfloat16, torch.uint8, torch.uint64]
KINDS = ["spread", "few", "special", "clustered", "ascending"]


def drawn(kind, shape, dtype):
    rng = np.random.default_rng(0)
    if dtype.is_floating_point:
        values = rng.normal(size=shape)
        special = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]
        # These differ only in their last bits, beside one that is far away.
        clustered = np.where(rng.random(shape) < 0.05, -1e30, 1 + rng.integers(0, 5000, shape) * 2.0**-52)
    else:
        limits = np.iinfo(rounded(0, dtype).dtype)
        values = rng.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)
        special = np.array([limits.min, limits.max], limits.dtype)
        clustered = np.where(rng.random(shape) < 0.05, special[1], values % 200)
    choices = {
        "spread": values,
        "few": rng.integers(0, 5, shape),
        "special": np.where(rng.random(shape) < 0.2, rng.choice(special, shape), values),
        "clustered": clustered,
        "ascending": np.sort(values),
    }
    return rounded(choices[kind], dtype)


def assert_equal(found, expected):
    for tensor, array in zip(found, expected, strict=True):
        np.testing.assert_array_equal(to_numpy(tensor), array)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "shape", [(70, 3), (5, 9), (9, 17), (40, 48), (11, 65), (3, 193), (2, 2100), (1, 40_001)], ids=str
)
def test_order_statistics(shape, kind, dtype):
    values, size = drawn(kind, shape, dtype), shape[1]
    x = LAYOUTS[KINDS.index(kind) % 3](values, dtype)
    for descending in False, True:
        positions = order.argsort(values, 1, descending)
        assert_equal(x.sort(1, descending), order.picked(values, positions, 1))
        for k in {1, size // 600, size // 40, size // 5, size - 1}:
            assert_equal(x.topk(k, 1, descending), order.picked(values, positions[:, :k], 1))
    ascending = order.argsort(values, 1)
    for k in {1, 2, size // 3, size}:
        assert_equal(x.kthvalue(k, 1, True), order.picked(values, ascending[:, k - 1 : k], 1))
    assert_equal(x.nanmedian(1), order.nanmedian(values, 1))
    # The reference needs some value that repeats, if there is a NaN.
    if kind != "special" or size > 50:
        assert_equal(x.mode(1), order.mode(values, 1, False))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int16, torch.uint8], ids=str)
@pytest.mark.parametrize("kind", ["spread", "few", "special"])
def test_the_mode_of_a_long_narrow_lane_is_counted(kind, dtype):
    x = gapped(drawn(kind, (2, 600_000), dtype), dtype)
    for found, expected in zip(x.mode(1), x.float().mode(1), strict=True):
        assert torch.equal(found.to(expected.dtype), expected)


def test_selection_survives_a_sample_that_misleads():
    """The elements that are sampled are all at one end of the order."""
    size, step = 20_480, 16
    shares = (np.arange(size // step, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(60)
    for outlier in -1e9, 1e9:
        values = np.random.default_rng(0).normal(size=size)
        values[np.arange(size // step) * step + shares.astype(int)] += outlier
        assert_equal(torch.from_numpy(values).median(0), order.median(values, 0))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1100, 5), (70, 130), (9, 40, 11)], ids=str)
def test_extremes_along_every_dimension(shape, layout, dtype):
    for kind in "few", "special":
        values = drawn(kind, shape, dtype)
        x = layout(values, dtype)
        for dim in range(len(shape)):
            for name, find, pairwise in ("max", np.argmax, np.maximum), ("min", np.argmin, np.minimum):
                assert_equal(getattr(x, name)(dim), order.extreme(find)(values, dim))
                assert_equal([getattr(x, f"arg{name}")(dim)], [find(values, dim)])
                running = pairwise.accumulate(values, dim)
                latest = np.where((values == running) | (values != values), np.indices(shape)[dim], 0)
                assert_equal(getattr(x, f"cum{name}")(dim), [running, np.maximum.accumulate(latest, dim)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_the_extremes_of_a_long_vector(kind, dtype):
    values = drawn(kind, 150_001, dtype)
    x = gapped(values, dtype)
    assert_equal([*x.max(0), *x.min(0)], [*order.extreme(np.argmax)(values, 0), *order.extreme(np.argmin)(values, 0)])


@pytest.mark.parametrize("size", [40, 1000, 20_001])
@pytest.mark.parametrize("shares", [[0.9], [0.0, 0.25, 0.5, 1.0], np.linspace(0, 1, 9)], ids=len)
def test_quantiles(size, shares):
    values = drawn("spread", (3, size), torch.float64)
    values[1, ::7] = np.nan
    for name in "quantile", "nanquantile":
        found = getattr(torch, name)(transposed(values, torch.float64), torch.tensor(shares, dtype=torch.float64), 1)
        np.testing.assert_allclose(found.numpy(), getattr(np, name)(values, shares, 1), 1e-9)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1025, 2048, 90_001])
def test_groups(size, kind, dtype):
    values = drawn(kind, size, dtype)
    x, expected = gapped(values, dtype), np.unique(values, False, True, True, equal_nan=False)
    assert_equal([x.unique()], expected[:1])
    distinct, inverse, counts = x.unique(return_inverse=True, return_counts=True)
    assert_equal([distinct, distinct[inverse], counts], [expected[0], values, expected[2]])
    is_new = np.r_[True, values[1:] != values[:-1]]
    runs = values[is_new], is_new.cumsum() - 1, np.diff(np.flatnonzero(is_new), append=size)
    assert_equal(x.unique_consecutive(True, True), runs)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64, torch.uint64], ids=str)
def test_close_integers_at_the_ends_of_their_range(dtype):
    limits, steps = torch.iinfo(dtype), np.random.default_rng(0).integers(0, 30, 3000).tolist()
    for values in [limits.min + 2 * step for step in steps], [limits.max - 2 * step for step in steps]:
        values = rounded(np.array(values, object), dtype)
        assert_equal(contiguous(values, dtype).unique(True, True, True), np.unique(values, False, True, True))


def test_runs_that_span_tiles():
    lengths = torch.tensor([1, 1023, 1, 5000, 119, 1024, 2, 3000])
    values, _, counts = torch.arange(8).repeat_interleave(lengths).unique_consecutive(True, True)
    assert (values.tolist(), counts.tolist()) == (list(range(8)), lengths.tolist())


@pytest.mark.parametrize("width", [2, 9])
def test_distinct_slices(width):
    values = np.random.default_rng(0).integers(0, 2, (300, width))
    assert_equal(torch.from_numpy(values).unique(True, True, True, 0), np.unique(values, False, True, True, 0))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("count", [3, 3000])
def test_membership(count, kind, dtype):
    values = drawn(kind, 20_001, dtype)
    x, candidates = gapped(values, dtype), contiguous(values[:count], dtype)
    for invert in False, True:
        assert_equal([torch.isin(x, candidates, invert=invert)], [np.isin(values, values[:count]) != invert])


@pytest.mark.parametrize(("count", "step"), [(300_000, 1_000_003), (5000, pow(0x9E3779B97F4A7C15, -1, 2**64))])
def test_sets_that_are_too_large_for_the_hash_table_or_collide_in_it(count, step):
    keys = torch.from_numpy(np.arange(2 * count, dtype=np.uint64) * np.uint64(step))
    assert torch.isin(keys, keys[::2]).tolist() == [True, False] * count
    assert_equal([keys[:100].repeat(40).unique()], [np.sort(keys[:100].numpy())])


@pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0, 1, 20, 49, 1000])
def test_searching(size, kind, dtype):
    values = drawn(kind, 5003, dtype)
    edges = np.sort(values[::5][:size])
    for side in "left", "right":
        found = torch.searchsorted(contiguous(edges, dtype), gapped(values, dtype), side=side)
        assert_equal([found], [np.searchsorted(edges, values, side)])
