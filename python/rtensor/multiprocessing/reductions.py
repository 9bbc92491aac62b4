"""How `multiprocessing` pickles tensors and storages once this module has been imported."""

from __future__ import annotations

import multiprocessing.context
from multiprocessing import reduction
from multiprocessing.reduction import ForkingPickler
from typing import Any

from rtensor import Tensor, UntypedStorage, _descriptors, _layouts, _platform, _shared
from rtensor.multiprocessing._offers import offers
from rtensor.nn.parameter import Buffer, Parameter

__all__ = ["init_reductions", "rebuild_tensor", "reduce_storage", "reduce_tensor"]

# A fork server takes some 250 descriptors with a new process.
_MOST_INHERITED = 200
_PROTOCOL = 4


def _inherited(descriptor: Any, size: int, filename: str | None) -> _shared.Segment:
    return _shared.segment_of(descriptor.detach(), size, filename)


def _collected(address: str, ticket: bytes, size: int, filename: str | None) -> _shared.Segment:
    try:
        descriptor = _descriptors.collect(address, ticket)
    except (ConnectionError, FileNotFoundError) as error:
        raise RuntimeError(
            "multiprocessing: expected the shared memory of a tensor, got none: its sender was killed, or the message "
            "has been read before"
        ) from error
    return _shared.segment_of(descriptor, size, filename)


def _reduce_segment(segment: _shared.Segment) -> tuple[Any, ...]:
    child: Any = multiprocessing.context.get_spawning_popen()
    if child is not None:
        # The child gets a descriptor after this returns, when a temporary tensor would have closed it.
        kept = vars(child).setdefault("_rtensor_segments", [])
        if child.method != "forkserver" or len(kept) < _MOST_INHERITED:
            kept.append(segment)
            return _inherited, (reduction.DupFd(segment.descriptor), segment.size, segment.filename)
    return _collected, (*offers.add(segment), segment.size, segment.filename)


def reduce_storage(storage: UntypedStorage) -> tuple[Any, ...]:
    """Move a host storage to shared memory, and say where it is. On another device, or Windows, it is copied."""
    if storage.device.type != "cpu" or not storage.nbytes() or not _platform.IS_UNIX:
        return storage.__reduce__()  # type: ignore[return-value]
    segment, offset = _shared.share(storage)
    return _shared.Segment.storage, (segment, offset, storage.nbytes())


def rebuild_tensor(cls: type[Tensor], storage: UntypedStorage, view: tuple[Any, ...], flags: tuple[Any, ...]) -> Tensor:
    """The receiver's half of `reduce_tensor`."""
    values, (is_conj, names, requires_grad) = storage._view(*view), flags
    return Tensor._make_subclass(cls, (values.conj() if is_conj else values)._with_names(names), requires_grad)


def reduce_tensor(tensor: Tensor) -> Any:
    """Describe a tensor as a view of its storage, which is sent by `reduce_storage`."""
    if tensor.requires_grad and not tensor.is_leaf:
        raise RuntimeError(
            "multiprocessing: expected a leaf tensor, got a computed one whose history cannot be sent; detach() it"
        )
    if not (_layouts.is_plain(tensor) and tensor.is_cpu):
        return tensor.__reduce_ex__(_PROTOCOL)
    view = tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    flags = tensor.is_conj(), tensor.names, tensor.requires_grad
    return rebuild_tensor, (type(tensor), tensor.untyped_storage(), view, flags), tensor.__getstate__()


def _register(cls: type[Tensor]) -> None:
    """Reducers go by exact class. One that pickles itself in its own way is left to that."""
    if cls.__reduce_ex__ is Tensor.__reduce_ex__ and cls.__reduce__ is Tensor.__reduce__:
        ForkingPickler.register(cls, reduce_tensor)
    for subclass in cls.__subclasses__():
        _register(subclass)


def init_reductions() -> None:
    """Register the reducers, for every subclass of `Tensor` so far. Importing this module does so."""
    for cls in (Tensor, Parameter, Buffer):
        _register(cls)
    ForkingPickler.register(UntypedStorage, reduce_storage)
    ForkingPickler.register(_shared.Segment, _reduce_segment)


init_reductions()
