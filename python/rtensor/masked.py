"""Reductions and normalisations that leave out the elements where a boolean `mask` is False.

The mask broadcasts to the input, which is strided. What it hides changes no result and gets a gradient of zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan

import rtensor
from rtensor import Tensor, _host

__all__ = [
    "amax",
    "amin",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "mean",
    "median",
    "norm",
    "normalize",
    "prod",
    "softmax",
    "softmin",
    "std",
    "sum",
    "var",
]

_Dims = int | Sequence[int] | None
_DType = rtensor.dtype | None
_Mask = Tensor | None


def _kept(operation: str, input: Tensor, mask: _Mask) -> Tensor:
    """The mask, in the input's shape."""
    if input.layout is not rtensor.strided:
        raise ValueError(f"masked.{operation}: expected a strided tensor, got a {input.layout} one; call to_dense()")
    if mask is None:
        return input.new_ones((), dtype=rtensor.bool).expand(input.shape)
    sizes = zip(reversed(mask.shape), reversed(input.shape), strict=False)
    if mask.dim() > input.dim() or any(own not in (1, wanted) for own, wanted in sizes):
        raise IndexError(
            f"masked.{operation}: expected a mask that broadcasts to {list(input.shape)}, got {list(mask.shape)}"
        )
    return mask.to_dense().bool().expand(input.shape)


def _filled(operation: str, input: Tensor, mask: _Mask, value: float) -> Tensor:
    kept = _kept(operation, input, mask)
    return input if mask is None else rtensor.where(kept, input, input.new_full((), value))


def _is_inexact(dtype: rtensor.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _lowest(input: Tensor) -> float:
    if _is_inexact(input.dtype):
        return -inf
    return False if input.dtype is rtensor.bool else rtensor.iinfo(input.dtype).min


def _highest(input: Tensor) -> float:
    if _is_inexact(input.dtype):
        return inf
    return True if input.dtype is rtensor.bool else rtensor.iinfo(input.dtype).max


def _dims(input: Tensor, dim: _Dims) -> tuple[int, ...]:
    """No dimension stands for all."""
    return (dim,) if isinstance(dim, int) else tuple(dim or range(input.dim()))


def sum(
    input: Tensor, dim: _Dims = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The sum, which is 0 where everything is hidden."""
    return _filled("sum", input, mask, 0).sum(_dims(input, dim), bool(keepdim), dtype=dtype)


def prod(
    input: Tensor, dim: _Dims = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The product, which is 1 where everything is hidden."""
    result, dims = _filled("prod", input, mask, 1), _dims(input, dim) or (0,)
    for along in dims:
        result = result.prod(along, keepdim=True, dtype=dtype)
    return result if keepdim else result.squeeze(dims)


def cumsum(input: Tensor, dim: int, *, dtype: _DType = None, mask: _Mask = None) -> Tensor:
    """Running sums, by default in the input's dtype."""
    return _filled("cumsum", input, mask, 0).cumsum(dim, dtype=dtype or input.dtype)


def cumprod(input: Tensor, dim: int, *, dtype: _DType = None, mask: _Mask = None) -> Tensor:
    """Running products, by default in the input's dtype."""
    return _filled("cumprod", input, mask, 1).cumprod(dim, dtype=dtype or input.dtype)


def amax(
    input: Tensor, dim: _Dims = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The maximum, which is the dtype's lowest value where everything is hidden."""
    return _filled("amax", input, mask, _lowest(input)).amax(_dims(input, dim), bool(keepdim)).to(dtype or input.dtype)


def amin(
    input: Tensor, dim: _Dims = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The minimum, which is the dtype's highest value where everything is hidden."""
    return _filled("amin", input, mask, _highest(input)).amin(_dims(input, dim), bool(keepdim)).to(dtype or input.dtype)


def argmax(
    input: Tensor, dim: int | None = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The position of the maximum. As in PyTorch it has the input's dtype, unless `dtype` names another."""
    return _filled("argmax", input, mask, _lowest(input)).argmax(dim, bool(keepdim)).to(dtype or input.dtype)


def argmin(
    input: Tensor, dim: int | None = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The position of the minimum. As in PyTorch it has the input's dtype, unless `dtype` names another."""
    return _filled("argmin", input, mask, _highest(input)).argmin(dim, bool(keepdim)).to(dtype or input.dtype)


def _widened(input: Tensor, dtype: rtensor.dtype) -> Tensor:
    """Sums and counts would soon overflow half precision."""
    return input.to(rtensor.promote_types(dtype, rtensor.float32))


def mean(
    input: Tensor, dim: _Dims = None, *, keepdim: bool | None = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The mean, which is NaN where everything is hidden."""
    dtype = dtype or input.dtype
    if not _is_inexact(dtype):
        raise ValueError(f"masked.mean: expected a floating-point or complex dtype, got {dtype}")
    count = sum(_kept("mean", input, mask), dim, keepdim=keepdim)
    return (sum(_widened(input, dtype), dim, keepdim=keepdim, mask=mask) / count).to(dtype)


def median(input: Tensor, dim: int = -1, *, keepdim: bool = False, dtype: _DType = None, mask: _Mask = None) -> Tensor:
    """The lower median, without NaN. Where everything is hidden it is NaN, or for integers an error."""
    if input.is_floating_point():
        return _filled("median", input, mask, nan).nanmedian(dim, keepdim).values.to(dtype or input.dtype)
    count = _kept("median", input, mask).sum(dim, keepdim=True)
    if _host.is_violated(count):
        raise ValueError("masked.median: expected an element in each slice of integers, got a slice that is all hidden")
    middle = _filled("median", input, mask, _highest(input)).sort(dim).values.gather(dim, (count - 1) // 2)
    return (middle if keepdim else middle.squeeze(dim)).to(dtype or input.dtype)


def logsumexp(
    input: Tensor, dim: _Dims = None, *, keepdim: bool = False, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The logarithm of the sum of exponentials, by default in the input's dtype."""
    filled = _filled("logsumexp", input, mask, _lowest(input))
    return filled.logsumexp(_dims(input, dim) or 0, keepdim).to(dtype or input.dtype)


def logaddexp(
    input: Tensor, other: Tensor, *, dtype: _DType = None, input_mask: _Mask = None, other_mask: _Mask = None
) -> Tensor:
    """`log(exp(input) + exp(other))`, without the hidden terms."""
    first = _filled("logaddexp", input, input_mask, _lowest(input))
    return first.logaddexp(_filled("logaddexp", other, other_mask, _lowest(other))).to(dtype or input.dtype)


def norm(
    input: Tensor,
    ord: float | None = 2.0,
    dim: _Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: _DType = None,
    mask: _Mask = None,
) -> Tensor:
    """The vector norm. Where everything is hidden it is 0, or infinite for a negative `ord`."""
    ord = 2.0 if ord is None else ord
    filled = _filled("norm", input, mask, _highest(input) if ord < 0 else 0)
    return rtensor.linalg.vector_norm(filled, ord, _dims(input, dim), bool(keepdim), dtype=dtype)


def _variance(
    operation: str,
    input: Tensor,
    dim: _Dims,
    unbiased: bool | None,
    correction: float | None,
    keepdim: bool | None,
    dtype: _DType,
    mask: _Mask,
) -> Tensor:
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    elif unbiased is not None:
        raise RuntimeError(f"masked.{operation}: expected unbiased or correction, got both")
    dtype = dtype or (input.dtype if _is_inexact(input.dtype) else rtensor.float32)
    count, wide = sum(_kept(operation, input, mask), dim, keepdim=keepdim), _widened(input, dtype)
    deviations = _filled(operation, wide - mean(wide, dim, keepdim=True, mask=mask), mask, 0)
    squares = sum(deviations * deviations.conj(), dim, keepdim=keepdim)
    variance = squares / (count.to(squares.real.dtype) - correction).clamp_min(0)
    return (variance.sqrt() if operation == "std" else variance).to(dtype)


def var(
    input: Tensor,
    dim: _Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool | None = False,
    dtype: _DType = None,
    mask: _Mask = None,
) -> Tensor:
    """The variance, whose divisor is the number of elements kept less `correction`, by default 1."""
    return _variance("var", input, dim, unbiased, correction, keepdim, dtype, mask)


def std(
    input: Tensor,
    dim: _Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool | None = False,
    dtype: _DType = None,
    mask: _Mask = None,
) -> Tensor:
    """The square root of `var`."""
    return _variance("std", input, dim, unbiased, correction, keepdim, dtype, mask)


def softmax(input: Tensor, dim: int, *, dtype: _DType = None, mask: _Mask = None) -> Tensor:
    """The softmax, in which hidden elements are 0. A slice that is all hidden is NaN."""
    return _filled("softmax", input.to(dtype or input.dtype), mask, -inf).softmax(dim)


def log_softmax(input: Tensor, dim: int, *, dtype: _DType = None, mask: _Mask = None) -> Tensor:
    """The logarithm of `softmax`."""
    return _filled("log_softmax", input.to(dtype or input.dtype), mask, -inf).log_softmax(dim)


def softmin(input: Tensor, dim: int, *, dtype: _DType = None, mask: _Mask = None) -> Tensor:
    """`softmax` of the negated input."""
    return _filled("softmin", -input.to(dtype or input.dtype), mask, -inf).softmax(dim)


def normalize(
    input: Tensor, ord: float, dim: int, *, eps: float = 1e-12, dtype: _DType = None, mask: _Mask = None
) -> Tensor:
    """The input divided by its `norm`, or by `eps` if that is more. Hidden elements are 0."""
    length = norm(input, ord, dim, keepdim=True, dtype=dtype, mask=mask)
    return _filled("normalize", input, mask, 0) / length.clamp_min(eps)
