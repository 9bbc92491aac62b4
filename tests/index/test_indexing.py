"""Square brackets, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import rtensor as torch

SHAPE = (3, 4, 2)


def pair():
    array = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    return array, torch.tensor(array)


def steps_forward(key):
    items = key if isinstance(key, tuple) else (key,)
    return all((item.step or 1) > 0 for item in items if isinstance(item, slice))


basic = npst.basic_indices(SHAPE, allow_newaxis=True).filter(steps_forward)
positions = npst.integer_array_indices(SHAPE, result_shape=npst.array_shapes(max_dims=2, max_side=3))
masks = st.integers(1, 3).flatmap(lambda ndim: npst.arrays(bool, SHAPE[:ndim]))
separated = positions.map(lambda key: (key[0], slice(1, None), key[2].tolist()))


@settings(max_examples=200)
@given(basic | positions | masks | separated)
def test_reading_and_writing(key):
    array, tensor = pair()
    assert (tensor[key].shape, tensor[key].tolist()) == (array[key].shape, array[key].tolist())
    array[key] = tensor[key] = -1
    assert tensor.tolist() == array.tolist()


@pytest.mark.parametrize(
    "key",
    [
        np.int8(-1),
        np.array(1),
        range(2),
        [],
        [np.int64(2)],
        np.array([2], np.int16),
        slice(-(2**70), 2**70, 2**70),
        True,
    ],
)
def test_other_objects_as_indices(key):
    array, tensor = pair()
    assert (tensor[key].shape, tensor[key].tolist()) == (array[key].shape, array[key].tolist())


def test_a_list_of_lists_stands_for_a_tuple_as_in_pytorch():
    array, tensor = pair()
    with pytest.warns(UserWarning, match="use a tuple"):
        assert tensor[[[0, 1], [2, 3]]].tolist() == array[[0, 1], [2, 3]].tolist()


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (3, IndexError),
        (2**70, IndexError),
        (1.0, IndexError),
        ("a", IndexError),
        ([0.5], IndexError),
        (np.array([2**64 - 1], np.uint64), IndexError),
        ((..., ...), IndexError),
        (slice(None, None, 0), ValueError),
        (slice(0.5), TypeError),
    ],
)
def test_bad_indices(key, error):
    with pytest.raises(error):
        pair()[1][key]


def test_assigning_an_array():
    array, tensor = pair()
    array[1] = tensor[1] = np.array([7, 8])
    assert tensor.tolist() == array.tolist()


def test_iteration():
    array, tensor = pair()
    assert [row.tolist() for row in tensor] == array.tolist()
    assert 23 in tensor and 24 not in tensor
    with pytest.raises(TypeError, match="0-dim"):
        iter(tensor[0, 0, 0])
    with pytest.raises(TypeError):
        del tensor[0]


def test_where_takes_a_condition_of_bytes():
    x = torch.ones(3, requires_grad=True)
    (y := torch.where(torch.tensor([2, 0, 1], dtype=torch.uint8), x, -1)).sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, -1, 1], [1, 0, 1])
