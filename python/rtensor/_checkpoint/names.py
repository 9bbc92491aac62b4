"""The only globals that a checkpoint's pickle may name, spelled as PyTorch spells them."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, _ops
from rtensor.nn.parameter import Parameter

_STORAGE_CLASSES = {
    "Bool": rtensor.bool,
    "Byte": rtensor.uint8,
    "Char": rtensor.int8,
    "Short": rtensor.int16,
    "Int": rtensor.int32,
    "Long": rtensor.int64,
    "Half": rtensor.float16,
    "BFloat16": rtensor.bfloat16,
    "Float": rtensor.float32,
    "Double": rtensor.float64,
    "ComplexFloat": rtensor.complex64,
    "ComplexDouble": rtensor.complex128,
}
# A class of storages only says what their elements are.
STORAGE_DTYPES = {"torch.storage UntypedStorage": rtensor.uint8} | {
    f"torch {name}Storage": dtype for name, dtype in _STORAGE_CLASSES.items()
}


def tensor_of_dtype(
    whole: Tensor,
    offset: int,
    sizes: Sequence[int],
    strides: Sequence[int],
    requires_grad: bool,
    hooks: object,
    dtype: rtensor.dtype,
    flags: Mapping[str, bool] | None = None,
) -> Tensor:
    """`whole` shows all of a storage."""
    tensor, flags = whole.untyped_storage()._view(dtype, sizes, strides, offset), flags or {}
    tensor = tensor.conj().detach() if flags.get("conj") else tensor
    return (-tensor if flags.get("neg") else tensor).requires_grad_(requires_grad)


def tensor(
    whole: Tensor,
    offset: int,
    sizes: Sequence[int],
    strides: Sequence[int],
    requires_grad: bool,
    hooks: object,
    flags: Mapping[str, bool] | None = None,
) -> Tensor:
    return tensor_of_dtype(whole, offset, sizes, strides, requires_grad, hooks, whole.dtype, flags)


def early_tensor(whole: Tensor, offset: int, sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    return tensor(whole, offset, sizes, strides, False, None)


def parameter(data: Tensor, requires_grad: bool, hooks: object) -> Tensor:
    return Parameter(data, requires_grad)


def with_attributes(build: Callable[..., Tensor], kind: object, arguments: Sequence[Any], state: Any) -> Tensor:
    result = build(*arguments)
    vars(result).update(state or {})
    return result


def parameter_with_attributes(data: Tensor, requires_grad: bool, hooks: object, state: Any) -> Tensor:
    return with_attributes(parameter, Parameter, (data, requires_grad, hooks), state)


def layout_named(name: str) -> rtensor.layout:
    return {"torch.sparse_coo": rtensor.sparse_coo, "torch.sparse_csr": rtensor.sparse_csr}[name]


def sparse(layout: rtensor.layout, parts: Sequence[Any]) -> Tensor:
    return _ops._sparse_coo_tensor(*parts) if layout is rtensor.sparse_coo else _ops._sparse_csr_tensor(*parts)


def encoded(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes, and spells them as text."""
    if encoding != "latin1":
        raise ValueError(f"expected bytes spelled in latin1, got {encoding!r}")
    return text.encode("latin1")


BUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils _rebuild_tensor": early_tensor,
    "torch._utils _rebuild_tensor_v2": tensor,
    "torch._utils _rebuild_tensor_v3": tensor_of_dtype,
    "torch._utils _rebuild_parameter": parameter,
    "torch._utils _rebuild_parameter_with_state": parameter_with_attributes,
    "torch._tensor _rebuild_from_type_v2": with_attributes,
    "torch._utils _rebuild_sparse_tensor": sparse,
    "torch.serialization _get_layout": layout_named,
    "torch Tensor": Tensor,
    "torch Size": rtensor.Size,
    "torch device": rtensor.device,
    "collections OrderedDict": collections.OrderedDict,
    "collections Counter": collections.Counter,
    "_codecs encode": encoded,
    **{
        f"{module} {kind.__name__}": kind
        for module in ("__builtin__", "builtins")
        for kind in (set, complex, bytes, bytearray)
    },
}
DTYPES = {
    f"torch {str(value).rpartition('.')[2]}": value
    for value in vars(rtensor._C).values()
    if isinstance(value, rtensor.dtype)
}
