"""Gathers and scatters at the sizes and in the layouts that choose among their loops."""

import numpy as np
import pytest

import rtensor as torch
from arrays import NUMPY, contiguous, gapped, to_numpy, transposed

EACH_LAYOUT = pytest.mark.parametrize("layout", [contiguous, transposed, gapped])
SHAPES = [(90_000,), (1100, 200), (3000, 40), (9000, 3), (30, 50, 70)]


def drawn(*shape, dtype=torch.float32, below=8, seed=0):
    return np.random.default_rng(seed).integers(0, below, shape).astype(NUMPY[dtype])


def indices(count, *shape):
    return drawn(*shape, dtype=torch.int64, below=count, seed=count)


def assert_equal(tensor, expected):
    assert np.array_equal(to_numpy(tensor), expected)


def written(values, key, source, accumulate):
    result = values.copy()
    if accumulate:
        np.add.at(result, key, source)
    else:
        result[key] = source
    return result


@pytest.fixture(autouse=True)
def several_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@EACH_LAYOUT
@pytest.mark.parametrize("shape", SHAPES)
def test_an_index_for_each_element(shape, layout):
    values, source = drawn(*shape), drawn(*shape, seed=1)
    x, src = layout(values, torch.float32), layout(source, torch.float32)
    for dim, size in enumerate(shape):
        key = list(np.indices(shape))
        key[dim] = indices(size, *shape)
        index, key = torch.from_numpy(key[dim]), tuple(key)
        assert_equal(x.gather(dim, index), values[key])
        assert_equal(x.scatter(dim, index, src), written(values, key, source, False))
        assert_equal(x.scatter_add(dim, index, src), written(values, key, source, True))


@EACH_LAYOUT
@pytest.mark.parametrize("shape", SHAPES)
def test_an_index_for_each_slice(shape, layout):
    values, source = drawn(*shape), drawn(*shape, seed=1)
    x, src = layout(values, torch.float32), layout(source, torch.float32)
    for dim, size in enumerate(shape):
        key = (*[slice(None)] * dim, indices(size, size))
        index = torch.from_numpy(key[-1])
        assert_equal(x.index_select(dim, index), values[key])
        assert_equal(x.index_fill(dim, index - size, 9), written(values, key, 9, False))
        assert_equal(x.index_copy(dim, index, src), written(values, key, source, False))
        assert_equal(x.index_add(dim, index, src), written(values, key, source, True))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.complex128])
def test_threads_share_out_the_places_of_a_long_vector(dtype):
    values, source = drawn((3 << 20) // dtype.itemsize, dtype=dtype), drawn(60_000, dtype=dtype, seed=1)
    index = indices(2 * len(values) // 97, len(source)) * 97 - len(values)
    for accumulate in False, True:
        found = gapped(values, dtype).put_(torch.from_numpy(index), gapped(source, dtype), accumulate)
        assert_equal(found, written(values, index, source, accumulate))


def test_too_few_values_for_a_mask_change_nothing():
    x = torch.zeros(5000)
    with pytest.raises(RuntimeError, match="expected a value for each of 5000 true elements, got 4999"):
        x.masked_scatter_(torch.tensor(True), torch.ones(4999))
    assert not x.any()


@pytest.mark.parametrize("bad", [-1, 300, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_bad_index_is_found_wherever_it_is(bad, dim):
    x, index = torch.zeros(300, 300), torch.zeros(300, 300, dtype=torch.int64)
    index[299, 123] = bad
    for call in lambda: x.gather(dim, index), lambda: x.scatter_(dim, index, 1):
        with pytest.raises(RuntimeError, match=f"index {bad} is out of bounds for dimension {dim} of size 300"):
            call()
    assert not x.any()


@EACH_LAYOUT
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("count", [50, 9000])
@pytest.mark.parametrize("accumulate", [False, True])
def test_several_indices_reach_a_table_in_any_layout(accumulate, count, dtype, layout):
    values = drawn(40, 30, 20)
    first, second, third = (indices(2 * size, count) - size for size in values.shape)
    for key in (first, second), (first, slice(None), third), (first, second, third):
        x, source = layout(values, dtype), drawn(*values[key].shape, below=2, seed=1)
        subscript = tuple(torch.from_numpy(item) if isinstance(item, np.ndarray) else item for item in key)
        assert_equal(x[subscript], values[key])
        if not accumulate:
            x[subscript] = contiguous(source, dtype)
        elif all(map(torch.is_tensor, subscript)):
            x.index_put_(subscript, contiguous(source, dtype), True)
        else:
            continue
        assert_equal(x, written(values, key, source, accumulate))
    x, flat, source = layout(values, dtype), indices(2 * values.size, count) - values.size, drawn(count)
    assert_equal(x.take(torch.from_numpy(flat)), values.take(flat))
    x.put_(torch.from_numpy(flat), contiguous(source, dtype), accumulate)
    assert_equal(x.flatten(), written(values.ravel(), flat, source, accumulate))


def test_a_bad_position_in_a_transposed_table_changes_nothing():
    x, good = torch.zeros(200, 300).t(), torch.tensor([1, 2])
    with pytest.raises(IndexError, match="index -60001 is out of bounds for dimension 0 of size 60000"):
        x.put_(torch.tensor([5, -60001]), torch.ones(2))
    with pytest.raises(IndexError, match="index 200 is out of bounds for dimension 1 of size 200"):
        x[good, torch.tensor([0, 200])] = 1
    assert not x.any()


@pytest.mark.parametrize(("rows", "width"), [(4, 2), (40_000, 2), (5, 1100)])
def test_half_precision_is_rounded_once_however_large_the_table(rows, width):
    x, halves = torch.full((rows, width), 256).bfloat16(), torch.full((100, width), 0.5).bfloat16()
    with pytest.raises(IndexError, match=f"index -1 is out of bounds for dimension 0 of size {rows}"):
        x.index_add_(0, torch.tensor([3] * 99 + [-1]), halves)
    x.index_add_(0, torch.full((100,), 3), halves)
    assert x[3].eq(306).all()
    assert x.eq(256).sum() == x.numel() - width


@EACH_LAYOUT
@pytest.mark.parametrize("shape", [(40, 2100), (3, 50, 5, 40)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_slices_of_half_precision_combine_as_single_precision_does(dtype, shape, layout):
    rng = np.random.default_rng(0)
    x, source = (layout(rng.normal(size=shape), dtype) for _ in range(2))
    for dim, size in enumerate(shape):
        index = torch.from_numpy(indices(size, size))
        assert x.index_add(dim, index, source).equal(x.float().index_add(dim, index, source.float()).to(dtype))
        for how in "prod", "amax":
            expected = x.float().index_reduce(dim, index, source.float(), how).to(dtype)
            assert x.index_reduce(dim, index, source, how).equal(expected)


@EACH_LAYOUT
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.complex128])
@pytest.mark.parametrize("share", [0.001, 0.5, 1])
@pytest.mark.parametrize("shape", [(70_001,), (301, 290), (41, 700, 3), (6, 5, 4, 7, 90)])
def test_masks(shape, share, dtype, layout):
    values, chosen = drawn(*shape, dtype=dtype), np.random.default_rng(2).random(shape) < share
    x, mask, source = layout(values, dtype), layout(chosen, torch.bool), drawn(values.size, dtype=dtype, seed=1)
    assert_equal(mask.nonzero(), np.argwhere(chosen))
    assert_equal(mask.nonzero_static(size=99), np.r_[np.argwhere(chosen), np.full((99, len(shape)), -1)][:99])
    assert_equal(x[mask], values[chosen])
    assert_equal(x.masked_select(mask[0]), values[np.broadcast_to(chosen[0], shape)])
    x.masked_scatter_(mask, contiguous(source, dtype))
    assert_equal(x, written(values, chosen, source[: chosen.sum()], False))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["scatter", "scatter_add", "scatter_", "scatter_add_"])
def test_one_bad_index_among_many_changes_nothing(name, shape):
    for dim, size in enumerate(shape):
        for bad in (size, -1):
            table, index = torch.zeros(shape), torch.tensor(indices(size, *shape))
            index.view(-1)[-2] = bad
            with pytest.raises(RuntimeError, match=f"index {bad} is out of bounds"):
                getattr(table, name)(dim, index, torch.ones(shape))
            assert not table.any()
