"""The tensor types that a module registers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from types import MethodWrapperType
from typing import TYPE_CHECKING, Any, Self, TypeGuard

import rtensor
from rtensor import _C, Tensor, _layouts
from rtensor._dispatch import overridable
from rtensor._tensor import _copy_sharing_storages
from rtensor._tensor_str import tensor_repr

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]

_NO_HANDLER: Any = _C._disabled_torch_function_impl


class _Role(type):
    """Data whose class has a `__torch_function__` keeps that class, and is marked as a parameter or a buffer."""

    def __instancecheck__(cls, instance: object) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        mark = vars(cls).get("_mark")
        return mark is not None and isinstance(instance, Tensor) and bool(getattr(instance, mark, False))


_ParameterMeta = _Role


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


# What a tensor with no shape yet can do, besides having its properties read and set.
_SHAPELESS = frozenset(
    [
        "size",
        "copy_",
        "is_complex",
        "is_floating_point",
        "half",
        "bfloat16",
        "float",
        "double",
        "char",
        "short",
        "int",
        "long",
        "cuda",
        "cpu",
        "to",
        "get_device",
        "requires_grad_",
    ]
)


def _unusable(operation: str) -> str:
    return (
        f"{operation}: expected a tensor with a shape, got an uninitialized parameter or buffer; call its lazy module "
        "once, or load a state dict into it"
    )


class UninitializedTensorMixin(Tensor if TYPE_CHECKING else object):  # type: ignore[misc]
    """A tensor that has a dtype and a device but no shape, and refuses operations until `materialize` gives it one."""

    cls_to_become: Any

    def materialize(
        self, shape: Sequence[int], device: rtensor.device | str | int | None = None, dtype: rtensor.dtype | None = None
    ) -> None:
        """Turn this very object into an ordinary one of that shape, whose values are left to be filled."""
        self.data = rtensor.empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become

    @property
    def shape(self) -> rtensor.Size:
        """Raises RuntimeError, since there is none yet."""
        raise RuntimeError(_unusable("shape"))

    def share_memory_(self) -> Self:
        """Raises RuntimeError, since there is no memory yet."""
        raise RuntimeError(_unusable("share_memory_"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __format__(self, spec: str) -> str:
        return format(repr(self), spec)

    def _arguments(self) -> tuple[Any, ...]:
        """For the constructor of a copy."""
        return self.requires_grad, self.device, self.dtype

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), self._arguments(), {k: v for k, v in vars(self).items() if k != "persistent"} or None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result: Self = type(self)(*self._arguments())
        memo[id(self)] = result
        result.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return result

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Iterable[type], args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", str(func))
        if not (isinstance(func, MethodWrapperType) or (name in _SHAPELESS and func is getattr(Tensor, name))):
            raise ValueError(_unusable(name))
        return super().__torch_function__(func, types, args, kwargs or {})


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: rtensor.dtype | None = None) -> Self:
        return Tensor._make_subclass(cls, rtensor.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer whose shape is not known yet."""

    cls_to_become = Tensor
    _is_buffer = persistent = True

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Any = None,
        dtype: rtensor.dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        buffer = Tensor._make_subclass(cls, rtensor.empty(0, device=device, dtype=dtype), requires_grad)
        buffer.persistent = persistent
        return buffer

    def _arguments(self) -> tuple[Any, ...]:
        return *super()._arguments(), self.persistent


def is_lazy(param: object) -> TypeGuard[UninitializedTensorMixin]:
    """Whether `param` is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)


_C._set_plain_classes(Parameter, Buffer)
