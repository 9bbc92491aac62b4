"""The functions that PyTorch's pickles call to make tensors, and the private helpers that libraries import with them.

Files and libraries depend on these names and parameters.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import rtensor
from rtensor import Tensor, TypedStorage, UntypedStorage, _layouts
from rtensor._any_device import get_device_module
from rtensor._errors import unsupported

_Flags = Mapping[str, bool] | None
_Sizes = Sequence[int]
_Storage = TypedStorage | UntypedStorage

_accumulate = itertools.accumulate
_get_device_module = get_device_module


def _rebuild_tensor_v3(
    storage: _Storage,
    storage_offset: int,
    size: _Sizes,
    stride: _Sizes,
    requires_grad: bool,
    backward_hooks: object,
    dtype: rtensor.dtype,
    metadata: _Flags = None,
) -> Tensor:
    untyped, flags = storage.untyped(), metadata or {}
    if untyped.device.type == "meta":  # lazy loaders give an empty one, which grows
        result = rtensor.empty(0, dtype=dtype, device="meta").set_(untyped, storage_offset, size, stride)
    else:
        result = untyped._view(dtype, size, stride, storage_offset)
    result = result.conj().detach() if flags.get("conj") else result
    return (-result if flags.get("neg") else result).requires_grad_(requires_grad)


def _rebuild_tensor_v2(
    storage: _Storage,
    storage_offset: int,
    size: _Sizes,
    stride: _Sizes,
    requires_grad: bool,
    backward_hooks: object,
    metadata: _Flags = None,
) -> Tensor:
    dtype = storage.dtype if isinstance(storage, TypedStorage) else rtensor.uint8
    return _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, backward_hooks, dtype, metadata)


def _rebuild_tensor(storage: _Storage, storage_offset: int, size: _Sizes, stride: _Sizes) -> Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride, False, None)


def _rebuild_meta_tensor_no_storage(dtype: rtensor.dtype, size: _Sizes, stride: _Sizes, requires_grad: bool) -> Tensor:
    return rtensor.empty_strided(size, stride, dtype=dtype, device="meta", requires_grad=requires_grad)


def _rebuild_qtensor(
    storage: _Storage,
    storage_offset: int,
    size: _Sizes,
    stride: _Sizes,
    quantizer_params: Sequence[Any],
    requires_grad: bool,
    backward_hooks: object,
) -> Tensor:
    integers, (kind, *parameters) = _rebuild_tensor(storage, storage_offset, size, stride), quantizer_params
    if kind is rtensor.per_tensor_affine:
        return _layouts.MAKERS["per_tensor_affine"](integers, *parameters)
    scales, zero_points, axis = parameters
    scales = rtensor.as_tensor(scales, rtensor.float64, integers.device)
    zero_points = rtensor.as_tensor(zero_points, device=integers.device)
    if zero_points.is_floating_point():
        raise unsupported("a quantized tensor with floating-point zero points")
    return _layouts.MAKERS["per_channel_affine"](integers, scales, zero_points, axis)


def _rebuild_sparse_tensor(layout: rtensor.layout, data: Sequence[Any]) -> Tensor:
    name = str(layout).partition(".")[2]
    if layout is not rtensor.sparse_coo and data[0].dim() > 1:
        raise unsupported(f"a batch of {name} matrices")
    return _layouts.MAKERS[name](*data)


def _rebuild_grouped_tensor(*parts: Any) -> Tensor:
    return _layouts.MAKERS["grouped"](*parts)


def _set_obj_state(obj: Tensor, state: Any) -> Tensor:
    if hasattr(type(obj), "__setstate__"):
        obj.__setstate__(state)  # type: ignore[attr-defined]
        return obj
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    vars(obj).update(attributes or {})
    for name, value in (slots or {}).items():
        setattr(obj, name, value)
    return obj


def _get_obj_state(obj: object) -> Any:
    return obj.__getstate__()


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: object) -> Tensor:
    return rtensor.nn.Parameter(data, requires_grad)


def _rebuild_parameter_with_state(data: Tensor, requires_grad: bool, backward_hooks: object, state: Any) -> Tensor:
    return _set_obj_state(_rebuild_parameter(data, requires_grad, backward_hooks), state)


def _element_size(dtype: rtensor.dtype) -> int:
    if not isinstance(dtype, rtensor.dtype | rtensor.quantized_dtype):
        raise RuntimeError(f"_element_size: expected a dtype, got {type(dtype).__name__}")
    return _layouts._INTEGERS.get(dtype, dtype).itemsize  # type: ignore[call-overload, no-any-return]


def _get_available_device_type() -> str | None:
    return "cuda" if rtensor.cuda.is_available() else None


def _get_current_device_index() -> int:
    return rtensor.cuda.current_device() if rtensor.cuda.is_available() else -1


def _get_all_device_indices() -> list[int] | None:
    return list(range(rtensor.cuda.device_count())) or None


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """The host's is -1. If `optional`, a device with no index is the current GPU."""
    if isinstance(device, int):
        return device
    if isinstance(device, str | rtensor.device):
        if (device := rtensor.device(device)).type == "cpu":
            if not allow_cpu:
                raise ValueError("_get_device_index: expected a GPU, got the cpu")
            return -1
        if device.index is not None:
            return int(device.index)
    if not optional:
        raise ValueError(f"_get_device_index: expected an index or a device that has one, got {device}")
    return _get_current_device_index()


def _flatten_dense_tensors(tensors: Iterable[Tensor]) -> Tensor:
    """All the elements in one row. A single contiguous tensor is not copied."""
    rows = [tensor.contiguous().view(-1) for tensor in tensors]
    return rows[0] if len(rows) == 1 else rtensor.cat(rows)


def _unflatten_dense_tensors(flat: Tensor, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Consecutive views of `flat`, with the shapes of `tensors`."""
    views, start = [], 0
    for tensor in tensors:
        views.append(flat.narrow(0, start, tensor.numel()).view(tensor.shape))
        start += tensor.numel()
    return tuple(views)


def _take_tensors(tensors: Iterable[Tensor], size_limit: int) -> Iterator[list[Tensor]]:
    """Groups of one type, each of at most `size_limit` bytes unless it is a single tensor."""
    groups: dict[object, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        size = tensor._indices().nbytes + tensor._values().nbytes if tensor.is_sparse else tensor.nbytes
        group, total = groups.get(kind := (tensor.dtype, tensor.device.type, tensor.layout), ([], 0))
        if total and total + size > size_limit:
            yield group
            group, total = [], 0
        group.append(tensor)
        groups[kind] = group, total + size
    yield from (group for group, _ in groups.values())


def _import_dotted_name(name: str) -> Any:
    package, *attributes = name.split(".")
    return functools.reduce(getattr, attributes, importlib.import_module(package))


class KeyErrorMessage(str):
    """KeyError shows the `repr` of its argument, which would put a traceback on one line."""

    __slots__ = ()
    __repr__ = str.__str__


class ExceptionWrapper:
    """An exception's class and traceback, which can pass to another thread or process and keep no frame alive."""

    def __init__(self, exc_info: Any = None, where: str = "in background") -> None:
        info: Any = exc_info or sys.exc_info()
        self.exc_type: type[BaseException] = info[0]
        self.exc_msg, self.where = "".join(traceback.format_exception(*info)), where

    def reraise(self) -> NoReturn:
        """Raise one of that class, or RuntimeError if it cannot be made from a message."""
        message = f"Caught {self.exc_type.__name__} {self.where}.\nOriginal {self.exc_msg}"
        try:
            error = self.exc_type(KeyErrorMessage(message) if self.exc_type is KeyError else message)
        except Exception:
            error = RuntimeError(message)
        raise error
