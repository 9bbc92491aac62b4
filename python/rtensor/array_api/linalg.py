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
    """The triangular factor of each positive definite matrix."""
    return rtensor.linalg.cholesky(x, upper=upper)


def _along(operation: str, x1: Tensor, x2: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Both operands with `axis` last. It is the one dimension that does not broadcast."""
    x1, x2 = (x.movedim(axis, -1) for x in promoted(operation, x1, x2))
    if x1.size(-1) != x2.size(-1):
        raise ValueError(f"{operation}: expected equal sizes along axis {axis}, got {x1.size(-1)} and {x2.size(-1)}")
    return x1, x2


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross products of vectors of 3 elements."""
    return rtensor.linalg.cross(*rtensor.broadcast_tensors(*_along("cross", x1, x2, axis))).movedim(-1, axis)


def det(x: Tensor, /) -> Tensor:
    """The determinant of each matrix."""
    return rtensor.linalg.det(x)


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix."""
    return rtensor.linalg.diagonal(x, offset=offset)


def eigh(x: Tensor, /) -> rtensor.return_types.linalg_eigh:
    """The eigenvalues and eigenvectors of each Hermitian matrix."""
    return rtensor.linalg.eigh(x)


def eigvalsh(x: Tensor, /) -> Tensor:
    """The eigenvalues of each Hermitian matrix."""
    return rtensor.linalg.eigvalsh(x)


def inv(x: Tensor, /) -> Tensor:
    """The inverse of each matrix."""
    return rtensor.linalg.inv(x)


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix product, in the promoted dtype."""
    return rtensor.matmul(*promoted("matmul", x1, x2))


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """A norm of each matrix."""
    return rtensor.linalg.matrix_norm(x, ord, keepdim=keepdims)


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """Each matrix to an integer power."""
    return rtensor.linalg.matrix_power(x, n)


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the greatest."""
    return rtensor.linalg.matrix_rank(x, rtol=rtol)


def matrix_transpose(x: Tensor, /) -> Tensor:
    """A view with the last two axes swapped."""
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: expected at least 2 dimensions, got {x.ndim}")
    return x.mT


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The outer product of two vectors."""
    return rtensor.outer(x1, x2)


def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """The pseudo-inverse of each matrix."""
    return rtensor.linalg.pinv(x, rtol=rtol)


def qr(x: Tensor, /, *, mode: str = "reduced") -> rtensor.return_types.linalg_qr:
    """Each matrix as an orthonormal factor times an upper triangular one."""
    return rtensor.linalg.qr(x, mode)


def slogdet(x: Tensor, /) -> rtensor.return_types.linalg_slogdet:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return rtensor.linalg.slogdet(x)


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The `x` for which `x1 @ x` is `x2`."""
    x1, x2 = promoted("solve", x1, x2)
    # PyTorch may take a matrix for a batch of vectors, unless it has as many dimensions as `x1`.
    return rtensor.linalg.solve(x1, x2[(None,) * (x1.ndim - x2.ndim)] if x2.ndim > 1 else x2)


def svd(x: Tensor, /, *, full_matrices: bool = True) -> rtensor.return_types.linalg_svd:
    """The singular value decomposition of each matrix."""
    return rtensor.linalg.svd(x, full_matrices)


def svdvals(x: Tensor, /) -> Tensor:
    """The singular values of each matrix, greatest first."""
    return rtensor.linalg.svdvals(x)


def tensordot(x1: Tensor, x2: Tensor, /, *, axes: int | Sequence[Axes] = 2) -> Tensor:
    """Sums products over pairs of axes."""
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
    """The sum of a diagonal of each matrix."""
    return diagonal(x, offset=offset).sum(-1, dtype=total_dtype(x, dtype))


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The dot products along an axis, with `x1` conjugated."""
    x1, x2 = _along("vecdot", x1, x2, axis)
    return (x1.conj()[..., None, :] @ x2[..., None])[..., 0, 0]


def vector_norm(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """A norm over some axes, by default all."""
    return reduced(rtensor.linalg.vector_norm, x, axis, keepdims, ord=ord)
