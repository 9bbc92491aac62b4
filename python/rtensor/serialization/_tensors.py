"""Tensors as PyTorch's checkpoints describe them: each is a call of one of its functions."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor, TypedStorage, UntypedStorage, _layouts, _tensor, _utils
from rtensor._storage_types import STORAGE_TYPES
from rtensor.serialization import _errors

Call = tuple[Callable[..., Any], tuple[Any, ...]]
Storage = TypedStorage | UntypedStorage

_QUANTIZED_STORAGES = {
    kind.stored: kind for kind in (rtensor.QUInt8Storage, rtensor.QInt8Storage, rtensor.QInt32Storage)
}


def dtype_of(storage_type: Any) -> rtensor.dtype:
    """In a checkpoint, a class of storages only says what their elements are."""
    dtype: rtensor.dtype = rtensor.uint8 if storage_type is UntypedStorage else storage_type.stored
    return dtype


def _get_layout(name: str) -> rtensor.layout:
    found = getattr(rtensor, name.removeprefix("torch."), None)
    if not isinstance(found, rtensor.layout):
        raise _errors.unsupported(f"the layout {name}")
    return found


class Stored:
    """A storage in a checkpoint, as an instance of one of PyTorch's classes of storages."""

    def __init__(self, key: str, storage: UntypedStorage, kind: type) -> None:
        self.key, self.storage, self.kind = key, storage, kind
        self.count = storage.nbytes() // dtype_of(kind).itemsize

    def __reduce__(self) -> Call:
        """In a plain pickle, it is a checkpoint of its own."""
        return rtensor.storage._load_from_bytes, (rtensor.serialization._legacy.storage_to_bytes(self),)


class Describer:
    """Turns tensors into calls, and gathers their storages, or if it `copies`, storages of just their elements."""

    def __init__(self, copies: bool = False) -> None:
        self.copies = copies
        self.storages: dict[int, Stored] = {}

    def _store(self, storage: UntypedStorage, kind: type) -> Stored:
        """PyTorch gives every use of a storage the class of the first."""
        if storage.device.type == "meta":
            raise NotImplementedError("save: expected a storage or quantized tensor with values, got a meta one")
        if storage.nbytes() % dtype_of(kind).itemsize:
            kind = UntypedStorage
        return self.storages.setdefault(storage._cdata, Stored(str(len(self.storages)), storage, kind))

    def storage(self, storage: Storage | Stored) -> Stored:
        """For one that is saved by itself, or that a subclass had described for a plain pickle."""
        if isinstance(storage, Stored):
            return Stored(self._store(storage.storage, storage.kind).key, storage.storage, storage.kind)
        kind = STORAGE_TYPES.get(storage.dtype) if isinstance(storage, TypedStorage) else UntypedStorage
        first = self._store(storage.untyped(), kind or UntypedStorage)
        if isinstance(storage, TypedStorage) and (kind is None or storage.untyped().nbytes() % storage.dtype.itemsize):
            raise TypeError(f"save: expected a storage that the format has, got one of {storage.dtype}; use untyped()")
        return Stored(first.key, first.storage, kind or UntypedStorage)

    def _dense(self, x: Tensor) -> Call:
        if x.is_meta:
            return _utils._rebuild_meta_tensor_no_storage, (x.dtype, tuple(x.shape), x.stride(), x.requires_grad)
        if self.copies:
            x = Tensor._make_subclass(Tensor, x, False).resolve_conj().clone().requires_grad_(x.requires_grad)
        stored = self._store(x.untyped_storage(), STORAGE_TYPES.get(x.dtype, UntypedStorage))
        arguments: tuple[Any, ...] = stored, x.storage_offset(), tuple(x.shape), x.stride(), x.requires_grad
        flags = [{"conj": True}] if x.is_conj() else []
        if dtype_of(stored.kind) is x.dtype:
            return _utils._rebuild_tensor_v2, (*arguments, OrderedDict(), *flags)
        return _utils._rebuild_tensor_v3, (*arguments, OrderedDict(), x.dtype, *flags)

    def _data(self, x: Tensor) -> Call:
        if x.has_names():
            raise RuntimeError("save: expected a tensor without names, got a named one; use rename(None)")
        if x.is_mkldnn:
            raise RuntimeError("save: expected a strided or sparse tensor, got an mkldnn one; use to_dense()")
        if _layouts.is_plain(x):
            return self._dense(x)
        _, parts = _layouts.take_apart(x)
        if x._bits:
            return _utils._rebuild_grouped_tensor, parts
        if not x.is_quantized:
            return _utils._rebuild_sparse_tensor, (x.layout, parts)
        integers = parts[0].clone()
        stored = self._store(integers.untyped_storage(), _QUANTIZED_STORAGES[integers.dtype])
        return _utils._rebuild_qtensor, (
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
            if state:
                return _utils._rebuild_parameter_with_state, (*arguments, state)
            return _utils._rebuild_parameter, arguments
        if cls is not Tensor and cls is rtensor.nn.Buffer:  # to PyTorch, a plain tensor with a mark
            cls, state = Tensor, {**(state or {}), "_is_buffer": True}
        build, arguments = self._data(x)
        if build is _utils._rebuild_sparse_tensor and x.requires_grad and isinstance(state, dict | None):
            state = {**(state or {}), "requires_grad": True}  # its arguments have no such flag
        if cls is Tensor and not state:
            return build, arguments
        return _tensor._rebuild_from_type_v2, (build, cls, arguments, state or {})
