"""The methods of `Tensor` that are simplest in Python. Importing this module attaches them to the class."""

from __future__ import annotations

import rtensor
from rtensor import _C, _layouts, _public
from rtensor._C import Tensor
from rtensor._creation import TENSOR_TYPES, TensorType
from rtensor._dispatch import handle_torch_function, overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any, SupportsIndex


def method(function: Callable[..., Any]) -> Callable[..., Any]:
    function.__qualname__ = f"Tensor.{function.__name__}"
    setattr(Tensor, function.__name__, function)
    return function


@method
def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Add this tensor's gradients to the `grad` of `inputs`, or of every leaf. See `autograd.backward`."""
    if _C._has_torch_function_unary(self):
        options = {"gradient": gradient, "retain_graph": retain_graph, "create_graph": create_graph, "inputs": inputs}
        handle_torch_function(backward, [self], self, **options)
        return
    rtensor.autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


@method
def new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | int | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new tensor with a copy of `data`. Its dtype and device are this tensor's unless given."""
    if _C._has_torch_function_unary(self):
        options = {"dtype": dtype, "device": device, "requires_grad": requires_grad}
        return handle_torch_function(new_tensor, [self], self, data, **options)  # type: ignore[no-any-return]
    device = self.device if device is None else device
    return _C.tensor(data, dtype=dtype or self.dtype, device=device, requires_grad=requires_grad)


@method
@overridable
def new(self: Tensor, *args: Any, device: _C.device | str | int | None = None) -> Tensor:
    """A tensor of this one's dtype and device with the given data, or an uninitialised one of the given sizes."""
    if not (_layouts.is_plain(self) or self._bits):
        raise RuntimeError("new: expected a plain strided tensor, got a sparse, quantized or mkldnn one")
    return _C._legacy_tensor(self.dtype, self.device if device is None else _C.device(device), args)


@overridable
def convert(self: Tensor, dtype: _C.dtype | TensorType | str | None = None, non_blocking: bool = False) -> Tensor | str:
    """The tensor as a dtype, a legacy type or the name of one. With no argument, the name of its legacy type."""
    if dtype is None:
        names = (name for name, legacy in TENSOR_TYPES.items() if isinstance(self, legacy))
        return next(names, str(self.dtype)).replace("rtensor", Tensor.__module__)
    if isinstance(dtype, str):
        matching = [
            legacy for name, legacy in TENSOR_TYPES.items() if dtype in (name, name.replace("rtensor", "torch"))
        ]
        if not matching:
            raise ValueError(f"type: expected a name such as 'rtensor.FloatTensor', got {dtype!r}")
        dtype = matching[0]
    if not isinstance(dtype, TensorType):
        return self.to(dtype)
    device = self.device if dtype.is_cuda == self.is_cuda else "cuda" if dtype.is_cuda else "cpu"
    return self.to(device, dtype.dtype, non_blocking)


convert.__name__ = "type"
method(convert)


@method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if self.dim() == 0:
        raise TypeError("iter: expected a tensor with a dimension, got a 0-dim one")
    return iter(self.unbind(0)) if self.layout is _C.strided else map(self.__getitem__, range(len(self)))


@method
@overridable
def __reversed__(self: Tensor) -> Tensor:
    return self[::-1] if self.dim() else self


@method
@overridable
def __contains__(self: Tensor, element: Tensor | complex) -> bool:
    matches = Tensor.__eq__(self, element)
    if matches is NotImplemented:
        raise RuntimeError(f"in: expected a Tensor or a number, got {type(element).__name__}")
    return bool(matches.any())


@method
@overridable
def __repr__(self: Tensor, *, tensor_contents: str | None = None) -> str:
    from rtensor._tensor_str import tensor_repr

    return tensor_repr(self, contents=tensor_contents)


@method
@overridable
def __format__(self: Tensor, spec: str) -> str:
    if self.dim() == 0 and (spec or (type(self) is Tensor and not self.is_meta)):
        return format(self.item(), spec)
    if spec:
        raise TypeError(f"format: expected a 0-dim tensor for {spec!r}, got one of shape {list(self.shape)}")
    return str(self)


def _fits_pytorchs_form(x: Tensor) -> bool:
    return not (x.has_names() or x.is_mkldnn or any(value is x for value in vars(x).values()))


@method
@overridable
def __reduce_ex__(self: Tensor, protocol: SupportsIndex) -> tuple[Any, ...]:
    if _public.is_drop_in() and _fits_pytorchs_form(self):  # the rest of the pickle names `torch` too
        return rtensor.serialization._tensors.Describer(copies=True).tensor(self)
    if not _layouts.is_plain(self):
        parts = type(self), *_layouts.take_apart(self), self.requires_grad
        return rtensor.serialization.rebuild_from_parts, parts, self.__getstate__()
    # Only the elements on show are saved, in the order that they have in memory.
    values = self.detach().resolve_conj().clone()
    layout = values.dtype, tuple(values.shape), values.stride()
    names = [self.names] if self.has_names() else []
    arguments = type(self), values.untyped_storage(), *layout, self.requires_grad, *names
    return rtensor.serialization.rebuild_tensor, arguments, self.__getstate__()


def _rebuild_from_type_v2(
    func: Callable[..., Tensor], new_type: type[Tensor], args: Sequence[Any], state: Any
) -> Tensor:
    """What PyTorch's pickles call to make a tensor that has a class or attributes of its own."""
    data = func(*args)
    requires_grad = data.requires_grad
    if isinstance(state, dict):
        state = dict(state)
        requires_grad = state.pop("requires_grad", requires_grad)
        if new_type is Tensor and state.pop("_is_buffer", False):
            new_type = rtensor.nn.Buffer
    return rtensor._utils._set_obj_state(Tensor._make_subclass(new_type, data, requires_grad), state)


@method
def __copy__(self: Tensor) -> Tensor:
    result = Tensor._make_subclass(type(self), self, self.requires_grad)
    vars(result).update(vars(self))
    return result


def _copy_sharing_storages(tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    # Tensors that share a storage share its copy. The original is kept too, so that its key is not reused.
    storage = tensor.untyped_storage()
    key = _C.UntypedStorage, storage._cdata
    if key not in memo:
        memo[key] = storage.clone(), storage
    view: Tensor = memo[key][0]._view(tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset())
    return (view.conj() if tensor.is_conj() else view)._with_names(tensor.names)


@method
@overridable
def __deepcopy__(self: Tensor, memo: dict[Any, Any]) -> Tensor:
    import copy

    if not self.is_leaf:
        raise RuntimeError("deepcopy: expected a leaf tensor, got a computed one; call detach() first")
    values = _copy_sharing_storages(self, memo) if _layouts.is_plain(self) else self.detach().clone()
    result = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
    result.grad = copy.deepcopy(self.grad, memo)
    vars(result).update(copy.deepcopy(vars(self), memo))
    return result


def assignable(name: str) -> property:
    """A view that the table offers as a property, with assignment writing to it."""
    getter = getattr(Tensor, name)

    def setter(self: Tensor, value: Tensor | complex) -> None:
        getter.__get__(self).copy_(value)

    return property(getter.__get__, setter, doc=getter.__doc__)


for _part in ("real", "imag"):
    setattr(Tensor, _part, assignable(_part))


def _reduce_handle(handle: _C._RemovableHandle) -> tuple[Any, ...]:
    """A deep copy or a pickle of a tensor has no hooks, so that of a handle has nothing to remove."""
    from collections import OrderedDict

    from rtensor.utils.hooks import RemovableHandle

    return RemovableHandle, (OrderedDict(),)


_C._RemovableHandle.__reduce__ = _reduce_handle  # type: ignore[method-assign, assignment]
_C._RemovableHandle.__copy__ = lambda handle: handle  # type: ignore[attr-defined]
