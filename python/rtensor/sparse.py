"""Operators for sparse tensors, and conversions to and from SciPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import Tensor, _ops

__all__ = ["addmm", "from_scipy", "mm", "sum", "to_scipy"]


def mm(mat1: Tensor, mat2: Tensor, reduce: str | None = None) -> Tensor:
    """The matrix product, which is sparse if both factors are.

    With `reduce`, the products of each row's stored entries of a CSR matrix meet by "sum", "mean", "amax" or "amin".
    """
    return _ops._sparse_mm(mat1, mat2) if reduce is None else _ops._sparse_mm(mat1, mat2, reduce)


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`beta * mat + alpha * mat1 @ mat2`."""
    return rtensor.addmm(mat, mat1, mat2, beta=beta, alpha=alpha)


def sum(input: Tensor, dim: int | Sequence[int] | None = None, dtype: rtensor.dtype | None = None) -> Tensor:
    """The sum over `dim`, or over everything. It is dense once no sparse dimension is left."""
    return _ops._sparse_sum(input, dim, dtype=dtype)


def from_scipy(array: Any) -> Tensor:
    """A copy of a SciPy sparse array or matrix: a CSR tensor if it is a CSR matrix, and otherwise a COO one."""
    if not hasattr(array, "tocoo"):
        raise TypeError(f"from_scipy: expected a SciPy sparse array, got {type(array).__name__}")
    if array.format == "csr" and array.ndim == 2:
        count = array.indptr[-1]  # SciPy may keep spare room after it
        starts, columns, values = map(rtensor.tensor, (array.indptr, array.indices[:count], array.data[:count]))
        return rtensor.sparse_csr_tensor(starts, columns, values, array.shape)
    array = array.tocoo()
    indices = rtensor.stack([rtensor.tensor(along, dtype=rtensor.int64) for along in array.coords])
    return rtensor.sparse_coo_tensor(indices, rtensor.tensor(array.data), array.shape)


def to_scipy(tensor: Tensor) -> Any:
    """A copy of a sparse tensor with no dense dimensions, as SciPy's `coo_array` or `csr_array`."""
    import scipy.sparse

    if not isinstance(tensor, Tensor) or not tensor.sparse_dim() or tensor.dense_dim():
        raise TypeError("to_scipy: expected a sparse tensor with only sparse dimensions, got something else")
    if tensor.dtype in (rtensor.float16, rtensor.bfloat16):
        raise TypeError(f"to_scipy: expected a dtype that SciPy has, got {tensor.dtype}; call float() first")
    tensor, shape = tensor.detach().cpu(), tuple(tensor.shape)
    values = tensor._values().numpy(force=True)
    if tensor.is_sparse:
        return scipy.sparse.coo_array((values, tuple(tensor._indices().numpy())), shape, copy=True)
    indices = tensor.col_indices().numpy(), tensor.crow_indices().numpy()
    return scipy.sparse.csr_array((values, *indices), shape, copy=True)
