"""CUDA graphs: work on a GPU that is captured once, and replayed by one launch with no Python."""

from __future__ import annotations

import functools

from rtensor import _C
from rtensor.cuda._devices import current_device, is_initialized, synchronize
from rtensor.cuda._memory import empty_cache
from rtensor.cuda.streams import Stream, StreamContext

__all__ = ["CUDAGraph", "graph", "graph_pool_handle", "is_current_stream_capturing"]

_ERROR_MODES = ("global", "thread_local", "relaxed")


def is_current_stream_capturing() -> bool:
    """Whether the current stream's work is being captured. This opens no GPU."""
    gpu = _C._Gpu.if_open("is_current_stream_capturing", None) if is_initialized() else None
    return gpu is not None and gpu.current_stream().is_capturing()


def graph_pool_handle() -> _C._Pool:
    """Memory for graphs to share. They must be replayed one at a time, and each may overwrite the others' results."""
    return _C._Gpu("graph_pool_handle", None).new_pool()


class CUDAGraph:
    """Work that is captured without being run. Each replay reads and writes the same tensors, which it keeps alive."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the work, and let go of its memory."""
        self._capturing: _C._Gpu | None = None
        self._graph: _C._Graph | None = None
        self._pool: _C._Pool | None = None

    def capture_begin(self, pool: _C._Pool | None = None, capture_error_mode: str = "global") -> None:
        """Start to capture the current stream, which is not the default one.

        In every `capture_error_mode`, just the waits for a stream that is being captured are refused.
        """
        operation = "CUDAGraph.capture_begin"
        if capture_error_mode not in _ERROR_MODES:
            raise ValueError(f"{operation}: expected one of {_ERROR_MODES}, got {capture_error_mode!r}")
        if self._graph or self._capturing:
            raise RuntimeError(f"{operation}: expected an empty graph, got one with a capture; call reset() first")
        gpu = _C._Gpu(operation, None)
        gpu.begin_capture(pool := pool or gpu.new_pool())
        self._capturing, self._pool = gpu, pool

    def capture_end(self) -> None:
        """End the capture. Every stream that has joined it must have been waited for."""
        if (gpu := self._capturing) is None:
            raise RuntimeError("CUDAGraph.capture_end: expected a capture that has begun, got none")
        self._capturing = None
        self._graph = gpu.end_capture()

    def replay(self) -> None:
        """Queue the work on the current stream. Random numbers are drawn afresh."""
        if self._graph is None:
            raise RuntimeError("CUDAGraph.replay: expected a graph with a capture, got an empty one")
        self._graph.replay()

    def pool(self) -> _C._Pool:
        """Its memory, for another graph to share."""
        if self._pool is None:
            raise RuntimeError("CUDAGraph.pool: expected a graph with a capture, got an empty one")
        return self._pool

    def register_generator_state(self, generator: _C.Generator) -> None:
        """There is no need: a replay advances every generator that the capture drew from."""


@functools.cache
def _capture_stream(index: int) -> Stream:
    """Graphs can share memory only if they are captured on one stream."""
    return Stream(index)


class graph:
    """Captures the work of a block into `cuda_graph`. If the block raises, the graph is left empty.

    Args:
        pool: Memory to share with other graphs, from `graph_pool_handle` or `CUDAGraph.pool`.
        stream: The stream to capture on; by default one that is kept for that.
    """

    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: _C._Pool | None = None,
        stream: Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        self.cuda_graph, self._options = cuda_graph, (pool, capture_error_mode)
        self.capture_stream = stream or _capture_stream(current_device())
        self._context = StreamContext(self.capture_stream)

    def __enter__(self) -> None:
        synchronize(self.capture_stream.device)
        # A capture can use none of the cached memory, nor give it back.
        empty_cache()
        self._context.__enter__()
        try:
            self.cuda_graph.capture_begin(*self._options)
        except BaseException:
            self._context.__exit__()
            raise

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            self.cuda_graph.capture_end()
        except RuntimeError:
            if kind is None:
                raise
        finally:
            self._context.__exit__()
        if kind is not None:
            self.cuda_graph.reset()
