"""Making sparse and quantized tensors, and taking them apart."""

from __future__ import annotations

import math

import rtensor
from rtensor import _C, _ops
from rtensor._C import Tensor
from rtensor._dispatch import overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

__all__ = [
    "quantize_per_channel",
    "quantize_per_tensor",
    "quantize_per_tensor_dynamic",
    "sparse_compressed_tensor",
    "sparse_coo_tensor",
    "sparse_csc_tensor",
    "sparse_csr_tensor",
]

_INTEGERS = {_C.quint8: _C.uint8, _C.qint8: _C.int8, _C.qint32: _C.int32}
# About float16's least normal number, as float32 holds it.
_LEAST_SCALE = 6.099999882280827e-05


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


@overridable
def sparse_csc_tensor(
    ccol_indices: Any,
    row_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | int | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """Like `sparse_csr_tensor`, with the roles of rows and columns exchanged."""
    starts, rows, values = _operands([ccol_indices, row_indices], values, dtype, device)
    return _tracked(_ops._sparse_csc_tensor(starts, rows, values, size), requires_grad)


@overridable
def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _C.dtype | None = None,
    layout: _C.layout | None = None,
    device: _C.device | str | int | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    if layout not in (_C.sparse_csr, _C.sparse_csc):
        raise RuntimeError(f"sparse_compressed_tensor: expected the layout sparse_csr or sparse_csc, got {layout}")
    make = sparse_csr_tensor if layout is _C.sparse_csr else sparse_csc_tensor
    return make(
        compressed_indices, plain_indices, values, size, dtype=dtype, device=device, requires_grad=requires_grad
    )


def _integers_of(operation: str, dtype: object) -> _C.dtype:
    if not isinstance(dtype, _C.quantized_dtype):
        raise RuntimeError(f"{operation}: expected quint8, qint8 or qint32, got {dtype}")
    return _INTEGERS[dtype]


@overridable
def quantize_per_tensor(input: Tensor, scale: float, zero_point: int, dtype: _C.quantized_dtype) -> Tensor:
    """`round(input / scale + zero_point)`, clamped to the integers of `dtype`."""
    return _ops._quantize_per_tensor(input, scale, zero_point, _integers_of("quantize_per_tensor", dtype))


@overridable
def quantize_per_tensor_dynamic(input: Tensor, dtype: _C.quantized_dtype | _C.dtype, reduce_range: bool) -> Tensor:
    """`quantize_per_tensor`, with the scale and zero point that span the input's values and 0.

    `reduce_range` uses half of the integers. The dtype `float16` only converts.
    """
    if dtype is _C.float16:
        return input.contiguous().half()
    if dtype is not _C.quint8 and dtype is not _C.qint8:
        raise RuntimeError(f"quantize_per_tensor_dynamic: expected quint8, qint8 or float16, got {dtype}")
    steps = 127 if reduce_range else 255
    least = 0 if dtype is _C.quint8 else -(steps + 1) // 2
    low, high = (float(end) for end in input.detach().aminmax())
    if not math.isfinite(high - low):
        raise RuntimeError(f"quantize_per_tensor_dynamic: expected finite values, got some from {low} to {high}")
    low, high = min(low, 0.0), max(high, 0.0)
    scale = (high - low) / steps
    # The zero point keeps its place in the range even if the scale is then raised.
    zero_point = round(least - low / scale) if scale else (least + steps if least else 0)
    scale = max(scale, _LEAST_SCALE) if scale >= 2.0**-128 else 0.1
    return quantize_per_tensor(input.contiguous(), scale, zero_point, _C.quint8 if least == 0 else _C.qint8)


@overridable
def quantize_per_channel(
    input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: _C.quantized_dtype
) -> Tensor:
    """Like `quantize_per_tensor`, with a scale and a zero point for each slice along `axis`."""
    return _ops._quantize_per_channel(input, scales, zero_points, axis, _integers_of("quantize_per_channel", dtype))


def is_csc(tensor: Tensor) -> bool:
    return tensor.layout is _C.sparse_csc


def is_plain(tensor: Tensor) -> bool:
    return tensor.layout is _C.strided and not (tensor.is_quantized or tensor._bits)


def _grouped(stored: Tensor, shape: Sequence[int], dtype: _C.dtype, bits: int) -> Tensor:
    """The other arguments repeat the header, for bytes on `meta`."""
    if stored.is_meta:
        return _ops._to_grouped(stored.new_empty(shape, dtype=dtype), bits)
    return _ops._from_grouped_bytes(stored)


# What makes each kind of tensor from its parts. Pickles hold the keys.
MAKERS: dict[str, Callable[..., Tensor]] = {
    "sparse_coo": _ops._sparse_coo_tensor,
    "sparse_csr": _ops._sparse_csr_tensor,
    "sparse_csc": sparse_csc_tensor,
    "mkldnn": Tensor.to_mkldnn,
    "grouped": _grouped,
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
    if is_csc(tensor):
        return "sparse_csc", (tensor.ccol_indices(), tensor.row_indices(), tensor.values(), tuple(tensor.shape))
    if tensor.is_mkldnn:
        return "mkldnn", (tensor.to_dense(),)
    if tensor._bits:
        return "grouped", (_ops._grouped_bytes(tensor), tuple(tensor.shape), tensor.dtype, tensor._bits)
    if tensor.qscheme() is _C.per_tensor_affine:
        return "per_tensor_affine", (tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point())
    channels = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points(), tensor.q_per_channel_axis()
    return "per_channel_affine", (tensor.int_repr(), *channels)
