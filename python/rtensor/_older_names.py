"""Operators under the older names that many programs still use."""

from collections.abc import Sequence

import rtensor
from rtensor import Tensor, _migration
from rtensor._dispatch import overridable


@overridable
def lu(
    A: Tensor, pivot: bool = True, get_infos: bool = False, out: tuple[Tensor, ...] | list[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`, without its `info` unless `get_infos`."""
    count = 3 if get_infos else 2
    if out is None:
        return tuple(A.lu(pivot, get_infos))
    if len(out) != count:
        raise TypeError(f"lu: expected {count} tensors for out, got {len(out)}")
    info = out[2] if get_infos else A.new_empty(0, dtype=rtensor.int32)
    return rtensor.linalg.lu_factor_ex(A, pivot=pivot, out=(out[0], out[1], info))[:count]


@overridable
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`mm`, whose first matrix may be sparse."""
    return rtensor.mm(input, mat2)


@overridable
def dsmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`mm`, whose first matrix may be sparse."""
    return rtensor.mm(input, mat2)


@overridable
def saddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`sspaddmm`."""
    return rtensor.sspaddmm(input, mat1, mat2, beta=beta, alpha=alpha)


@overridable
def native_norm(
    input: Tensor,
    p: float | None = 2,
    dim: int | Sequence[int] = (),
    keepdim: bool = False,
    dtype: rtensor.dtype | None = None,
) -> Tensor:
    """The `p`-norm of a sparse tensor's stored values. `dim` names every dimension, or none."""
    dims = [dim] if isinstance(dim, int) else list(dim)
    if dims and sorted(along + input.dim() * (along < 0) for along in dims) != list(range(input.dim())):
        raise RuntimeError(f"native_norm: expected all {input.dim()} dimensions or none, got {dims}")
    values = (input.coalesce() if input.is_sparse else input).values()
    norm = rtensor.linalg.vector_norm(values, 2 if p is None else p, dtype=dtype)
    return norm.reshape([1] * input.dim()) if keepdim else norm


def _shape_as_tensor(input: Tensor) -> Tensor:
    """The sizes of a tensor, on the CPU."""
    return rtensor.tensor(input.shape, dtype=rtensor.int64, device="cpu")


@overridable
def _int_mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two `int8` matrices, summed in `int32`."""
    if {input.dtype, mat2.dtype} != {rtensor.int8}:
        raise RuntimeError(f"_int_mm: expected int8 matrices, got {input.dtype} and {mat2.dtype}")
    return rtensor.mm(input.int(), mat2.int())


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    """Where each of `size` rows starts among sorted row indices, and where the last one ends."""
    if input.dim() > 1:
        raise RuntimeError(f"_convert_indices_from_coo_to_csr: expected a vector, got the shape {list(input.shape)}")
    rows = rtensor.arange(size + 1, device=input.device)
    return rtensor.searchsorted(input.long().reshape(-1), rows, out_int32=out_int32)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each stored element of a CSR matrix, as two rows."""
    if crow_indices.dim() != 1 or col_indices.dim() != 1:
        ranks = f"{crow_indices.dim()} and {col_indices.dim()} dimensions"
        raise RuntimeError(f"_convert_indices_from_csr_to_coo: expected two vectors, got {ranks}")
    elements = rtensor.arange(len(col_indices), device=col_indices.device)
    pair = [rtensor.searchsorted(crow_indices[1:].long(), elements, right=True), col_indices.long()]
    return rtensor.stack(pair[::-1] if transpose else pair).to(rtensor.int32 if out_int32 else rtensor.int64)


_segment_reduce = rtensor.segment_reduce


# An old pickle may be the first to import this module.
_migration.keep_old_paths()
