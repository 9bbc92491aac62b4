"""Slices that run backwards, compared with NumPy's."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtensor as torch

SHAPE = (3, 4, 5)
BOUNDS = st.none() | st.integers(-7, 7)
SLICES = st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([-1, -2, -3, -9, 1, 2]))


def positions(size):
    """Two distinct ones, so that any two lists broadcast and no element is written twice."""
    return st.lists(st.integers(0, size - 1), min_size=2, max_size=2, unique=True).map(np.array)


@st.composite
def subscripts(draw):
    """Integers never meet tensors, since NumPy and PyTorch order the dimensions of that case differently."""
    if draw(st.booleans()):
        items = [draw(SLICES | st.integers(-size, size - 1)) for size in SHAPE]
    else:
        items = [draw(SLICES | positions(size)) for size in SHAPE]
    items = items[: draw(st.integers(1, 3))]
    items.insert(draw(st.integers(0, len(items))), None)
    return (*items, ...)


def converted(subscript):
    return tuple(torch.tensor(item) if isinstance(item, np.ndarray) else item for item in subscript)


def counting(shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


@settings(max_examples=200)
@given(subscripts(), st.integers(0, 3))
def test_reading_writing_and_their_gradients(subscript, broadcast_dims):
    array, ours = counting(SHAPE), converted(subscript)
    x = torch.tensor(array, requires_grad=True)
    assert x[ours].shape == array[subscript].shape and x[ours].tolist() == array[subscript].tolist()

    weights, spread = counting(array[subscript].shape), np.zeros(SHAPE)
    spread[subscript] = weights
    assert torch.autograd.grad(x[ours], x, torch.tensor(weights))[0].tolist() == spread.tolist()

    values = torch.tensor(-counting(weights.shape[broadcast_dims:]), requires_grad=True)
    written, expected, kept = x.clone(), array.copy(), array.copy()
    written[ours] = values
    expected[subscript], kept[subscript] = values.detach().numpy(), 0
    assert written.tolist() == expected.tolist()
    x_grad, values_grad = torch.autograd.grad(written, [x, values], torch.tensor(array))
    assert x_grad.tolist() == kept.tolist()
    assert values_grad.tolist() == array[subscript].sum(tuple(range(weights.ndim - values.ndim))).tolist()


def test_with_a_mask():
    array, mask = counting(SHAPE), np.array([True, False, True, True])
    x = torch.tensor(array)
    assert x[::-1, torch.tensor(mask), ::-2].tolist() == array[::-1, mask, ::-2].tolist()
    x[::-1, torch.tensor(mask), ::-2], array[::-1, mask, ::-2] = torch.arange(3.0).double(), np.arange(3)
    assert x.tolist() == array.tolist()


LOST_WRITES = [
    "x[::-1].zero_()",
    "x[::-1][0] = 9",
    "x[::-1][0] += 1",
    "x[:, ::-1].T[1:].mul_(2)",
    "x[::-1][x > 0] = 1",
    "x[::-1][[0]] = 1",
    "x[::-1].view(-1).detach().data.fill_(1)",
    "y = x[::-1]; y += 1",
    "for row in x[::-1]: row -= 1",
    "for row in reversed(x): row.clamp_(max=0)",
    "torch.neg(x, out=x[::-1])",
    "torch.mm(x, x, out=x[::-1])",
    "torch.nn.functional.relu(x[::-1], inplace=True)",
    "torch.nn.init.normal_(x[::-1])",
    "x[::-1].numpy()[0] = 9",
    "np.from_dlpack(x[::-1])[0] = 9",
    "x[::-1].storage()[0] = 9",
]


@pytest.mark.parametrize("write", LOST_WRITES)
def test_a_write_to_the_copy_is_refused(write):
    x = torch.tensor([[0.0, 1], [2, 3]])
    with pytest.raises((RuntimeError, ValueError), match="read-only"):
        exec(write, {"x": x, "torch": torch, "np": np})
    assert x.tolist() == [[0, 1], [2, 3]]


def test_copies_of_the_copy_are_writable():
    x = torch.arange(3.0)
    for copy in x[::-1].clone(), x[::-1].contiguous(), x.flip(0), x[::-1] * 1:
        assert copy.add_(1).tolist() == [3, 2, 1]
    assert x.tolist() == [0, 1, 2]


def test_an_older_dlpack_consumer_can_read_the_copy():
    assert torch.from_dlpack(torch.arange(3)[::-1].__dlpack__()).tolist() == [2, 1, 0]


def test_a_reversed_gradient_can_be_added_to():
    x = torch.zeros(3, requires_grad=True)
    for _ in range(2):
        x.backward(torch.arange(3.0)[::-1])
    assert x.grad.tolist() == [4, 2, 0]


KNOWS_TEMPORARIES = sys.version_info < (3, 14)
augments = pytest.mark.skipif(not KNOWS_TEMPORARIES, reason="a slice with no name looks like a local variable")


@pytest.mark.skipif(KNOWS_TEMPORARIES, reason="it needs Python 3.14")
def test_an_augmented_assignment_is_refused_where_it_could_be_lost():
    x = torch.arange(3)
    with pytest.raises(RuntimeError, match="negative step"):
        x[::-1] += 1
    x[::-1] = x[::-1] + 1
    assert x.tolist() == [1, 2, 3]


@augments
def test_the_gradient_of_an_augmented_assignment():
    x, scale = torch.tensor([1.0, 2, 3], requires_grad=True), torch.tensor([4.0, 5], requires_grad=True)
    y = x.clone()
    y[::-2] *= scale
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), scale.grad.tolist()) == ([5, 2, 12], [5, 1, 4], [3, 1])


def test_a_source_may_overlap():
    x = torch.arange(5)
    x[::-1] = x
    assert x.tolist() == [4, 3, 2, 1, 0]


@augments
def test_an_augmented_assignment():
    x = torch.tensor([4, 3, 2, 1, 0])
    x[::-2] += torch.tensor([10, 20, 30])
    x[3:0:-2] = 7
    assert x.tolist() == [34, 7, 22, 7, 10]


@pytest.mark.parametrize("huge", [2**63 - 1, 2**63, 2**70])
def test_huge_bounds_and_steps(huge):
    for item in slice(None, None, -huge), slice(huge, -huge, -1), slice(-huge, huge, -1):
        assert torch.arange(4)[item].tolist() == list(range(4))[item]


def test_a_value_of_the_wrong_shape_changes_nothing():
    x = torch.arange(4)
    with pytest.raises(RuntimeError):
        x[::-1] = torch.arange(3)
    assert x.tolist() == [0, 1, 2, 3]
