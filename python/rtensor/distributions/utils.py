"""Helpers for writing distributions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self, TypeVar, overload

import rtensor
from rtensor import Tensor
from rtensor.autograd._running import this_thread

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]


_T = TypeVar("_T")
euler_constant = 0.5772156649015329


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the device of the first tensor, and its dtype if that is floating."""
    if not all(isinstance(x, Tensor | Real) or hasattr(type(x), "__torch_function__") for x in values):
        raise ValueError(f"expected tensors or numbers as the parameters of a distribution, got {values!r}")
    tensors: Any = values
    if any(isinstance(x, Real) for x in values):
        like = next((x for x in values if isinstance(x, Tensor)), rtensor.empty(0))
        dtype = like.dtype if like.is_floating_point() else rtensor.get_default_dtype()
        tensors = [rtensor.tensor(x, dtype=dtype, device=like.device) if isinstance(x, Real) else x for x in tensors]
    return tuple(rtensor.broadcast_tensors(*tensors))


def _standard_normal(shape: Sequence[int], dtype: rtensor.dtype, device: rtensor.device) -> Tensor:
    return rtensor.randn(shape, dtype=dtype, device=device)


def _blank(like: Tensor, shape: Sequence[int]) -> Tensor:
    """Room for draws. Under `vmap` each sample that draws for itself has its own, even if all share `like`."""
    blank = like.new_empty(shape)
    for level in this_thread.transforms:
        if isinstance(level, rtensor._C._Level) and level.randomness == "different" and not level.holds(like):
            blank = level.batch(blank.new_empty((level.size, *shape)), 0)
    return blank


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(list(range(-dim, 0))) if dim else value


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The softmax along the last dimension or, if `is_binary`, the sigmoid."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities an epsilon of their dtype away from 0 and 1."""
    eps = rtensor.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The logarithms or, if `is_binary`, the log-odds of `clamp_probs(probs)`, which are finite."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


class lazy_property(cached_property[_T]):
    """A decorator for an attribute that is computed on first use. It records gradients even under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _T]) -> None:
        super().__init__(wrapped)
        self.wrapped = wrapped

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> _T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Self | _T:
        if instance is None:
            return self
        with rtensor.enable_grad():  # the first use may be under no_grad, and a later one not
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below the diagonal `diag` of square matrices, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"tril_matrix_to_vec: expected a diagonal from {-size} to {size - 1}, got {diag}")
    rows, columns = rtensor.tril_indices(size, size, diag, device=mat.device)
    return mat[..., rows, columns]


def _triangle_size(count: int, diag: int) -> int:
    """The size of the matrix that has `count` elements on and below the diagonal `diag`."""
    above = max(diag, 0)
    # A positive `diag` gives a larger triangle, less two corners that lie outside the matrix.
    total = count + above * (above + 1)
    side = (math.isqrt(8 * total + 1) - 1) // 2
    if side * (side + 1) // 2 != total:
        raise ValueError(f"expected as many elements as lie on and below a matrix's diagonal {diag}, got {count}")
    return side - diag


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    size = _triangle_size(vec.shape[-1], diag)
    rows, columns = rtensor.tril_indices(size, size, diag, device=vec.device)
    matrix = vec.new_zeros((*vec.shape[:-1], size, size))
    matrix[..., rows, columns] = vec
    return matrix
