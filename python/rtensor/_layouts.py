"""Making sparse and quantized tensors, and taking them apart."""

from __future__ import annotations

import rtensor
from rtensor import _C, _ops
from rtensor._C import Tensor
from rtensor._dispatch import overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

__all__ = ["quantize_per_channel", "quantize_per_tensor", "sparse_coo_tensor", "sparse_csr_tensor"]

_INTEGERS = {_C.quint8: _C.uint8, _C.qint8: _C.int8, _C.qint32: _C.int32}


def _operands(
    indices: Sequence[Any], values: Any, dtype: _C.dtype | None, device: _C.device | str | int | None
) -> list[Tensor]:
    """Tensors stay where they are unless a device is named; lists follow them, or go to the default device."""
    if device is None:
        device = next((item.device for item in (values, *indices) if isinstance(item, Tensor)), None)
    return [*(_C.as_tensor(item, device=device) for item in indices), _C.as_tensor(values, dtype, device)]


def _tracked(tensor: Tensor, requires_grad: bool) -> Tensor:
    """Gradients still reach values that require them."""
    return tensor.requires_grad_() if requires_grad else tensor


@overridable
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | int | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A sparse tensor with `values[i]` at the coordinates `indices[:, i]`; duplicates add up. Given only a size, it is
    all zeros. The indices are always checked, and without a `size` they decide it."""
    if values is None:
        shape = indices if size is None else size
        return rtensor.zeros(shape, dtype=dtype, device=device, layout=_C.sparse_coo, requires_grad=requires_grad)
    indices, values = _operands([indices], values, dtype, device)
    return _tracked(_ops._sparse_coo_tensor(indices, values, size, bool(is_coalesced)), requires_grad)


@overridable
def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | int | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A sparse matrix whose row `i` has the values and columns from `crow_indices[i]` up to `crow_indices[i + 1]`.

    The indices are always checked. Columns that are repeated or out of order are added up and sorted, in a copy.
    """
    starts, columns, values = _operands([crow_indices, col_indices], values, dtype, device)
    return _tracked(_ops._sparse_csr_tensor(starts, columns, values, size), requires_grad)


def _integers_of(operation: str, dtype: object) -> _C.dtype:
    if not isinstance(dtype, _C.quantized_dtype):
        raise RuntimeError(f"{operation}: expected quint8, qint8 or qint32, got {dtype}")
    return _INTEGERS[dtype]


@overridable
def quantize_per_tensor(input: Tensor, scale: float, zero_point: int, dtype: _C.quantized_dtype) -> Tensor:
    """`round(input / scale + zero_point)`, clamped to the integers of `dtype`."""
    return _ops._quantize_per_tensor(input, scale, zero_point, _integers_of("quantize_per_tensor", dtype))


@overridable
def quantize_per_channel(
    input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: _C.quantized_dtype
) -> Tensor:
    """Like `quantize_per_tensor`, with a scale and a zero point for each slice along `axis`."""
    return _ops._quantize_per_channel(input, scales, zero_points, axis, _integers_of("quantize_per_channel", dtype))


def is_plain(tensor: Tensor) -> bool:
    return tensor.layout is _C.strided and not tensor.is_quantized


# What makes each kind of tensor from its parts. Pickles hold the keys.
MAKERS: dict[str, Callable[..., Tensor]] = {
    "sparse_coo": _ops._sparse_coo_tensor,
    "sparse_csr": _ops._sparse_csr_tensor,
    "mkldnn": Tensor.to_mkldnn,
    "per_tensor_affine": _ops._make_per_tensor_quantized_tensor,
    "per_channel_affine": _ops._make_per_channel_quantized_tensor,
}


def take_apart(tensor: Tensor) -> tuple[str, tuple[Any, ...]]:
    """A key of `MAKERS`, and the plain arguments that make this tensor again, without its history."""
    tensor = tensor.detach()
    if tensor.is_sparse:
        return "sparse_coo", (tensor._indices(), tensor._values(), tuple(tensor.shape), tensor.is_coalesced())
    if tensor.is_sparse_csr:
        return "sparse_csr", (tensor.crow_indices(), tensor.col_indices(), tensor.values(), tuple(tensor.shape))
    if tensor.is_mkldnn:
        return "mkldnn", (tensor.to_dense(),)
    if tensor.qscheme() is _C.per_tensor_affine:
        return "per_tensor_affine", (tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point())
    channels = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points(), tensor.q_per_channel_axis()
    return "per_channel_affine", (tensor.int_repr(), *channels)
