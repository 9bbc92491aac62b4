"""The rarer members of `Tensor`: questions about it, calls of Python for each element, and old spellings."""

from __future__ import annotations

import rtensor
from rtensor import _C
from rtensor._C import Tensor
from rtensor._dispatch import overridable
from rtensor._storage_types import STORAGE_TYPES, StorageType
from rtensor._tensor import method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, NoReturn


def _map(operation: str, target: Tensor, others: Sequence[Tensor], function: Callable[..., complex]) -> Tensor:
    for tensor in (target, *others):
        if tensor.requires_grad:
            raise RuntimeError(f"{operation}: expected tensors that do not require grad; call detach() first")
        if tensor.dtype != target.dtype or tensor.device != target.device or tensor.is_cuda:
            got = f"{tensor.dtype} on {tensor.device}"
            raise TypeError(f"{operation}: expected {target.dtype} tensors on the CPU, got {got}")
    if target.is_meta:
        return target
    columns = [tensor.expand(target.shape).reshape(-1).tolist() for tensor in (target, *others)]
    values = _C.tensor(list(map(function, *columns)), dtype=target.dtype, device=target.device)
    return target.copy_(values.view(target.shape))


@method
@overridable
def apply_(self: Tensor, callable: Callable[..., complex]) -> Tensor:
    """Replace each element with what a Python function makes of it. It is slow, and needs the CPU."""
    return _map("apply_", self, [], callable)


@method
@overridable
def map_(self: Tensor, tensor: Tensor, callable: Callable[..., complex]) -> Tensor:
    """`apply_` of a function that also takes the matching element of `tensor`."""
    return _map("map_", self, [tensor], callable)


@method
@overridable
def map2_(self: Tensor, x: Tensor, y: Tensor, callable: Callable[..., complex]) -> Tensor:
    """`apply_` of a function that also takes the matching elements of `x` and `y`."""
    return _map("map2_", self, [x, y], callable)


@method
@overridable
def dim_order(self: Tensor, *, ambiguity_check: bool | list[_C.memory_format] = False) -> tuple[int, ...]:
    """The dimensions as they lie in memory, outermost first.

    `ambiguity_check` refuses a tensor that fits several orders: of all, or of a list of memory formats.
    """
    dims, sizes, strides = range(self.dim()), self.shape, self.stride()
    if ambiguity_check is True:
        is_ambiguous = 1 in sizes or len(set(strides)) < len(strides)
    else:
        is_ambiguous = sum(self.is_contiguous(memory_format=format) for format in ambiguity_check or ()) > 1
    if is_ambiguous:
        raise RuntimeError(f"dim_order: expected one order, got shape {list(sizes)} with strides {list(strides)}")
    if self.is_contiguous():
        return tuple(dims)
    if self.dim() == 4 and self.is_contiguous(memory_format=_C.channels_last):
        return 0, 2, 3, 1
    # A dimension that is broadcast lies nowhere, and keeps its place.
    stored = iter(sorted((dim for dim in dims if strides[dim]), key=lambda dim: (-strides[dim], -sizes[dim])))
    return tuple(next(stored) if strides[dim] else dim for dim in dims)


@method
@overridable
def const_data_ptr(self: Tensor) -> int:
    """The address of the first element, for reading."""
    return self.data_ptr()


@method
@overridable
def storage_type(self: Tensor) -> StorageType | None:
    """The legacy type of the storage, such as `FloatStorage`, if the dtype has one."""
    return STORAGE_TYPES.get(self.dtype)


@method
@overridable
def module_load(self: Tensor, other: Tensor, assign: bool = False) -> Tensor:
    """This tensor with the values of `other` copied in, or with `assign`, `other` itself. Both are detached."""
    return (other if assign else self.copy_(other)).detach()


@method
@overridable
def record_stream(self: Tensor, stream: Any) -> None:
    """Keep the memory of a GPU's tensor from reuse until `stream` has run. Only another library's work needs this."""
    if not self.is_cuda:
        raise NotImplementedError(f"record_stream: expected a tensor on a GPU, got one on {self.device}")
    if not isinstance(stream, rtensor.cuda.Stream):
        raise TypeError(f"record_stream: expected a Stream, got {type(stream).__name__}")
    stream._own.note_use_of(self)


@method
@overridable
def resize(self: Tensor, *sizes: int) -> Tensor:
    """An old spelling of `contiguous().view(sizes)`."""
    return self.contiguous().view(sizes)


@method
@overridable
def resize_as(self: Tensor, tensor: Tensor) -> Tensor:
    """An old spelling of `contiguous().view_as(tensor)`."""
    return self.contiguous().view_as(tensor)


@method
@overridable
def __rdiv__(self: Tensor, other: Tensor | complex) -> Tensor:
    return rtensor.div(other, self)


def _removed(name: str, successor: str) -> None:
    def refuse(self: Tensor, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(f"{name}: PyTorch has removed this method; use {successor}")

    refuse.__name__, refuse.__doc__ = name, f"Raises, as in PyTorch. Use `{successor}`."
    method(refuse)


for _name in ("eig", "lstsq", "solve"):
    _removed(_name, f"linalg.{_name}")
_removed("symeig", "linalg.eigh")
_removed("reinforce", "distributions")


def _constant(name: str, value: bool | None, reason: str) -> None:
    setattr(Tensor, name, property(lambda self: value, doc=f"{value}: {reason}."))


for _name in ("ipu", "maia", "mps", "mtia", "vulkan", "xla", "xpu"):
    _constant(f"is_{_name}", False, "rtensor has no such device")
_constant("is_nested", False, "rtensor has no nested tensors")
_constant("volatile", False, "`no_grad` has replaced this flag")
_constant("name", None, "only dimensions have names")


def _output_nr(self: Tensor) -> int:
    """Which of the results of `grad_fn` this tensor is."""
    if self.grad_fn is None:
        return 0
    with rtensor.enable_grad():
        node = self.view_as(self).grad_fn
    return node.next_functions[0][1] if node else 0


Tensor.output_nr = property(_output_nr)  # type: ignore[assignment, method-assign]


def _set_grad_dtype(self: Tensor, dtype: _C.dtype | None) -> None:
    if dtype is not self.dtype:
        raise NotImplementedError(f"grad_dtype: expected the tensor's own dtype, {self.dtype}, got {dtype}")


_GRAD_DTYPE = property(lambda self: self.dtype, _set_grad_dtype, doc="The dtype of `grad`, which is the tensor's own.")
Tensor.grad_dtype = _GRAD_DTYPE  # type: ignore[assignment]


# PyTorch's private spellings, which old programs use.
Tensor._grad = property(lambda self: self.grad, lambda self, grad: setattr(self, "grad", grad))  # type: ignore[attr-defined]
Tensor._grad_fn = property(lambda self: self.grad_fn)  # type: ignore[attr-defined]
Tensor._cdata = property(id)  # type: ignore[attr-defined]
Tensor._conj = Tensor.conj  # type: ignore[attr-defined]
Tensor._is_view = lambda self: self._base is not None  # type: ignore[attr-defined]
