"""The tensor types that a module registers."""

from __future__ import annotations

import copy
from typing import Any, Self

import rtensor
from rtensor import Tensor, _layouts
from rtensor._printing import tensor_repr
from rtensor._tensor import _copy_sharing_storages

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A leaf tensor that shares the memory of `data`, and that a module registers when assigned as an attribute."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = rtensor.empty(0)
        elif not isinstance(data, Tensor):
            raise TypeError(f"Parameter: expected data to be a Tensor, got {type(data).__name__}")
        return Tensor._make_subclass(cls, data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Other views of its memory stay tied to it. A part of a larger storage, such as a file's, is copied alone.
        is_whole = _layouts.is_plain(self) and 0 not in self.stride() and self.nbytes == self.untyped_storage().nbytes()
        values = _copy_sharing_storages(self, memo) if is_whole else self.detach().clone()
        result = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
        result.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return result

    def __repr__(self) -> str:
        return "Parameter containing:\n" + tensor_repr(self, "tensor" if type(self) is Parameter else None)


class Buffer(Tensor):
    """A tensor over the memory of `data` that a module registers as a buffer when assigned as an attribute."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        if data is None:
            data = rtensor.empty(0)
        elif not isinstance(data, Tensor):
            raise TypeError(f"Buffer: expected data to be a Tensor, got {type(data).__name__}")
        buffer = Tensor._make_subclass(cls, data, data.requires_grad)
        buffer.persistent = persistent
        return buffer
