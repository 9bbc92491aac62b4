"""Sharing memory with other libraries through DLPack capsules."""

from typing import Any

from rtensor import Tensor, from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule over the tensor's memory, which one consumer may take."""
    return tensor.detach().__dlpack__()
