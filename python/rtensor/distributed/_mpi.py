"""The MPI library, which starts when it is first used, and tensors as its messages."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rtensor
from rtensor import Tensor, _layouts

# Before MPI 4, a count has 31 bits.
MOST_BYTES = 1 << 30


@functools.cache
def library() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"init_process_group: expected mpi4py and an MPI, from pip install 'rtensor[mpi]', got: {error}"
        ) from error
    return MPI


def described(tensor: Tensor) -> str:
    return f"{'sparse ' * tensor.is_sparse}{str(tensor.dtype).partition('.')[2]} {list(tensor.shape)}"


def check(operation: str, tensor: Tensor, written: bool) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{operation}: expected a Tensor, got {type(tensor).__name__}")
    if not _layouts.is_plain(tensor):
        raise RuntimeError(f"{operation}: expected a dense tensor, got a sparse, quantized or mkldnn one")
    if not written:
        return
    if any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        raise RuntimeError(f"{operation}: expected a tensor to write to, got an expanded one; clone it first")
    try:
        _count_a_write(tensor)
    except RuntimeError:
        raise RuntimeError(f"{operation}: expected a writable tensor, got read-only memory; clone it first") from None


def _count_a_write(tensor: Tensor) -> None:
    """Autograd must learn of a write that it does not see."""
    tensor.detach().as_strided([0], [1]).zero_()


def packed(tensor: Tensor, dtype: rtensor.dtype | None = None) -> Tensor:
    """The values in order in host memory: the tensor's own, if they lie so already."""
    return tensor.detach().rename(None).resolve_conj().to("cpu", dtype).contiguous()


@contextmanager
def overwriting(tensor: Tensor, dtype: rtensor.dtype | None = None) -> Iterator[Tensor]:
    """`packed(tensor)`, whose new values the tensor has afterwards."""
    values = packed(tensor, dtype)
    yield values
    if values.data_ptr() == tensor.data_ptr():
        _count_a_write(tensor)
    else:
        tensor.detach().rename(None).copy_(values)


def averaged(sums: Tensor, count: int) -> Tensor:
    """In place."""
    return sums.div_(count, rounding_mode=None if sums.is_floating_point() or sums.is_complex() else "trunc")


def memory_of(values: Tensor) -> Any:
    """The bytes of a packed tensor. As an array shared through DLPack, they cannot be reallocated while in use."""
    return rtensor.from_dlpack(values.as_strided([values.numel()], [1]).view(rtensor.uint8))


@functools.cache
def _type_of(size: int) -> Any:
    mpi, (blocks, rest) = library(), divmod(size, MOST_BYTES)
    types = [mpi.BYTE.Create_contiguous(MOST_BYTES), mpi.BYTE]
    return mpi.Datatype.Create_struct([blocks, rest], [0, size - rest], types).Create_resized(0, size).Commit()


def message_of(values: Tensor, parts: int = 1) -> Any:
    """A packed tensor to move, in so many equal parts. A long part counts as one item."""
    memory = memory_of(values)
    return memory if values.nbytes <= MOST_BYTES else [memory, 1, _type_of(values.nbytes // parts)]
