"""Makes the modules of `rtensor.th` or `rtensor.thc`."""

import ctypes
import sys
from types import ModuleType
from typing import Any

from rtensor import _C

_ELEMENTS: dict[_C.dtype, Any] = {
    _C.uint8: ctypes.c_uint8,
    _C.int8: ctypes.c_int8,
    _C.int16: ctypes.c_int16,
    _C.int32: ctypes.c_int32,
    _C.int64: ctypes.c_int64,
    _C.float16: ctypes.c_uint16,  # C has only its bits
    _C.float32: ctypes.c_float,
    _C.float64: ctypes.c_double,
}
_C_TYPES: dict[str, Any] = {
    "Void": None,
    "Char": ctypes.c_int8,
    "Int": ctypes.c_int,
    "Count": ctypes.c_int,
    "Long": ctypes.c_int64,
}


def pointer(address: int, dtype: _C.dtype, memory: object) -> Any:
    result: Any = ctypes.cast(address, ctypes.POINTER(_ELEMENTS[dtype]))
    result._memory = memory
    return result


def handle(obj: _C.Tensor | _C.TypedStorage) -> int:
    """A handle for the `p_` functions, with a reference that keeps `obj` alive until `p_free` drops it."""
    return _C._legacy_handle(obj)


def _behind(operation: str, kind: type, handle: int | ctypes.c_void_p | None) -> Any:
    number = (handle.value if isinstance(handle, ctypes.c_void_p) else handle) or 0
    try:
        found = _C._legacy_object(number)
    except (RuntimeError, OverflowError):
        raise RuntimeError(f"{operation}: expected a live handle, got {number:#x}") from None
    if not isinstance(found, kind):
        raise RuntimeError(f"{operation}: expected a {operation}'s handle, got {'another' if number else 'NULL'}")
    return found


def tensor(handle: int | ctypes.c_void_p | None) -> _C.Tensor:
    """The tensor that a handle stands for. The handle's references stay with the caller."""
    found: _C.Tensor = _behind("tensor", _C.Tensor, handle)
    return found


def storage(handle: int | ctypes.c_void_p | None) -> _C.TypedStorage:
    """The storage that a handle stands for. The handle's references stay with the caller."""
    found: _C.TypedStorage = _behind("storage", _C.TypedStorage, handle)
    return found


def last_error() -> str | None:
    """The message of this thread's latest failed `p_` call, which is then forgotten; None if there is none."""
    return _C._legacy_error()


def module(path: str, dtype: _C.dtype, math: bool = False) -> ModuleType:
    """THC's functions have a state of their own; TH's come with one and without."""
    c_types = _C_TYPES | {"Real": _ELEMENTS[dtype], "Data": ctypes.POINTER(_ELEMENTS[dtype])}
    found: dict[str, Any] = {function.__name__: function for function in (handle, tensor, storage, last_error)}
    for function in _C._legacy_functions(dtype, math):
        name = function.name
        spellings = {f"c_{name}": False} if math else {f"c_{name}_": False, f"c_{name}": True}
        found |= {spelling: function.builtin(path, spelling, state) for spelling, state in spellings.items()}
        prototype = ctypes.CFUNCTYPE(*[c_types.get(kind, ctypes.c_void_p) for kind in function.kinds])
        found[f"p_{name}"] = prototype(function.entry_point)
    result = sys.modules[path] = ModuleType(path, f"The {'THC' if math else 'TH'} functions for {dtype} tensors.")
    vars(result).update(found)
    return result
