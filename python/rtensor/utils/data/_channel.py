"""Messages between two processes, with the elements of tensors sent as raw bytes."""

from __future__ import annotations

import io
import math
import pickle
import socket
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

import rtensor
from rtensor import Tensor, _layouts
from rtensor._memory import bytes_of

# How often a wait checks that the other process lives. Its end of the socket may outlive it, in a fork.
_POLL_SECONDS = 0.25


class Packet(pickle.Pickler):
    """A message, and copies of the tensors in it, so that the sender may go on to change them."""

    def __init__(self, message: object) -> None:
        self.pickled, self.tensors = io.BytesIO(), list[Tensor]()
        super().__init__(self.pickled, pickle.HIGHEST_PROTOCOL)
        self.dump(message)
        self.clear_memo()

    def persistent_id(self, obj: object) -> object:
        if type(obj) is not Tensor or not (obj.is_cpu and _layouts.is_plain(obj)):
            return None
        if obj.requires_grad or obj.has_names() or vars(obj):
            return None
        self.tensors.append(obj.resolve_conj().clone(memory_format=rtensor.contiguous_format))
        return len(self.tensors) - 1


class Channel:
    """A call raises ConnectionError if `peer` has died, and TimeoutError if it is still waiting at `deadline`."""

    def __init__(self, end: socket.socket, peer: BaseProcess) -> None:
        self.end, self.peer, self.deadline = end, peer, math.inf
        end.settimeout(_POLL_SECONDS)

    def _transfer(self, move: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            try:
                if not (count := move(rest)):
                    raise ConnectionError
                rest = rest[count:]
            except TimeoutError:
                if not self.peer.is_alive():
                    raise ConnectionError from None
                if time.monotonic() > self.deadline:
                    raise

    def _read(self, size: int) -> bytearray:
        self._transfer(self.end.recv_into, memoryview(data := bytearray(size)))
        return data

    def send(self, packet: Packet) -> None:
        head = pickle.dumps(([(tuple(x.shape), x.dtype) for x in packet.tensors], packet.pickled.getvalue()))
        self._transfer(self.end.send, memoryview(len(head).to_bytes(8) + head))
        for tensor in packet.tensors:
            self._transfer(self.end.send, bytes_of(tensor.untyped_storage()))

    def receive(self) -> Any:
        layouts, pickled = pickle.loads(self._read(int.from_bytes(self._read(8))))
        tensors = [rtensor.empty(shape, dtype=dtype, device="cpu") for shape, dtype in layouts]
        for tensor in tensors:
            self._transfer(self.end.recv_into, bytes_of(tensor.untyped_storage()))
        return _Unpickler(pickled, tensors).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, tensors: list[Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.tensors = tensors

    def persistent_load(self, position: int) -> Tensor:
        return self.tensors[position]
