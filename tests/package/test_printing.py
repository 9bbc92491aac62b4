"""The text of tensors."""

import math
from collections.abc import Iterator
from typing import Any

import pytest

import rtensor as torch


@pytest.fixture(autouse=True)
def _restore_settings() -> Iterator[None]:
    yield
    torch.set_printoptions(profile="default")
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("data", "dtype", "text"),
    [
        (4.0, torch.float32, "tensor(4.)"),
        ([0.25, -12.0], torch.float32, "tensor([  0.2500, -12.0000])"),
        ([0.0, -0.0], torch.float32, "tensor([0., -0.])"),
        ([2.0, 4096.0], torch.float32, "tensor([2.0000e+00, 4.0960e+03])"),
        ([math.nan, -math.inf, 1.5], torch.float32, "tensor([   nan,   -inf, 1.5000])"),
        ([math.inf, 100.0], torch.float64, "tensor([ inf, 100.], dtype=rtensor.float64)"),
        ([0.1], torch.bfloat16, "tensor([0.1001], dtype=rtensor.bfloat16)"),
        ([[True], [False]], torch.bool, "tensor([[ True],\n        [False]])"),
        ([-100, 5], torch.int8, "tensor([-100,    5], dtype=rtensor.int8)"),
        ([2**64 - 1], torch.uint64, "tensor([18446744073709551615], dtype=rtensor.uint64)"),
        ([1 + 0.5j, -20 - 3j], torch.complex64, "tensor([  1.+0.5000j, -20.-3.0000j])"),
        (2j, torch.complex128, "tensor(0.+2.j, dtype=rtensor.complex128)"),
        ([], torch.float32, "tensor([])"),
        ([[], []], torch.int64, "tensor([], size=(2, 0), dtype=rtensor.int64)"),
    ],
)
def test_values(data: Any, dtype: torch.dtype, text: str) -> None:
    tensor = torch.tensor(data, dtype=dtype)
    assert repr(tensor) == str(tensor) == text


def test_default_dtype_is_not_named() -> None:
    torch.set_default_dtype(torch.float64)
    assert repr(torch.ones(1)) == "tensor([1.])"
    assert repr(torch.ones(1, dtype=torch.complex128)) == "tensor([1.+0.j])"
    assert repr(torch.ones(1, dtype=torch.float32)) == "tensor([1.], dtype=rtensor.float32)"


def test_autograd_suffixes() -> None:
    leaf = torch.ones(2, requires_grad=True)
    result = leaf.exp()
    assert result.grad_fn is not None
    assert repr(leaf) == "tensor([1., 1.], requires_grad=True)"
    assert repr(result) == f"tensor([2.7183, 2.7183], grad_fn=<{result.grad_fn.name()}>)"


def test_elements_and_suffixes_wrap() -> None:
    torch.set_printoptions(linewidth=20)
    assert (
        repr(torch.arange(6, dtype=torch.int32)) == "tensor([0, 1, 2, 3,\n        4, 5],\n       dtype=rtensor.int32)"
    )


def test_hidden_elements_do_not_affect_a_summary() -> None:
    values = torch.ones(5000)
    values[2500] = 1e-9
    assert repr(values) == "tensor([1., 1., 1.,  ..., 1., 1., 1.])"


def test_summary_reads_only_what_it_shows() -> None:
    torch.set_printoptions(edgeitems=1)
    huge = torch.tensor(7).expand(10**6, 1, 10**6)
    assert repr(huge) == "tensor([[[7,  ..., 7]],\n\n        ...,\n\n        [[7,  ..., 7]]])"


def test_profiles_and_overrides() -> None:
    third = torch.tensor([1 / 3])
    torch.set_printoptions(profile="short")
    assert repr(third) == "tensor([0.33])"
    torch.set_printoptions(profile="short", precision=3, sci_mode=True)
    assert repr(third) == "tensor([3.333e-01])"
    torch.set_printoptions(profile="full", linewidth=math.inf)
    assert repr(torch.ones(1500, dtype=torch.int64)) == f"tensor({[1] * 1500})"


@pytest.mark.parametrize(
    ("options", "error"),
    [({"profile": "long"}, ValueError), ({"edgeitems": -1}, ValueError), ({"linewidth": "wide"}, TypeError)],
)
def test_bad_options_change_nothing(options: dict[str, Any], error: type[Exception]) -> None:
    with pytest.raises(error, match="set_printoptions"):
        torch.set_printoptions(precision=1, **options)
    assert repr(torch.tensor(0.5)) == "tensor(0.5000)"


def test_options_for_a_block() -> None:
    x = torch.tensor([0.123456])
    with pytest.raises(KeyError), torch._tensor_str.printoptions(precision=2):
        assert (repr(x), torch._tensor_str.PRINT_OPTS.precision) == ("tensor([0.12])", 2)
        raise KeyError
    assert repr(x) == "tensor([0.1235])"
