"""The tensor types that a module registers."""

from __future__ import annotations

import copy
from typing import Any, Self

import rtensor
from rtensor import _C, Tensor, _layouts
from rtensor._dispatch import overridable
from rtensor._printing import tensor_repr
from rtensor._tensor import _copy_sharing_storages

__all__ = ["Buffer", "Parameter"]

_NO_HANDLER: Any = _C._disabled_torch_function_impl


class _Role(type):
    """Data whose class has a `__torch_function__` keeps that class, and is marked as a parameter or a buffer."""

    def __instancecheck__(cls, instance: object) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        mark = vars(cls).get("_mark")
        return mark is not None and isinstance(instance, Tensor) and bool(getattr(instance, mark, False))


def _in_role(cls: Any, operation: str, data: Tensor | None, requires_grad: bool | None) -> Any:
    if data is None:
        data = rtensor.empty(0)
    elif not isinstance(data, Tensor):
        raise TypeError(f"{operation}: expected data to be a Tensor, got {type(data).__name__}")
    requires_grad = data.requires_grad if requires_grad is None else requires_grad
    if type(data) is Tensor or isinstance(type(data), _Role) or type(data).__torch_function__ is _NO_HANDLER:
        return Tensor._make_subclass(cls, data, requires_grad)
    result = data.detach()
    if type(result) is not type(data):
        raise RuntimeError(
            f"{operation}: expected detach() to keep the class {type(data).__name__}, got {type(result).__name__}"
        )
    result.requires_grad_(requires_grad)
    setattr(result, cls._mark, True)
    return result


class Parameter(Tensor, metaclass=_Role):
    """A leaf tensor that shares the memory of `data`, and that a module registers when assigned as an attribute."""

    __torch_function__ = _NO_HANDLER
    _mark = "_is_param"

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        parameter: Self = _in_role(cls, "Parameter", data, requires_grad)
        return parameter

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Other views of its memory stay tied to it. A part of a larger storage, such as a file's, is copied alone.
        is_whole = _layouts.is_plain(self) and 0 not in self.stride() and self.nbytes == self.untyped_storage().nbytes()
        values = _copy_sharing_storages(self, memo) if is_whole else self.detach().clone()
        result = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
        result.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return result

    @overridable
    def __repr__(self) -> str:
        return "Parameter containing:\n" + tensor_repr(self, "tensor" if type(self) is Parameter else None)


class Buffer(Tensor, metaclass=_Role):
    """A tensor over the memory of `data` that a module registers as a buffer when assigned as an attribute."""

    __torch_function__ = _NO_HANDLER
    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        buffer: Self = _in_role(cls, "Buffer", data, None)
        buffer.persistent = persistent
        return buffer


_C._set_plain_classes(Parameter, Buffer)
