"""How NumPy and the array API standard see a tensor. Importing this module attaches the methods to the class."""

from __future__ import annotations

import rtensor
from rtensor import _C
from rtensor._C import Tensor
from rtensor._dispatch import handle_torch_function, overridable
from rtensor._tensor import method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
WRITE_TO_FIRST = ("copyto", "fill_diagonal", "place", "put", "putmask")
# These NumPy functions insist on an array, or call a method that means something else on a tensor.
NEED_ARRAYS = {
    *("all", "amax", "amin", "any", "max", "mean", "min", "prod", "std", "sum", "var"),
    *("argwhere", "nonzero", "size", "moveaxis", "rollaxis", "unstack", "block"),
    *WRITE_TO_FIRST,
    *("array2string", "array_repr", "array_str", "common_type", "result_type"),
    *("dot", "linspace", "logspace", "nanpercentile", "percentile", "piecewise", "tensorsolve"),
}
# The ufunc behind each of NumPy's operators, and the method of a tensor on its right.
REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "power": "__rpow__",
    "matmul": "__rmatmul__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "left_shift": "__rlshift__",
    "right_shift": "__rrshift__",
    "equal": "__eq__",
    "not_equal": "__ne__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "greater": "__lt__",
    "greater_equal": "__le__",
}


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    if _C._has_torch_function_unary(self):
        return handle_torch_function(__array__, [self], self, dtype=dtype, **({} if copy is None else {"copy": copy}))
    array = self.numpy()
    if dtype is None or array.dtype == dtype:
        return array.copy("K") if copy else array
    if copy is False:
        raise ValueError(f"__array__: expected the dtype {array.dtype}, since copy=False, got {dtype}")
    return array.astype(dtype)


@method
@overridable
def __array_wrap__(self: Tensor, array: Any, context: object = None, return_scalar: bool = False) -> Tensor:
    return _C.as_tensor(array, device="cpu")


def as_arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(as_arrays, value))
    return value.numpy() if isinstance(value, Tensor) else value


def is_numpys(value: object) -> bool:
    return type(value).__module__ == "numpy"


def note_writes(*targets: object) -> None:
    """Autograd sees none of NumPy's writes unless it is told."""
    for target in targets:
        if isinstance(target, Tensor):
            target._bump_version()


@method
def __array_ufunc__(self: Tensor, ufunc: Any, how: str, *inputs: Any, **kwargs: Any) -> Any:
    # Without this method NumPy hands `array += tensor` to `__radd__`, which leaves the array as it was. With it,
    # `array + tensor` comes here too, and has to stay on the tensor's device and in its graph.
    reflected = REFLECTED.get(ufunc.__name__) if how == "__call__" and not kwargs else None
    if reflected and is_numpys(inputs[0]) and inputs[0].dtype.kind in "biufc":
        return getattr(self, reflected)(inputs[0])
    outs = kwargs.get("out", ())
    results = getattr(ufunc, how)(*as_arrays(inputs), **{name: as_arrays(value) for name, value in kwargs.items()})
    note_writes(*(inputs[:1] if how == "at" else outs))

    def returned(result: Any, out: Any) -> Any:
        if out is not None:
            return out
        return _C.as_tensor(result, device="cpu") if is_numpys(result) else result

    if isinstance(results, tuple):
        return tuple(map(returned, results, outs or [None] * len(results)))
    return returned(results, outs[0] if outs else None)


@method
def __array_function__(self: Tensor, function: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, Tensor) or kind.__module__.partition(".")[0] == "numpy" for kind in types):
        return NotImplemented
    written = (kwargs.get("out"), *(args[:1] if function.__name__ in WRITE_TO_FIRST else ()))
    if function.__name__ in NEED_ARRAYS:
        args, kwargs = as_arrays(args), {name: as_arrays(value) for name, value in kwargs.items()}
    # A function that came here through `like=` has no dispatch to skip.
    result = getattr(function, "_implementation", function)(*args, **kwargs)
    note_writes(*written)
    return result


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


# NumPy wraps a result by the operand with the highest priority.
Tensor.__array_priority__ = 1000
# What `numpy.dtype(x.dtype)` reads, and so pandas.
_C.dtype.__numpy_dtype__ = property(lambda self: rtensor.empty(0, dtype=self, device="cpu").numpy().dtype)
