"""Operators for sparse tensors, and conversions to and from SciPy's."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, _layouts, _ops

__all__ = [
    "BFloat16Tensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "addmm",
    "as_sparse_gradcheck",
    "check_sparse_tensor_invariants",
    "from_scipy",
    "log_softmax",
    "mm",
    "sampled_addmm",
    "softmax",
    "spdiags",
    "spsolve",
    "sum",
    "to_scipy",
]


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


def softmax(input: Tensor, dim: int, dtype: rtensor.dtype | None = None) -> Tensor:
    """The softmax of the stored values. Absent entries count as minus infinity, and stay absent."""
    return _ops._sparse_softmax(input, dim, dtype)


def log_softmax(input: Tensor, dim: int, dtype: rtensor.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, at the stored places."""
    return _ops._sparse_log_softmax(input, dim, dtype)


def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1, out: Tensor | None = None
) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2` for dense factors, worked out only where the sparse `input` has entries."""
    return _ops._sparse_sampled_addmm(input, mat1, mat2, beta=beta, alpha=alpha, out=out)


def spdiags(diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: rtensor.layout | None = None) -> Tensor:
    """A sparse matrix, by default COO, with `diagonals[k, j]` in column `j` of the diagonal `offsets[k]`."""
    return _ops._spdiags(diagonals, offsets, shape, layout)


def spsolve(input: Tensor, other: Tensor, *, left: bool = True) -> Tensor:
    """The dense `x` for which `input @ x` is `other`, or without `left`, `x @ input`.

    The factorisation is dense: for n unknowns it takes memory for n² elements, and time in proportion to n³.
    """
    if input.dim() != 2 or input.sparse_dim() != 2:
        raise RuntimeError(f"spsolve: expected a sparse matrix, got {input.layout} and shape {list(input.shape)}")
    if not left and other.dim() == 1:
        return spsolve(input.t(), other)
    return rtensor.linalg.solve(input.to_dense(), other, left=left)


class check_sparse_tensor_invariants(contextlib.ContextDecorator):
    """PyTorch's switch for checking indices, as a context manager or decorator. They are checked however it is set."""

    _enabled = False

    def __init__(self, enable: bool = True) -> None:
        self.state = enable
        self._outer: list[bool] = []

    @staticmethod
    def is_enabled() -> bool:
        """How the switch is set."""
        return check_sparse_tensor_invariants._enabled

    @staticmethod
    def enable() -> None:
        """Turns the switch on."""
        check_sparse_tensor_invariants._enabled = True

    @staticmethod
    def disable() -> None:
        """Turns the switch off."""
        check_sparse_tensor_invariants._enabled = False

    def __enter__(self) -> None:
        self._outer.append(self.is_enabled())
        check_sparse_tensor_invariants._enabled = self.state

    def __exit__(self, *exception: object) -> None:
        check_sparse_tensor_invariants._enabled = self._outer.pop()


def _is_sparse(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout in (rtensor.sparse_coo, rtensor.sparse_csr, rtensor.sparse_csc)


def _opened(tensor: Tensor, masked: bool) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The values as a new leaf, and what makes the tensor of them. Unless `masked`, every place is stored."""
    tensor = tensor.detach()
    if not masked:
        ones = rtensor.ones(tensor.shape, device=tensor.device)
        tensor = tensor.to_dense().sparse_mask(ones.to_sparse(layout=tensor.layout, dense_dim=tensor.dense_dim()))
    kind, parts = _layouts.take_apart(tensor.coalesce() if tensor.is_sparse else tensor)
    at = 1 if tensor.is_sparse else 2
    return parts[at].clone().requires_grad_(), lambda new: _layouts.MAKERS[kind](*parts[:at], new, *parts[at + 1 :])


def as_sparse_gradcheck(gradcheck: Callable[..., bool]) -> Callable[..., bool]:
    """Extends `gradcheck` or `gradgradcheck` to functions that take or return sparse tensors.

    The result takes `masked` too. If that is True only the stored values are varied, and otherwise every element.
    """

    @functools.wraps(gradcheck)
    def check(func: Callable[..., Any], inputs: Any, *args: Any, masked: bool = False, **kwargs: Any) -> bool:
        leaves, makers = list(inputs) if isinstance(inputs, tuple | list) else [inputs], {}
        for position, input in enumerate(leaves):
            if _is_sparse(input) and input.requires_grad:
                leaves[position], makers[position] = _opened(input, masked)

        def strided(*given: Any) -> tuple[Any, ...]:
            outputs = func(*(makers[at](value) if at in makers else value for at, value in enumerate(given)))
            outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
            return tuple(output.to_dense() if _is_sparse(output) else output for output in outputs)

        return gradcheck(strided, tuple(leaves), *args, **kwargs)

    return check


class _SparseType(type):
    """A legacy type, which stands for COO tensors of one dtype in host memory."""

    dtype: rtensor.dtype

    def __call__(cls, *args: Any) -> Tensor:
        if args and isinstance(args[0], Tensor):
            if len(args) not in (2, 3) or not isinstance(args[1], Tensor) or args[1].dtype is not cls.dtype:
                given = [getattr(arg, "dtype", type(arg).__name__) for arg in args]
                raise TypeError(f"{cls.__name__}: expected indices, {cls.dtype} values and perhaps a size, got {given}")
            return rtensor.sparse_coo_tensor(*args)
        size = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args or (0,)
        return rtensor.sparse_coo_tensor(size=size, dtype=cls.dtype, device="cpu")

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.is_sparse and instance.is_cpu and instance.dtype is cls.dtype


def _sparse_type(name: str, dtype: rtensor.dtype) -> _SparseType:
    doc = f"A {dtype} COO tensor of the given indices, values and size, or an empty one of the given sizes."
    members = {"dtype": dtype, "layout": rtensor.sparse_coo, "is_sparse": True, "is_cuda": False}
    return _SparseType(name, (), {**members, "__module__": __name__, "__doc__": doc})


BFloat16Tensor = _sparse_type("BFloat16Tensor", rtensor.bfloat16)
ByteTensor = _sparse_type("ByteTensor", rtensor.uint8)
CharTensor = _sparse_type("CharTensor", rtensor.int8)
DoubleTensor = _sparse_type("DoubleTensor", rtensor.float64)
FloatTensor = _sparse_type("FloatTensor", rtensor.float32)
HalfTensor = _sparse_type("HalfTensor", rtensor.float16)
IntTensor = _sparse_type("IntTensor", rtensor.int32)
LongTensor = _sparse_type("LongTensor", rtensor.int64)
ShortTensor = _sparse_type("ShortTensor", rtensor.int16)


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
    """A copy of a sparse tensor with no dense dimensions, as SciPy's `coo_array`, `csr_array` or `csc_array`."""
    import scipy.sparse

    if not isinstance(tensor, Tensor) or not tensor.sparse_dim() or tensor.dense_dim():
        raise TypeError("to_scipy: expected a sparse tensor with only sparse dimensions, got something else")
    if tensor.dtype in (rtensor.float16, rtensor.bfloat16):
        raise TypeError(f"to_scipy: expected a dtype that SciPy has, got {tensor.dtype}; call float() first")
    tensor, shape = tensor.detach().cpu(), tuple(tensor.shape)
    values = tensor._values().numpy(force=True)
    if tensor.is_sparse:
        return scipy.sparse.coo_array((values, tuple(tensor._indices().numpy())), shape, copy=True)
    if _layouts.is_csc(tensor):
        indices = tensor.row_indices().numpy(), tensor.ccol_indices().numpy()
        return scipy.sparse.csc_array((values, *indices), shape, copy=True)
    indices = tensor.col_indices().numpy(), tensor.crow_indices().numpy()
    return scipy.sparse.csr_array((values, *indices), shape, copy=True)
