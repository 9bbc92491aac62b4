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


# An old pickle may be the first to import this module.
_migration.keep_old_paths()
