"""How NumPy and the array API standard see a tensor. Importing this module attaches the methods to the class."""

from __future__ import annotations

import rtensor
from rtensor import _C
from rtensor._C import Tensor
from rtensor._tensor import method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
# These NumPy functions insist on an array, or call a method that means something else on a tensor.
NEED_ARRAYS = {
    *("all", "amax", "amin", "any", "max", "mean", "min", "prod", "std", "sum", "var"),
    *("argwhere", "nonzero", "size", "moveaxis", "rollaxis", "unstack", "block"),
    *("copyto", "fill_diagonal", "place", "put", "putmask"),
    *("array2string", "array_repr", "array_str", "common_type", "result_type"),
    *("dot", "nanpercentile", "percentile", "piecewise", "tensorsolve"),
}


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = self.numpy()
    if dtype is None or array.dtype == dtype:
        return array.copy("K") if copy else array
    if copy is False:
        raise ValueError(f"__array__: expected the dtype {array.dtype}, since copy=False, got {dtype}")
    return array.astype(dtype)


@method
def __array_wrap__(self: Tensor, array: Any, context: object = None, return_scalar: bool = False) -> Tensor:
    return _C.as_tensor(array, device="cpu")


def as_arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(as_arrays, value))
    return value.numpy() if isinstance(value, Tensor) else value


@method
def __array_function__(self: Tensor, function: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, Tensor) or kind.__module__.partition(".")[0] == "numpy" for kind in types):
        return NotImplemented
    if function.__name__ in NEED_ARRAYS:
        args, kwargs = as_arrays(args), {name: as_arrays(value) for name, value in kwargs.items()}
    # A function that came here through `like=` has no dispatch to skip.
    return getattr(function, "_implementation", function)(*args, **kwargs)


@method
def __array_namespace__(self: Tensor, /, *, api_version: str | None = None) -> Any:
    if api_version not in (None, *ARRAY_API_VERSIONS):
        raise ValueError(f"__array_namespace__: expected one of the versions {ARRAY_API_VERSIONS}, got {api_version!r}")
    return rtensor.array_api


@method
def to_device(self: Tensor, device: _C.device | str | int, /, *, stream: None = None) -> Tensor:
    """The array API standard's name for `to(device)`."""
    if stream is not None:
        raise ValueError(f"to_device: expected no stream, since each GPU has one, got {stream!r}")
    return self.to(_C.device(device))


# NumPy's operators give way to those of an operand with a higher priority.
Tensor.__array_priority__ = 1000
# What `numpy.dtype(x.dtype)` reads, and so pandas.
_C.dtype.__numpy_dtype__ = property(lambda self: rtensor.empty(0, dtype=self, device="cpu").numpy().dtype)
