"""Assertions, and the arithmetic of sizes, as code that is written for a compiler spells them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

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
    _check_with(error_type, cond.is_meta or bool(cond.all()), message)


def _check_is_size(i: int, message: _Message = None, *, max: int | None = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


def _assert_async(input: Tensor, assert_msg: str = "_assert_async: expected a value that is not zero, got 0") -> None:
    _check(input.is_meta or bool(input), lambda: assert_msg)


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
