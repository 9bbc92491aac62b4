"""The assertions and random inputs of `testing`."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest

import rtensor as torch

assert_close = torch.testing.assert_close


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [(torch.float16, 1.001, 1.01), (torch.float32, 1.00001, 1.0001), (torch.float64, 1 + 1e-7, 1 + 1e-6)],
)
def test_default_tolerances(dtype: torch.dtype, near: float, far: float) -> None:
    one = torch.ones(1, dtype=dtype)
    assert_close(torch.tensor([near], dtype=dtype), one)
    with pytest.raises(AssertionError, match="not close"):
        assert_close(torch.tensor([far], dtype=dtype), one)


def test_large_integers_are_compared_exactly() -> None:
    with pytest.raises(AssertionError, match="not equal"):
        assert_close(torch.tensor([2**60]), torch.tensor([2**60 + 1]))


def test_message_locates_the_worst_elements() -> None:
    actual, expected = torch.tensor([[1.0, 12.0], [2.0, 4.0]]), torch.tensor([[1.0, 10.0], [1.0, 4.0]])
    with pytest.raises(AssertionError) as caught:
        assert_close({"a": [0, actual]}, {"a": (0, expected)})
    assert str(caught.value) == (
        "Tensor-likes are not close!\n\n"
        "Mismatched elements: 2 / 4 (50.0%)\n"
        "Greatest absolute difference: 2.0 at index (0, 1) (up to 1e-05 allowed)\n"
        "Greatest relative difference: 1.0 at index (1, 0) (up to 1.3e-06 allowed)\n\n"
        "The failure occurred for item ['a'][1]"
    )


@pytest.mark.parametrize("nan", [math.nan, torch.tensor(math.nan), np.array([math.nan])])
def test_equal_nan(nan: Any) -> None:
    assert_close(nan, nan, equal_nan=True)
    with pytest.raises(AssertionError):
        assert_close(nan, nan)


def test_attributes() -> None:
    ones = torch.ones(2, 2)
    assert_close(ones, ones.t())
    assert_close(ones, ones.double() + 1e-6, check_dtype=False)
    for other, attribute in [(ones[0], "shape"), (ones.double(), "dtype"), (ones.t(), "stride")]:
        with pytest.raises(AssertionError, match=attribute):
            assert_close(ones, other, check_stride=True)


def test_numbers() -> None:
    assert_close([1.0, np.float32(2), math.inf, None, True, 1j], [1 + 1e-9, 2.0, math.inf, None, True, 1j])
    assert_close(1, 1.0, check_dtype=False)
    assert_close(10, 11, rtol=0.1, atol=0)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [(1, 2), (1, 1.0), (1.0, math.inf), (True, False), (None, 0), ([1], [1, 1]), ({"a": 1}, {"b": 1})],
)
def test_mismatches(actual: Any, expected: Any) -> None:
    with pytest.raises(AssertionError):
        assert_close(actual, expected)


def test_custom_message() -> None:
    with pytest.raises(AssertionError, match=r"^mine$"):
        assert_close(1, 2, msg="mine")
    with pytest.raises(AssertionError, match=r"^mine: Scalars"):
        assert_close(1, 2, msg=lambda text: f"mine: {text}")


def test_misuse() -> None:
    with pytest.raises(ValueError, match="both rtol and atol"):
        assert_close(1.0, 1.0, rtol=0.1)
    for actual, expected in [("a", "a"), (True, 1), (torch.ones(()), 1.0), (torch.ones(1), np.ones(1))]:
        with pytest.raises(TypeError, match="assert_close"):
            assert_close(actual, expected)
    with pytest.raises(TypeError, match="assert_close"):
        assert_close(torch.nn.Parameter(torch.ones(1)), torch.ones(1), allow_subclasses=False)


@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)],
)
def test_other_layouts(convert):
    assert_close(convert(torch.eye(2)), convert(torch.eye(2)))
    with pytest.raises(AssertionError, match="Mismatched elements: 2 / 4"):
        assert_close(convert(torch.eye(2)), convert(torch.ones(2, 2)))
    with pytest.raises(AssertionError, match=r"'(layout|is_quantized)' do not match"):
        assert_close(convert(torch.eye(2)), torch.eye(2))


def test_layouts_may_differ():
    assert_close(torch.eye(2).to_sparse(), torch.eye(2), check_layout=False)


def test_meta_tensors_are_compared_by_their_attributes() -> None:
    assert_close(torch.empty(2, device="meta"), torch.empty(2, device="meta"))
    with pytest.raises(AssertionError, match="shape"):
        assert_close(torch.empty(2, device="meta"), torch.empty(3, device="meta"))


def test_assert_allclose_is_more_lenient() -> None:
    torch.testing.assert_allclose(torch.tensor([1.00005, math.nan]), [1, math.nan])
    torch.testing.assert_allclose(np.ones(2), torch.ones(2))
    with pytest.raises(AssertionError, match="not close"):
        torch.testing.assert_allclose(torch.tensor([1.001]), [1])
    with pytest.raises(AssertionError, match="my words"):
        torch.testing.assert_allclose(1.00005, 1, 0, 1e-6, msg="my words")


@pytest.mark.parametrize(
    ("dtype", "bounds", "values"),
    [
        (torch.bool, {}, [0, 1]),
        (torch.uint8, {}, range(10)),
        (torch.int64, {}, range(-9, 10)),
        (torch.int8, {"low": 124.5, "high": math.inf}, [125, 126, 127]),
        (torch.int32, {"low": -1, "high": 2, "exclude_zero": True}, [-1, 1]),
    ],
)
def test_make_tensor_draws_every_integer(dtype: torch.dtype, bounds: dict[str, Any], values: list[int]) -> None:
    made = torch.testing.make_tensor(20, 50, dtype=dtype, device="cpu", **bounds)
    assert (made.shape, made.dtype, made.unique().tolist()) == ((20, 50), dtype, list(values))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64, torch.complex64])
def test_make_tensor_fills_the_range(dtype: torch.dtype) -> None:
    for limit, bounds in (9, {}), (torch.finfo(dtype).max, {"low": -math.inf, "high": math.inf}):
        made = torch.testing.make_tensor((1000,), dtype=dtype, device="cpu", **bounds)
        parts = made.imag if dtype.is_complex else made
        assert -limit <= parts.min().item() < -0.9 * limit
        assert 0.9 * limit < parts.max().item() <= limit


def test_make_tensor_layouts_and_refusals() -> None:
    make = partial(torch.testing.make_tensor, 2, 3, 4, 5, dtype=torch.float32, device="cpu")
    gapped = make(noncontiguous=True, requires_grad=True)
    assert (gapped.stride(), gapped.is_leaf, gapped.requires_grad) == ((120, 40, 10, 2), True, True)
    assert make(memory_format=torch.channels_last).stride() == (60, 1, 15, 3)
    refused: list[dict[str, Any]] = [
        {"low": 2, "high": 1},
        {"low": math.nan},
        {"dtype": torch.uint8, "high": -1},
        {"dtype": torch.int64, "requires_grad": True},
        {"noncontiguous": True, "memory_format": torch.channels_last},
    ]
    for arguments in refused:
        with pytest.raises(ValueError, match="make_tensor: expected"):
            make(**arguments)
