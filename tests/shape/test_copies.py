"""Copies that follow a pattern, at the sizes and in the layouts that choose among their loops."""

import itertools

import numpy as np
import pytest

import rtensor as torch
import rtensor.nn.functional as F
from arrays import NUMPY, contiguous, gapped, to_numpy, transposed

EACH_SIZE = pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128])
EACH_LAYOUT = pytest.mark.parametrize("layout", [contiguous, transposed, gapped])
MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def drawn(*shape, dtype=torch.float32):
    return np.random.default_rng(0).integers(1, 100, shape).astype(NUMPY[dtype])


def assert_equal(tensor, expected):
    assert np.array_equal(to_numpy(tensor), expected)


def assert_gradient_follows_positions(function, reference, *shape, dtype=torch.float32):
    """`reference` moves positions counted from 1, and puts 0 where a result comes from nowhere."""
    x = torch.ones(shape, dtype=dtype, requires_grad=True)
    positions = reference(np.arange(1, x.numel() + 1).reshape(shape))
    weights = drawn(*positions.shape) % 3
    [found] = torch.autograd.grad(function(x), x, contiguous(weights, dtype))
    assert_equal(found, np.bincount(positions.ravel(), weights.ravel(), x.numel() + 1)[1:].reshape(shape))


@EACH_SIZE
@pytest.mark.parametrize("shape", [(37, 35), (5, 4, 3), (3, 3001, 2), (300, 4, 67), (2, 2, 2, 2, 3, 701), (19, 8200)])
def test_any_order_of_dimensions_can_be_packed_and_flipped(shape, dtype):
    values, rng = drawn(*shape, dtype=dtype), np.random.default_rng(1)
    x = contiguous(values, dtype)
    for _ in range(6):
        order, dims = rng.permutation(len(shape)).tolist(), np.flatnonzero(rng.random(len(shape)) < 0.5).tolist()
        assert_equal(x.permute(order).contiguous(), values.transpose(order))
        assert_equal(x.flip(dims), np.flip(values, dims))


@EACH_SIZE
@pytest.mark.parametrize("shape", [(530, 301), (17, 5000), (5000, 17), (3, 129, 257)])
def test_a_transpose_of_many_tiles(shape, dtype):
    values = drawn(*shape, dtype=dtype)
    for layout in contiguous, gapped:
        assert_equal(layout(values, dtype).mT.contiguous(), values.mT)


@pytest.mark.parametrize("with_replacement", [False, True])
def test_combinations(with_replacement):
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    for count in 1, 2, 5, 9:
        found = torch.combinations(gapped(np.arange(9), torch.int16), count, with_replacement)
        assert_equal(found, list(choose(range(9), count)))


def test_the_gradient_of_many_combinations():
    x = torch.zeros(700, dtype=torch.float64, requires_grad=True)
    pairs = torch.combinations(x, 2)
    pairs.backward(torch.tensor([1.0, 3.0], dtype=torch.float64).expand_as(pairs))
    assert_equal(x.grad, (699 - np.arange(700)) + 3.0 * np.arange(700))


@EACH_SIZE
def test_rows_of_any_length_and_step_are_copied_and_filled(dtype):
    values = drawn(70, 290, dtype=dtype)
    for length, step in itertools.product([1, 2, 3, 5, 9, 17, 33, 65], [1, 2, 3, 4]):
        window, x, expected = np.s_[1:, 3 : 3 + length * step : step], contiguous(values, dtype), values.copy()
        assert_equal(x[window].contiguous(), values[window])
        assert_equal(x[window].flip(0, 1), values[window][::-1, ::-1])
        assert_equal(x[:, :length].index_select(0, torch.tensor([69, 0])), values[[69, 0], :length])
        x[window] = expected[window] = 7
        assert_equal(x, expected)
    assert_equal(contiguous(values, dtype).flatten()[::2].flip(0), values.ravel()[::2][::-1])


@EACH_SIZE
@EACH_LAYOUT
def test_repeats(dtype, layout):
    values = drawn(150, 230, dtype=dtype)
    x = layout(values, dtype)
    for count, dim in itertools.product([2, 3, 4, 5, 9], [0, 1]):
        assert_equal(x.repeat_interleave(count, dim), values.repeat(count, dim))
    assert_equal(x.repeat(2, 1, 3), np.tile(values, (2, 1, 3)))
    for most in 2, 40:
        counts = np.random.default_rng(0).integers(0, most, values.size)
        assert_equal(x.repeat_interleave(torch.from_numpy(counts)), values.repeat(counts))
        assert_equal(x.repeat_interleave(torch.from_numpy(counts[:230]).int(), 1), values.repeat(counts[:230], 1))


@EACH_LAYOUT
@pytest.mark.parametrize(("count", "shape"), [(3, (70, 900)), (900, (5, 19)), (40, (3, 40, 50)), (70_000, ())])
def test_joining(count, shape, layout):
    values = drawn(count, *shape)
    parts = layout(values, torch.float32).unbind()
    for dim in range(len(shape) + 1):
        assert_equal(torch.stack(parts, dim), np.stack(values, dim))
    for dim in range(len(shape)):
        assert_equal(torch.cat([*parts, parts[0].double()], dim), np.concatenate([*values, values[0]], dim))


@EACH_LAYOUT
def test_rolling(layout):
    values = drawn(3, 130, 410)
    assert_equal(layout(values, torch.float32).roll([1, -50, 3], [0, 1, 2]), np.roll(values, [1, -50, 3], [0, 1, 2]))


def padded(values, amounts, mode):
    """Negative amounts cut, which the modes that mirror or repeat do last."""
    pairs = np.reshape([*amounts, *[0] * (2 * values.ndim - len(amounts))], (-1, 2))[::-1]
    window = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)
    if mode in ("constant", "circular"):
        return np.pad(values[window], pairs.clip(0), MODES[mode])
    return np.pad(values, pairs.clip(0), MODES[mode])[window]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("amounts", [(2, 3, 1, 4), (-2, 3, 4, -1), (0, 0, 1, 0, 2, 2), (-1, -3)])
@pytest.mark.parametrize("shape", [(2, 3, 6, 7), (2, 20, 50, 61), (1, 3, 30, 1100)])
def test_padding(shape, amounts, mode):
    values = drawn(*shape)
    for layout in torch.contiguous_format, torch.channels_last:
        x = contiguous(values, torch.float32).contiguous(memory_format=layout)
        assert_equal(F.pad(x, amounts, mode), padded(values, amounts, mode))
    for dtype in torch.float32, torch.bfloat16:
        assert_gradient_follows_positions(
            lambda x: F.pad(x, amounts, mode), lambda x: padded(x, amounts, mode), *shape, dtype=dtype
        )


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_a_cut_may_reach_into_the_other_margin(mode):
    values = drawn(1, 2, 5)
    assert_equal(F.pad(torch.from_numpy(values), (-6, 4), mode), padded(values, (-6, 4), mode))
    assert_gradient_follows_positions(lambda x: F.pad(x, (4, -6), mode), lambda x: padded(x, (4, -6), mode), 1, 2, 5)


@EACH_SIZE
@EACH_LAYOUT
def test_triangles(dtype, layout):
    values = drawn(3, 170, 140, dtype=dtype)
    for name, diagonal in itertools.product(["tril", "triu"], [-500, -3, 0, 150]):
        x, expected = layout(values, dtype), getattr(np, name)(values, diagonal)
        assert_equal(getattr(x, name)(diagonal), expected)
        assert_equal(getattr(x, f"{name}_")(diagonal), expected)


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_the_positions_of_a_triangle(name):
    for rows, columns, diagonal in [(400, 300, -7), (30, 900, 5), (5, 5, -9), (5, 5, 9)]:
        assert_equal(getattr(torch, name)(rows, columns, diagonal), getattr(np, name)(rows, diagonal, columns))


def test_the_empty_rows_of_a_triangle_take_no_time():
    assert torch.tril_indices(2**50, 3, 1 - 2**50).tolist() == [[2**50 - 1], [0]]
    assert torch.triu_indices(2**50, 1).tolist() == [[0], [0]]


@pytest.mark.parametrize("factor", [2, 3])
def test_shuffles_keep_channels_last(factor):
    x = contiguous(drawn(3, 2 * factor**2, 40, 150), torch.float32)
    last = x.contiguous(memory_format=torch.channels_last)
    for shuffle in F.pixel_shuffle, F.channel_shuffle:
        assert shuffle(last, factor).is_contiguous(memory_format=torch.channels_last)
        assert shuffle(last, factor).equal(shuffle(x, factor))
    assert F.pixel_unshuffle(F.pixel_shuffle(last, factor), factor).equal(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex128])
@pytest.mark.parametrize(("dim", "size", "step"), [(1, 3, 1), (1, 40, 3), (0, 7, 2)])
def test_overlapping_windows_add_their_gradients(dim, size, step, dtype):
    def windows(x):
        return np.lib.stride_tricks.sliding_window_view(x, size, dim)[(slice(None),) * dim + (np.s_[::step],)]

    assert_gradient_follows_positions(lambda x: x.unfold(dim, size, step), windows, 90, 500, dtype=dtype)
