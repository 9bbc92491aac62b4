"""Operators under the older names that many programs still use."""

from typing import TYPE_CHECKING, NamedTuple

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable

if TYPE_CHECKING:

    class SVD(NamedTuple):
        U: Tensor
        S: Tensor
        V: Tensor

else:
    SVD = rtensor.return_types.svd


@overridable
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> SVD:
    """`linalg.svd`, with V in place of its adjoint. Without `compute_uv`, U and V are square and hold zeros."""
    if compute_uv:
        u, s, vh = rtensor.linalg.svd(input, full_matrices=not some)
        return SVD(u, s, vh.mH.contiguous())
    s = rtensor.linalg.svdvals(input)
    u, v = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return SVD(u, s, v)


@overridable
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`mm`, whose first matrix may be sparse."""
    return rtensor.mm(input, mat2)
