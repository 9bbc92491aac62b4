"""Reading an object through Python's buffer protocol."""

import sys

import rtensor
from rtensor import Tensor

_NATIVE_ORDER = "@=" + ("<" if sys.byteorder == "little" else ">!")
# The `struct` module's formats. Their sizes vary with the platform and the prefix.
_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQN", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(["Zf", "Zd"], "complex"),
}


def _dtype_of(view: memoryview) -> rtensor.dtype:
    code = view.format.lstrip(_NATIVE_ORDER)
    if code == "?":
        return rtensor.bool
    if code not in _KINDS:
        raise TypeError(f"asarray: expected a buffer of numbers in native byte order, got the format {view.format!r}")
    dtype: rtensor.dtype = getattr(rtensor, f"{_KINDS[code]}{8 * view.itemsize}")
    return dtype


def read_buffer(obj: object, may_copy: bool) -> Tensor | None:
    """A tensor with the buffer's own dtype and shape, over its memory if that can be. None if `obj` has no buffer."""
    try:
        view = memoryview(obj)  # type: ignore[arg-type]
    except TypeError:
        return None
    dtype = _dtype_of(view)
    try:
        flat = rtensor.frombuffer(view, dtype=dtype)
    except (BufferError, ValueError) as error:
        if not may_copy:
            raise ValueError(f"asarray: expected a contiguous, aligned buffer, since copy=False, got {view}") from error
        flat = rtensor.frombuffer(bytearray(view), dtype=dtype)
    return flat.view(view.shape or ())
