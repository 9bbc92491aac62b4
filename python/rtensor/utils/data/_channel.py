"""Messages between two processes, with the elements of tensors in shared memory or as raw bytes."""

from __future__ import annotations

import io
import math
import os
import pickle
import socket
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import rtensor
from rtensor import _C, Tensor, _layouts
from rtensor._descriptors import receive_descriptor
from rtensor._memory import bytes_of
from rtensor.utils.data._slabs import Inbox, Outbox, Slab, private_copy

_T = TypeVar("_T")

# How often a wait checks that the other process lives. Its end of the socket may outlive it, in a fork.
_POLL_SECONDS = 0.25


class _Pickler(pickle.Pickler):
    """It sets plain tensors aside."""

    def __init__(self, file: io.BytesIO, tensors: list[Tensor]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.tensors = tensors

    def persistent_id(self, obj: object) -> object:
        if type(obj) is not Tensor or not (obj.is_cpu and _layouts.is_plain(obj)):
            return None
        if obj.requires_grad or obj.has_names() or vars(obj):
            return None
        self.tensors.append(obj)
        return len(self.tensors) - 1


class Packet:
    """A message, with the values of its tensors where the sender cannot change them.

    It makes the message itself, so as to hold the only reference: a tensor in a slab that nothing else keeps is not
    copied.
    """

    def __init__(self, make: Callable[[], object], outbox: Outbox | None = None) -> None:
        pickled, tensors = io.BytesIO(), list[Tensor]()
        _Pickler(pickled, tensors).dump(make())
        kinds = [(tuple(tensor.shape), tensor.dtype) for tensor in tensors]
        parts = [outbox.take(tensors) if outbox else private_copy(tensors.pop()) for _ in kinds][::-1]
        self.tensors = [part for part in parts if isinstance(part, Tensor)]
        self.new_slabs = [part for part in parts if isinstance(part, Slab) and not part.is_known]
        for slab in self.new_slabs:
            slab.is_known = True
        layouts = [
            (part.number if isinstance(part, Slab) else None, *kind) for part, kind in zip(parts, kinds, strict=True)
        ]
        new = [(slab.number, slab.size) for slab in self.new_slabs]
        self.head = layouts, new, outbox.end_batch() if outbox else [], pickled.getvalue()


class Channel:
    """A call raises ConnectionError if `peer` has died, and TimeoutError if it is still waiting at `deadline`."""

    def __init__(self, end: socket.socket, peer: BaseProcess, outbox: Outbox | None = None) -> None:
        self.end, self.peer, self.deadline = end, peer, math.inf
        self.inbox, self.outbox = Inbox(), outbox
        end.settimeout(_POLL_SECONDS)

    def _patiently(self, attempt: Callable[..., _T], *args: object) -> _T:
        while True:
            try:
                return attempt(*args)
            except TimeoutError:
                if not self.peer.is_alive():
                    raise ConnectionError from None
                if time.monotonic() > self.deadline:
                    raise

    def _transfer(self, move: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            if not (count := self._patiently(move, rest)):
                raise ConnectionError
            rest = rest[count:]

    def _read(self, size: int) -> bytearray:
        self._transfer(self.end.recv_into, memoryview(data := bytearray(size)))
        return data

    def send(self, packet: Packet) -> None:
        head = pickle.dumps((*packet.head, self.inbox.returned()))
        self._transfer(self.end.send, memoryview(len(head).to_bytes(8) + head))
        for slab in packet.new_slabs:
            self._patiently(socket.send_fds, self.end, [b"."], [slab.descriptor])
            slab.close()
        for tensor in packet.tensors:
            self._transfer(self.end.send, bytes_of(tensor.untyped_storage()))

    def receive(self) -> Any:
        layouts, new, kept, pickled, returned = pickle.loads(self._read(int.from_bytes(self._read(8))))
        if self.outbox:
            self.outbox.take_back(returned)
        for number, size in new:
            descriptor = self._patiently(receive_descriptor, self.end)
            try:
                self.inbox.mappings[number] = _C._Mapping(descriptor, size, False)
            finally:
                os.close(descriptor)
        tensors = [self._tensor(*layout) for layout in layouts]
        self.inbox.keep_only(kept)
        return _Unpickler(pickled, tensors).load()

    def _tensor(self, slab: int | None, shape: tuple[int, ...], dtype: rtensor.dtype) -> Tensor:
        if slab is not None:
            return self.inbox.tensor(slab, shape, dtype)
        tensor = rtensor.empty(shape, dtype=dtype, device="cpu")
        self._transfer(self.end.recv_into, bytes_of(tensor.untyped_storage()))
        return tensor


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, tensors: list[Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.tensors = tensors

    def persistent_load(self, position: int) -> Tensor:
        return self.tensors[position]
