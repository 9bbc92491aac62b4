"""NVIDIA's NCCL, which moves the tensors of GPUs without the host. MPI starts the ranks, and introduces them."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rtensor
from rtensor import _C, Tensor
from rtensor.distributed._mpi import averaged
from rtensor.distributed._queue import Queue, Steps

_FILE = "libnccl.so.2"
TYPES = {rtensor.uint8: 1, rtensor.int32: 2, rtensor.int64: 4, rtensor.float32: 7, rtensor.float64: 8}
_SUM = 0


class _Id(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


@functools.cache
def library() -> ctypes.CDLL | None:
    """From NVIDIA's wheel, or else from the loader's path."""
    in_wheels = (path for folder in sys.path if (path := Path(folder, "nvidia/nccl/lib", _FILE)).exists())
    try:
        nccl = ctypes.CDLL(str(next(in_wheels, _FILE)))
    except OSError:
        return None
    nccl.ncclGetErrorString.restype = ctypes.c_char_p
    return nccl


def _call(gpu: _C._Gpu, name: str, *arguments: Any) -> None:
    nccl: Any = library()
    if status := gpu.call_within(functools.partial(getattr(nccl, name), *arguments)):
        reason = nccl.ncclGetErrorString(status).decode()
        raise RuntimeError(f"expected {name} to succeed, got: {reason}; each rank needs a GPU of its own")


class Ring:
    """A group's NCCL communicator, on the GPU of the first tensor that it is given."""

    is_wanted = False

    def __init__(self, queue: Queue, device: rtensor.device) -> None:
        self._ranks, self.device, self._gpu = queue.communicator, device, _C._Gpu("distributed", device)
        self._handle = ctypes.c_void_p()

    def __str__(self) -> str:
        """It ends the line that the ranks must agree on."""
        return " through NCCL"

    @staticmethod
    def of(queue: Queue | None, *tensors: Tensor) -> Ring | None:
        """The one that can take these tensors, if NCCL was asked for and is installed."""
        device = tensors[0].device
        if queue is None or not (Ring.is_wanted and device.type == "cuda" and library()):
            return None
        ring = queue.ring = queue.ring or Ring(queue, device)
        return ring if all(x.device == ring.device and x.layout == rtensor.strided for x in tensors) else None

    def run(self, name: str, sent: Tensor, received: Tensor, *options: int) -> Steps:
        """Queues a collective of contiguous tensors on the current stream. `options` follow the count and the type."""
        if not self._handle:
            yield from self._join()
        stream = rtensor.cuda.current_stream(self.device)
        # An export sends the launches that were held back, and keeps them from being reordered with this one.
        exports = [x.__dlpack__(stream=-1, max_version=(1, 0)) for x in (sent, received)]
        for x in sent, received:
            x.record_stream(stream)
        starts = [x.untyped_storage()._address() + x.storage_offset() * x.itemsize for x in (sent, received)]
        arguments = [*map(ctypes.c_void_p, starts), ctypes.c_size_t(sent.numel()), TYPES[sent.dtype], *options]
        _call(self._gpu, name, *arguments, self._handle, ctypes.c_void_p(stream.cuda_stream))
        del exports

    def copy(self, name: str, sent: Tensor, received: Tensor, *options: int) -> Steps:
        """A collective that only moves bytes, of tensors that lie in any way."""
        is_direct = received.is_contiguous() and not received.is_conj()
        into = received.detach() if is_direct else received.new_empty(received.shape)
        source = into.copy_(sent.detach()) if sent is received else sent.detach().resolve_conj().clone().contiguous()
        source_bytes, into_bytes = (x.rename(None).view(-1).view(rtensor.uint8) for x in (source, into))
        yield from self.run(name, source_bytes, into_bytes, *options)
        received.detach().copy_(into)

    def add(self, tensor: Tensor, dtype: rtensor.dtype, divisor: int) -> Steps:
        """Replaces a tensor by the sum of all the ranks', which is carried in `dtype`, over `divisor`."""
        values = tensor.detach().rename(None).to(dtype).contiguous()
        yield from self.run("ncclAllReduce", values, values, _SUM)
        tensor.detach().rename(None).copy_(averaged(values, divisor) if divisor > 1 else values)

    def _join(self) -> Iterator[Any]:
        name = _Id()
        if self._ranks.rank == 0:
            _call(self._gpu, "ncclGetUniqueId", ctypes.byref(name))
        yield self._ranks.Ibcast(memoryview(name.bytes).cast("B"), 0)
        _call(self._gpu, "ncclCommInitRank", ctypes.byref(self._handle), self._ranks.size, name, self._ranks.rank)
