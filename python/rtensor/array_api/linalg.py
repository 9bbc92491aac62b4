"""The standard's linear algebra extension."""

from collections.abc import Sequence

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Axes, DType, listed, promoted
from rtensor.array_api._reductions import reduced, total_dtype
from rtensor.linalg import LinAlgError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    return rtensor.linalg.cholesky(x, upper=upper)


def _along(operation: str, x1: Tensor, x2: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Both operands with `axis` last. It is the one dimension that does not broadcast."""
    x1, x2 = (x.movedim(axis, -1) for x in promoted(operation, x1, x2))
    if x1.size(-1) != x2.size(-1):
        raise ValueError(f"{operation}: expected equal sizes along axis {axis}, got {x1.size(-1)} and {x2.size(-1)}")
    return x1, x2


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    return rtensor.linalg.cross(*rtensor.broadcast_tensors(*_along("cross", x1, x2, axis))).movedim(-1, axis)


def det(x: Tensor, /) -> Tensor:
    return rtensor.linalg.det(x)


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    return rtensor.linalg.diagonal(x, offset=offset)


def eigh(x: Tensor, /) -> rtensor.return_types.linalg_eigh:
    return rtensor.linalg.eigh(x)


def eigvalsh(x: Tensor, /) -> Tensor:
    return rtensor.linalg.eigvalsh(x)


def inv(x: Tensor, /) -> Tensor:
    return rtensor.linalg.inv(x)


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    return rtensor.matmul(*promoted("matmul", x1, x2))


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    return rtensor.linalg.matrix_norm(x, ord, keepdim=keepdims)


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    return rtensor.linalg.matrix_power(x, n)


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    return rtensor.linalg.matrix_rank(x, rtol=rtol)


def matrix_transpose(x: Tensor, /) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: expected at least 2 dimensions, got {x.ndim}")
    return x.mT


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    return rtensor.outer(x1, x2)


def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    return rtensor.linalg.pinv(x, rtol=rtol)


def qr(x: Tensor, /, *, mode: str = "reduced") -> rtensor.return_types.linalg_qr:
    return rtensor.linalg.qr(x, mode)


def slogdet(x: Tensor, /) -> rtensor.return_types.linalg_slogdet:
    return rtensor.linalg.slogdet(x)


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    x1, x2 = promoted("solve", x1, x2)
    # PyTorch may take a matrix for a batch of vectors, unless it has as many dimensions as `x1`.
    return rtensor.linalg.solve(x1, x2[(None,) * (x1.ndim - x2.ndim)] if x2.ndim > 1 else x2)


def svd(x: Tensor, /, *, full_matrices: bool = True) -> rtensor.return_types.linalg_svd:
    return rtensor.linalg.svd(x, full_matrices)


def svdvals(x: Tensor, /) -> Tensor:
    return rtensor.linalg.svdvals(x)


def tensordot(x1: Tensor, x2: Tensor, /, *, axes: int | Sequence[Axes] = 2) -> Tensor:
    x1, x2 = promoted("tensordot", x1, x2)
    if isinstance(axes, Sequence):
        summed = list(map(listed, axes))
    elif axes >= 0:
        summed = [tuple(range(-axes, 0)), tuple(range(axes))]
    else:
        raise ValueError(f"tensordot: expected at least 0 axes, got {axes}")
    first, second = ([x.size(axis) for axis in own] for x, own in zip((x1, x2), summed, strict=True))
    if first != second:  # PyTorch would broadcast a size of 1
        raise ValueError(f"tensordot: expected equal sizes along the summed axes, got {first} and {second}")
    return rtensor.tensordot(x1, x2, summed)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType = None) -> Tensor:
    return diagonal(x, offset=offset).sum(-1, dtype=total_dtype(x, dtype))


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    x1, x2 = _along("vecdot", x1, x2, axis)
    return (x1.conj()[..., None, :] @ x2[..., None])[..., 0, 0]


def vector_norm(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    return reduced(rtensor.linalg.vector_norm, x, axis, keepdims, ord=ord)
