"""Assertions, and the arithmetic of sizes, as code that is written for a compiler spells them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from rtensor import _C, _host
from rtensor._C import Tensor

_Message = Callable[[], object] | None


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error_type: type[Exception], cond: object, message: _Message = None) -> None:
    if not isinstance(cond, bool):
        raise TypeError(f"_check: expected a bool, got {type(cond).__name__}")
    if not cond:
        raise error_type(str(message()) if message else "_check: expected a condition that holds, got False")


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: _Message = None) -> None:
    _check_with(error_type, not _host.is_violated(cond), message)


def _check_is_size(i: int, message: _Message = None, *, max: int | None = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


def _assert_async(input: Tensor, assert_msg: str = "_assert_async: expected a value that is not zero, got 0") -> None:
    _check(input.is_meta or bool(input), lambda: assert_msg)


def _assert_scalar(self: object, assert_msg: str) -> None:
    _check(bool(self), lambda: assert_msg)


def _assert_tensor_metadata(
    a: Tensor, size: Any = None, stride: Any = None, dtype: Any = None, *, device: Any = None, layout: Any = None
) -> None:
    for name, expected, found in (
        ("size", None if size is None else tuple(size), tuple(a.shape)),
        ("stride", None if stride is None else tuple(stride), None if stride is None else a.stride()),
        ("dtype", dtype, a.dtype),
        ("device", None if device is None else _C.device(device).type, a.device.type),
        ("layout", layout, a.layout),
    ):
        if expected is not None and expected != found:
            raise RuntimeError(f"_assert_tensor_metadata: expected the {name} {expected}, got {found}")


def sym_constrain_range(size: int, *, min: int | None = None, max: int | None = None) -> None:
    """Raise RuntimeError unless `min <= size <= max`."""
    if (min is not None and size < min) or (max is not None and size > max):
        raise RuntimeError(f"sym_constrain_range: expected a number from {min} to {max}, got {size}")


def sym_constrain_range_for_size(size: int, *, min: int | None = None, max: int | None = None) -> None:
    """`sym_constrain_range`, where `min` is 0 by default."""
    sym_constrain_range(size, min=min or 0, max=max)


_check = functools.partial(_check_with, RuntimeError)
_check_index = functools.partial(_check_with, IndexError)
_check_type = functools.partial(_check_with, TypeError)
_check_value = functools.partial(_check_with, ValueError)
_check_tensor_all = functools.partial(_check_tensor_all_with, RuntimeError)

sym_float, sym_int, sym_not, sym_sum = float, int, operator.not_, sum


def sym_max(a: float, b: float) -> float:
    """The greater of two numbers, as a float if either is one."""
    return type(a + b)(max(a, b))


def sym_min(a: float, b: float) -> float:
    """The lesser of two numbers, as a float if either is one."""
    return type(a + b)(min(a, b))


def sym_ite(b: bool, t: Any, f: Any) -> Any:
    """`t` if `b` holds, and otherwise `f`."""
    return t if b else f
