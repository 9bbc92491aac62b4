"""Tensors as PyTorch's checkpoints describe them: each is a call of one of its functions, which these stand for."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, TypedStorage, UntypedStorage, _layouts
from rtensor._storage_types import STORAGE_TYPES
from rtensor.serialization import _errors

Call = tuple[Callable[..., Any], tuple[Any, ...]]
Flags = Mapping[str, bool] | None
Sizes = Sequence[int]
Storage = TypedStorage | UntypedStorage

_QUANTIZED_STORAGES = {
    kind.stored: kind for kind in (rtensor.QUInt8Storage, rtensor.QInt8Storage, rtensor.QInt32Storage)
}


def dtype_of(storage_type: Any) -> rtensor.dtype:
    """In a checkpoint, a class of storages only says what their elements are."""
    dtype: rtensor.dtype = rtensor.uint8 if storage_type is UntypedStorage else storage_type.stored
    return dtype


# Loading


def tensor_of_dtype(
    storage: Storage,
    offset: int,
    sizes: Sizes,
    strides: Sizes,
    requires_grad: bool,
    hooks: object,
    dtype: rtensor.dtype,
    flags: Flags = None,
) -> Tensor:
    result, flags = storage.untyped()._view(dtype, sizes, strides, offset), flags or {}
    result = result.conj().detach() if flags.get("conj") else result
    return (-result if flags.get("neg") else result).requires_grad_(requires_grad)


def tensor(
    storage: Storage, offset: int, sizes: Sizes, strides: Sizes, requires_grad: bool, hooks: object, flags: Flags = None
) -> Tensor:
    dtype = storage.dtype if isinstance(storage, TypedStorage) else rtensor.uint8
    return tensor_of_dtype(storage, offset, sizes, strides, requires_grad, hooks, dtype, flags)


def early_tensor(storage: Storage, offset: int, sizes: Sizes, strides: Sizes) -> Tensor:
    return tensor(storage, offset, sizes, strides, False, None)


def meta_tensor(dtype: rtensor.dtype, sizes: Sizes, strides: Sizes, requires_grad: bool) -> Tensor:
    return rtensor.empty_strided(sizes, strides, dtype=dtype, device="meta", requires_grad=requires_grad)


def quantized(
    storage: Storage, offset: int, sizes: Sizes, strides: Sizes, scheme: Sequence[Any], requires_grad: bool, hooks: Any
) -> Tensor:
    integers, (kind, *parameters) = early_tensor(storage, offset, sizes, strides), scheme
    if kind is rtensor.per_tensor_affine:
        return _layouts.MAKERS["per_tensor_affine"](integers, *parameters)
    scales, zero_points, axis = parameters
    scales = rtensor.as_tensor(scales, rtensor.float64, integers.device)
    zero_points = rtensor.as_tensor(zero_points, device=integers.device)
    if zero_points.is_floating_point():
        raise _errors.unsupported("a quantized tensor with floating-point zero points")
    return _layouts.MAKERS["per_channel_affine"](integers, scales, zero_points, axis)


def layout(name: str) -> rtensor.layout:
    found = getattr(rtensor, name.removeprefix("torch."), None)
    if not isinstance(found, rtensor.layout):
        raise _errors.unsupported(f"the layout {name}")
    return found


def sparse(layout: rtensor.layout, parts: Sequence[Any]) -> Tensor:
    name = str(layout).partition(".")[2]
    if layout is not rtensor.sparse_coo and parts[0].dim() > 1:
        raise _errors.unsupported(f"a batch of {name} matrices")
    return _layouts.MAKERS[name](*parts)


def _with_state(result: Tensor, state: Any) -> Tensor:
    if hasattr(type(result), "__setstate__"):
        result.__setstate__(state)  # type: ignore[attr-defined]
        return result
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    vars(result).update(attributes or {})
    for name, value in (slots or {}).items():
        setattr(result, name, value)
    return result


def parameter(data: Tensor, requires_grad: bool, hooks: object) -> Tensor:
    return rtensor.nn.Parameter(data, requires_grad)


def parameter_with_state(data: Tensor, requires_grad: bool, hooks: object, state: Any) -> Tensor:
    return _with_state(parameter(data, requires_grad, hooks), state)


def of_type(build: Callable[..., Tensor], cls: type[Tensor], arguments: Sequence[Any], state: Any) -> Tensor:
    data = build(*arguments)
    requires_grad = data.requires_grad
    if isinstance(state, dict):
        state = dict(state)
        requires_grad = state.pop("requires_grad", requires_grad)
        if cls is Tensor and state.pop("_is_buffer", False):
            cls = rtensor.nn.Buffer
    return _with_state(Tensor._make_subclass(cls, data, requires_grad), state)


# Saving


class Stored:
    """A storage in a checkpoint, as an instance of one of PyTorch's classes of storages."""

    def __init__(self, key: str, storage: UntypedStorage, kind: type) -> None:
        self.key, self.storage, self.kind = key, storage, kind
        self.count = storage.nbytes() // dtype_of(kind).itemsize


class Describer:
    """Turns tensors into calls, and gathers their storages."""

    def __init__(self) -> None:
        self.storages: dict[int, Stored] = {}

    def _store(self, storage: UntypedStorage, kind: type) -> Stored:
        """PyTorch gives every use of a storage the class of the first."""
        if storage.device.type == "meta":
            raise NotImplementedError("save: expected a storage or quantized tensor with values, got a meta one")
        if storage.nbytes() % dtype_of(kind).itemsize:
            kind = UntypedStorage
        return self.storages.setdefault(storage._cdata, Stored(str(len(self.storages)), storage, kind))

    def storage(self, storage: Storage) -> Stored:
        """For one that is saved by itself."""
        kind = STORAGE_TYPES.get(storage.dtype) if isinstance(storage, TypedStorage) else UntypedStorage
        first = self._store(storage.untyped(), kind or UntypedStorage)
        if isinstance(storage, TypedStorage) and (kind is None or storage.untyped().nbytes() % storage.dtype.itemsize):
            raise TypeError(f"save: expected a storage that the format has, got one of {storage.dtype}; use untyped()")
        return Stored(first.key, first.storage, kind or UntypedStorage)

    def _dense(self, x: Tensor) -> Call:
        if x.is_meta:
            return meta_tensor, (x.dtype, tuple(x.shape), x.stride(), x.requires_grad)
        stored = self._store(x.untyped_storage(), STORAGE_TYPES.get(x.dtype, UntypedStorage))
        arguments: tuple[Any, ...] = stored, x.storage_offset(), tuple(x.shape), x.stride(), x.requires_grad
        flags = [{"conj": True}] if x.is_conj() else []
        if dtype_of(stored.kind) is x.dtype:
            return tensor, (*arguments, OrderedDict(), *flags)
        return tensor_of_dtype, (*arguments, OrderedDict(), x.dtype, *flags)

    def _data(self, x: Tensor) -> Call:
        if x.has_names():
            raise RuntimeError("save: expected a tensor without names, got a named one; use rename(None)")
        if x.is_mkldnn:
            raise RuntimeError("save: expected a strided or sparse tensor, got an mkldnn one; use to_dense()")
        if _layouts.is_plain(x):
            return self._dense(x)
        _, parts = _layouts.take_apart(x)
        if not x.is_quantized:
            return sparse, (x.layout, parts)
        integers = parts[0].clone()
        stored = self._store(integers.untyped_storage(), _QUANTIZED_STORAGES[integers.dtype])
        return quantized, (
            stored,
            0,
            tuple(x.shape),
            integers.stride(),
            (x.qscheme(), *parts[1:]),
            False,
            OrderedDict(),
        )

    def tensor(self, x: Tensor) -> Call:
        cls: type = type(x)
        state: Any = x.__getstate__()
        if cls is not Tensor and cls is rtensor.nn.Parameter:
            arguments: tuple[Any, ...] = x.detach(), x.requires_grad, OrderedDict()
            return (parameter_with_state, (*arguments, state)) if state else (parameter, arguments)
        if cls is not Tensor and cls is rtensor.nn.Buffer:  # to PyTorch, a plain tensor with a mark
            cls, state = Tensor, {**(state or {}), "_is_buffer": True}
        build, arguments = self._data(x)
        if build is sparse and x.requires_grad and isinstance(state, dict | None):  # its arguments have no such flag
            state = {**(state or {}), "requires_grad": True}
        return (build, arguments) if cls is Tensor and not state else (of_type, (build, cls, arguments, state or {}))
