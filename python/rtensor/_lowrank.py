"""Randomised low-rank factorisations, after Halko, Martinsson and Tropp (2011)."""

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable


def _check_matrices(name: str, A: Tensor, niter: int) -> None:
    if A.ndim < 2:
        raise ValueError(f"{name}: expected a matrix or a batch of matrices, got shape {list(A.shape)}")
    if niter < 0:
        raise ValueError(f"{name}: expected a non-negative niter, got {niter}")


def _truncated_svd(A: Tensor, rank: int, niter: int, shift: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Never forms `A - shift`, since `A` may be sparse."""
    terms = [A] if shift is None else [A, shift.broadcast_to(A.shape)]
    adjoints = [term.mH if term.layout == rtensor.strided else term.t() for term in terms]
    is_wide = A.shape[-2] < A.shape[-1]
    tall, wide = (adjoints, terms) if is_wide else (terms, adjoints)

    def times(parts: list[Tensor], columns: Tensor) -> Tensor:
        return parts[0] @ columns if shift is None else parts[0] @ columns - parts[1] @ columns

    basis = rtensor.randn(tall[0].shape[-1], rank, dtype=A.dtype, device=A.device)
    for parts in [tall, *[wide, tall] * niter]:
        basis = rtensor.linalg.qr(times(parts, basis)).Q
    inner, values, right = rtensor.linalg.svd(times(wide, basis).mH, full_matrices=False)
    return (right.mH, values, basis @ inner) if is_wide else (basis @ inner, values, right.mH)


@overridable
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U`, `S` and `V` of rank `q`, with `U @ diag(S) @ V.mH` near `A - M`. More iterations `niter` bring it nearer."""
    niter = 2 if niter is None else niter
    _check_matrices("svd_lowrank", A, niter)
    return _truncated_svd(A, 6 if q is None else q, niter, M)


@overridable
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean if `center`. `V` holds the principal directions."""
    _check_matrices("pca_lowrank", A, niter)
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most:
        raise ValueError(f"pca_lowrank: expected q from 0 to {most}, got {q}")
    if not center:
        return _truncated_svd(A, q, niter, None)
    if A.layout == rtensor.strided:
        return _truncated_svd(A - A.mean(-2, keepdim=True), q, niter, None)
    sums = A.t() @ rtensor.ones(A.shape[0], 1, dtype=A.dtype, device=A.device)
    return _truncated_svd(A, q, niter, sums.t() / A.shape[0])
