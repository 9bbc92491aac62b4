"""Assertions and random inputs for tests of numerical code."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import rtensor
from rtensor import Tensor

__all__ = ["assert_allclose", "assert_close", "make_tensor"]

# (rtol, atol). Every other dtype is compared exactly.
_TOLERANCES = {
    rtensor.float16: (1e-3, 1e-5),
    rtensor.bfloat16: (1.6e-2, 1e-5),
    rtensor.float32: (1.3e-6, 1e-5),
    rtensor.float64: (1e-7, 1e-7),
    rtensor.complex32: (1e-3, 1e-5),
    rtensor.complex64: (1.3e-6, 1e-5),
    rtensor.complex128: (1e-7, 1e-7),
}
_ALLCLOSE_TOLERANCES = {rtensor.float16: (1e-3, 1e-3), rtensor.float32: (1e-4, 1e-5), rtensor.float64: (1e-5, 1e-8)}


class _Checks(NamedTuple):
    tolerances: tuple[float, float] | None
    equal_nan: bool
    device: bool
    dtype: bool
    layout: bool
    stride: bool
    allow_subclasses: bool

    def tolerances_for(self, *dtypes: rtensor.dtype) -> tuple[float, float]:
        if self.tolerances is not None:
            return self.tolerances
        rtols, atols = zip(*(_TOLERANCES.get(dtype, (0.0, 0.0)) for dtype in dtypes), strict=True)
        return max(rtols), max(atols)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    The two are tensors, NumPy arrays, numbers or None, or sequences and mappings of those, nested to any depth. A
    tensor on `meta` has no values, so only its attributes are compared.

    Args:
        allow_subclasses: Whether one of two tensors may be of a subclass of the other's type.
        rtol: Relative tolerance. Give both tolerances, or neither to get those of the less precise dtype.
        atol: Absolute tolerance.
        equal_nan: Whether two NaNs are close.
        check_device: Whether the devices must match. If they differ, values are compared on the CPU.
        check_dtype: Whether the dtypes must match. If they differ, values are compared in a common one.
        check_layout: Whether the layouts must match. Sparse and quantized tensors are compared as dense ones.
        check_stride: Whether the strides must match.
        msg: The message of a failure, or a function that makes it from the usual one.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if (rtol is None) != (atol is None):
        raise ValueError(f"assert_close: expected both rtol and atol or neither, got rtol={rtol} and atol={atol}")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    if tolerances is not None and min(tolerances) < 0:
        raise RuntimeError(f"assert_close: expected tolerances of at least 0, got rtol={rtol} and atol={atol}")
    checks = _Checks(tolerances, equal_nan, check_device, check_dtype, check_layout, check_stride, allow_subclasses)
    for path, problem in _problems(actual, expected, "", checks):
        text = f"{problem}\n\nThe failure occurred for item {path}" if path else problem
        raise AssertionError(text if msg is None else msg(text) if callable(msg) else msg)


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older `assert_close`: it makes tensors of other data, lets dtypes differ, and has wider tolerances."""
    __tracebackhide__ = True
    actual = actual if isinstance(actual, Tensor) else rtensor.tensor(actual)
    expected = expected if isinstance(expected, Tensor) else rtensor.tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        rtol, atol = map(max, *(_ALLCLOSE_TOLERANCES.get(tensor.dtype, (0.0, 0.0)) for tensor in (actual, expected)))
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg or None)


def make_tensor(
    *shape: int | Sequence[int],
    dtype: rtensor.dtype,
    device: str | rtensor.device,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: rtensor.memory_format | None = None,
) -> Tensor:
    """A tensor of values that are uniform on `[low, high)`, as far as the dtype reaches.

    Args:
        low: By default -9.
        high: By default 9 for a floating or complex dtype, and otherwise 10.
        noncontiguous: Whether to leave a gap after each element.
        exclude_zero: Whether to replace each zero by 1, or by the dtype's least normal number.
    """
    size: Any = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
    is_exact = not (dtype.is_floating_point or dtype.is_complex)
    if noncontiguous and memory_format is not None:
        raise ValueError(f"make_tensor: expected noncontiguous or a memory_format, got both, with {memory_format}")
    if requires_grad and is_exact:
        raise ValueError(f"make_tensor: expected a floating or complex dtype with requires_grad, got {dtype}")
    start, end = -9 if low is None else low, (10 if is_exact else 9) if high is None else high
    if not (start < end or (start == end and not is_exact)):
        raise ValueError(f"make_tensor: expected low below high, got low={start} and high={end}")
    least, most = _reach(dtype)
    if end < least or start > most:
        raise ValueError(f"make_tensor: expected a range that {dtype} reaches, got low={start} and high={end}")

    tensor = rtensor.empty(size, dtype=dtype, device=device)
    if is_exact:
        stop = min(end, most + 1, rtensor.iinfo(rtensor.int64).max)
        tensor.random_(math.ceil(max(start, least)), math.ceil(stop))
        small: complex = 1
    else:
        start, end = max(start, least), min(end, most)
        parts = rtensor.view_as_real(tensor) if dtype.is_complex else tensor
        if end - start <= most:
            parts.uniform_(start, end)
        else:  # the width itself is beyond the dtype
            parts.uniform_(start / 2, end / 2).mul_(2)
        small = rtensor.finfo(dtype).tiny * (1 + 1j if dtype.is_complex else 1)
    if exclude_zero:
        tensor.masked_fill_(tensor == 0, small)
    if noncontiguous and tensor.numel() > 1:
        tensor = tensor.repeat_interleave(2, dim=-1)[..., ::2].detach()
    elif memory_format is not None:
        tensor = tensor.clone(memory_format=memory_format)
    return tensor.requires_grad_(requires_grad)


def _reach(dtype: rtensor.dtype) -> tuple[float, float]:
    if dtype is rtensor.bool:
        return 0, 1
    limits = rtensor.finfo(dtype) if dtype.is_floating_point or dtype.is_complex else rtensor.iinfo(dtype)
    return limits.min, limits.max


def _problems(actual: Any, expected: Any, path: str, checks: _Checks) -> Iterator[tuple[str, str]]:
    """Each mismatch, as the subscripts that lead to it and a description."""
    pair = actual, expected
    if all(isinstance(item, Sequence) and not isinstance(item, str) for item in pair):
        if len(actual) != len(expected):
            yield path, f"The length of the sequences mismatch: {len(actual)} != {len(expected)}"
            return
        for index, (left, right) in enumerate(zip(actual, expected, strict=True)):
            yield from _problems(left, right, f"{path}[{index}]", checks)
    elif all(isinstance(item, Mapping) for item in pair):
        missing = [key for key in expected if key not in actual]
        extra = [key for key in actual if key not in expected]
        if missing or extra:
            yield path, f"The keys of the mappings do not match: actual lacks {missing} and has {extra} in addition"
            return
        for key in actual:
            yield from _problems(actual[key], expected[key], f"{path}[{key!r}]", checks)
    elif problem := _compare(_unwrap(actual), _unwrap(expected), path, checks):
        yield path, problem


def _unwrap(item: Any) -> Any:
    """A NumPy scalar as a Python number, and anything else as it is."""
    return item.item() if any(base.__name__ == "generic" for base in type(item).__mro__) else item


def _compare(actual: Any, expected: Any, path: str, checks: _Checks) -> str | None:
    pair = actual, expected
    if actual is None or expected is None:
        return None if actual is expected else f"None mismatch: {actual} is not {expected}"
    if all(isinstance(item, bool) for item in pair):
        return None if actual is expected else f"Booleans mismatch: {actual} is not {expected}"
    if all(isinstance(item, int | float | complex) and not isinstance(item, bool) for item in pair):
        return _compare_numbers(actual, expected, checks)
    related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if related and (checks.allow_subclasses or type(actual) is type(expected)):
        if all(isinstance(item, Tensor) for item in pair):
            return _compare_tensors(actual.detach(), expected.detach(), checks)
        if all(hasattr(item, "__array_interface__") for item in pair):
            left, right = (rtensor.as_tensor(item, device="cpu") for item in pair)
            return _compare_tensors(left, right, checks)
    raise TypeError(
        f"assert_close: expected two tensors, arrays, numbers, sequences or mappings of related types, "
        f"got {type(actual).__name__} and {type(expected).__name__}{' for item ' + path if path else ''}"
    )


def _differences(actual: complex, expected: complex) -> tuple[float, float]:
    absolute = abs(actual - expected)
    return absolute, absolute / abs(expected) if expected else absolute * math.inf


def _allowed(tolerance: float, exact: bool) -> str:
    return "" if exact else f" (up to {tolerance} allowed)"


def _compare_numbers(actual: complex, expected: complex, checks: _Checks) -> str | None:
    if checks.dtype and type(actual) is not type(expected):
        return f"The (d)types do not match: {type(actual)} != {type(expected)}."
    integers = isinstance(actual, int) and isinstance(expected, int)
    rtol, atol = checks.tolerances_for(rtensor.int64 if integers else rtensor.float64)
    if actual == expected or (checks.equal_nan and cmath.isnan(actual) and cmath.isnan(expected)):
        return None
    absolute, relative = _differences(actual, expected)
    if math.isfinite(absolute) and absolute <= atol + rtol * abs(expected):
        return None
    exact = rtol == atol == 0
    return (
        f"Scalars are not {'equal' if exact else 'close'}!\n\n"
        f"Expected {expected} but got {actual}.\n"
        f"Absolute difference: {absolute}{_allowed(atol, exact)}\n"
        f"Relative difference: {relative}{_allowed(rtol, exact)}"
    )


def _plain(tensor: Tensor) -> Tensor:
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor if tensor.layout is rtensor.strided else tensor.to_dense()


def _compare_tensors(actual: Tensor, expected: Tensor, checks: _Checks) -> str | None:
    attributes: list[tuple[str, bool, object, object]] = [
        ("shape", True, actual.shape, expected.shape),
        ("is_quantized", True, actual.is_quantized, expected.is_quantized),
        ("layout", checks.layout, actual.layout, expected.layout),
        ("device", checks.device, actual.device, expected.device),
        ("dtype", checks.dtype, actual.dtype, expected.dtype),
    ]
    if actual.layout is expected.layout is rtensor.strided:
        attributes.append(("stride()", checks.stride, actual.stride(), expected.stride()))
    for name, checked, left, right in attributes:
        if checked and left != right:
            return f"The values for attribute '{name}' do not match: {left} != {right}."
    if actual.is_meta or expected.is_meta:
        return None

    actual, expected = _plain(actual), _plain(expected)
    rtol, atol = checks.tolerances_for(actual.dtype, expected.dtype)
    if actual.device != expected.device:
        actual, expected = actual.cpu(), expected.cpu()
    if actual.dtype != expected.dtype:
        common = rtensor.promote_types(actual.dtype, expected.dtype)
        actual, expected = actual.to(common), expected.to(common)
    exact = rtol == atol == 0
    if exact and actual.dtype not in _TOLERANCES:
        wrong = actual != expected  # isclose subtracts in floating point, where large integers can round together
    else:
        wrong = ~rtensor.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=checks.equal_nan)
    if not wrong.any():
        return None

    wrong = wrong.reshape(-1)
    pairs = zip(actual.reshape(-1)[wrong].tolist(), expected.reshape(-1)[wrong].tolist(), strict=True)
    differences = [_differences(left, right) for left, right in pairs]
    positions = wrong.nonzero().reshape(-1).tolist()
    lines = [
        f"Tensor-likes are not {'equal' if exact else 'close'}!\n",
        f"Mismatched elements: {len(positions)} / {wrong.numel()} ({len(positions) / wrong.numel():.1%})",
    ]
    for kind, tolerance, values in zip(
        ("absolute", "relative"), (atol, rtol), zip(*differences, strict=True), strict=True
    ):
        worst, position = max(zip(values, positions, strict=True), key=lambda entry: (math.isnan(entry[0]), entry[0]))
        index = _unravel(position, actual.shape)
        lines.append(f"Greatest {kind} difference: {worst} at index {index}{_allowed(tolerance, exact)}")
    return "\n".join(lines)


def _unravel(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(position // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape))
