"""NumPy's numbers and arrays in a file that is not trusted. Its own builders would take pointers from the file."""

from __future__ import annotations

import importlib
import pickle
import re
import sys
from typing import Any


def _numpy() -> Any:
    try:
        return importlib.import_module("numpy")
    except ModuleNotFoundError:
        raise RuntimeError("load: expected NumPy to be installed, since the checkpoint holds its values") from None


def _refusal(dtype: object) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"load: expected NumPy values that are numbers or strings, got the dtype {dtype!r}, which could run code; "
        "if you trust the file, pass weights_only=False"
    )


def _dtype(code: str, *_: object) -> Any:
    if not (isinstance(code, str) and re.fullmatch("[biufcSU][0-9]+", code)):
        raise _refusal(code)
    return _numpy().dtype(code, False, True)


def _checked(dtype: Any) -> Any:
    if not isinstance(dtype, _numpy().dtype) or dtype.hasobject:
        raise _refusal(dtype)
    return dtype


class _ndarray:
    """Takes the place of the class, which a file could call."""


def _empty(cls: Any, *_: object) -> Any:
    """The array gets its contents as its state."""
    base = _numpy().ndarray
    return base.__new__(base if cls is _ndarray else cls, (0,), "b")


def _scalar(dtype: Any, data: bytes) -> Any:
    return _numpy().ndarray((), _checked(dtype), bytearray(memoryview(data)))[()]


def _from_buffer(data: bytes, dtype: Any, shape: Any, order: str, axes: Any = None) -> Any:
    flat = _numpy().frombuffer(bytearray(memoryview(data)), _checked(dtype))
    return (flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)).copy("K")


# These two give way to the real classes, where the caller has allowed those.
CLASSES: dict[tuple[str, str], Any] = {("numpy", "dtype"): _dtype, ("numpy", "ndarray"): _ndarray}
FUNCTIONS: dict[tuple[str, str], Any] = {
    (f"numpy.{core}.{module}", name): function
    for core in ("core", "_core")
    for module, name, function in [
        ("multiarray", "_reconstruct", _empty),
        ("multiarray", "scalar", _scalar),
        ("numeric", "_frombuffer", _from_buffer),
    ]
}


def check_state(target: Any, state: Any) -> None:
    """A dtype's state may choose only its byte order. An array gets one once, since views may outlive its memory."""
    if (numpy := sys.modules.get("numpy")) is None:
        return
    if isinstance(target, numpy.dtype) and state != target.newbyteorder(state[1]).__reduce__()[2]:
        raise _refusal(target)
    if isinstance(target, numpy.ndarray) and target.size:
        raise pickle.UnpicklingError("it fills an array twice")
