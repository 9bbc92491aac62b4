"""Operators under the older names that many programs still use."""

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


# An old pickle may be the first to import this module.
_migration.keep_old_paths()
