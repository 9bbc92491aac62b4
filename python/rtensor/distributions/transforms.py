"""Functions with inverses and Jacobians, which turn one distribution into another."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any, Self

import rtensor
from rtensor import Size, Tensor, _host
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import kept_in_unit, kept_positive, log1mexp, rounded_like, times
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import (
    _sum_rightmost,
    _triangle_size,
    broadcast_all,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)
from rtensor.nn.functional import logsigmoid, pad

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]


def _with_event_dim(constraint: Constraint, rank: int) -> Constraint:
    return (
        constraints.independent(constraint, rank - constraint.event_dim) if rank > constraint.event_dim else constraint
    )


def _same(a: Value, b: Value) -> bool:
    return a is b or not _host.may_hold(rtensor.as_tensor(a != b))


def _clipped_sigmoid(x: Tensor) -> Tensor:
    return kept_in_unit(x.sigmoid())


def _log_sigmoid_slope(x: Tensor) -> Tensor:
    return logsigmoid(x) + logsigmoid(-x)


def _log_tanh_slope(x: Tensor) -> Tensor:
    return _log_sigmoid_slope(2 * x) + math.log(4)


def _sums_after(x: Tensor) -> Tensor:
    """For each position but the last, the sum of those that follow it."""
    return x[..., 1:].flip(-1).cumsum(-1).flip(-1)


class Transform:
    """A function from `domain` to `codomain`. A subclass gives `_call`, `_inverse` and `log_abs_det_jacobian`.

    With a `cache_size` of 1 it remembers its last argument and result, so that inverting that result is exact.
    """

    bijective = False
    domain: Constraint = constraints.dependent
    codomain: Constraint = constraints.dependent

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: expected a cache_size of 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._inv: Any = None
        self._cached_x_y: tuple[Any, Any] = (None, None)
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        # A weak reference cannot be pickled, and the inverse is made again on demand.
        return vars(self) | {"_inv": None} if isinstance(self._inv, weakref.ref) else vars(self).copy()

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    @property
    def event_dim(self) -> int:
        """The number of last dimensions on which it acts jointly, if the domain and the codomain agree on that."""
        if (rank := self.domain.event_dim) != self.codomain.event_dim:
            raise ValueError(f"{type(self).__name__}: the domain and the codomain differ in event_dim; ask one of them")
        return rank

    def _inverted(self) -> Transform:
        return _InverseTransform(self)

    @property
    def inv(self) -> Transform:
        """The inverse function."""
        inverse: Transform | None = self._inv and self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse

    @property
    def sign(self) -> Value:
        """1 where it rises and -1 where it falls, for a monotone function of single elements."""
        raise self._lacks("sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function, with this size of cache."""
        if cache_size == self._cache_size:
            return self
        if type(self).__init__ is not Transform.__init__:
            raise self._lacks("with_cache")
        return type(self)(cache_size=cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        pair: tuple[Tensor, Tensor] = self._cached_x_y
        if x is not pair[0]:
            self._cached_x_y = pair = x, self._call(x)
        return pair[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        pair: tuple[Tensor, Tensor] = self._cached_x_y
        if y is not pair[1]:
            self._cached_x_y = pair = self._inverse(y), y
        return pair[0]

    def _call(self, x: Tensor) -> Tensor:
        raise self._lacks("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise self._lacks("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """`log |dy/dx|` for each event, given an argument and its result."""
        raise self._lacks("log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the result, for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of the argument, for a result of this shape."""
        return shape

    def _require_rank(self, shape: Shape, rank: int) -> None:
        if len(shape) < rank:
            raise ValueError(f"{type(self).__name__}: expected at least {rank} dimensions, got the shape {list(shape)}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Comparable(Transform):
    """Equals another of its class that has the same settings."""

    def _matches(self, other: Self) -> bool:
        # A subclass with a constructor may have settings that are not known here.
        return type(self).__init__ is Transform.__init__

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self._matches(other))

    def __hash__(self) -> int:
        return hash(type(self))


class _InverseTransform(_Comparable):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    domain = constraints.dependent_property(lambda self: self.inv.codomain, is_discrete=False)
    codomain = constraints.dependent_property(lambda self: self.inv.domain, is_discrete=False)

    @property
    def inv(self) -> Transform:
        original: Transform = self._inv
        return original

    @property
    def bijective(self) -> bool:  # type: ignore[override]
        return self.inv.bijective

    @property
    def sign(self) -> Value:
        return self.inv.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self.inv.with_cache(cache_size).inv

    def _matches(self, other: Self) -> bool:
        return self.inv == other.inv

    def __call__(self, x: Tensor) -> Tensor:
        return self.inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.inv.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self.inv})"


class ComposeTransform(_Comparable):
    """Applies `parts` one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def _matches(self, other: Self) -> bool:
        return list(self.parts) == list(other.parts)

    def _ranks(self) -> tuple[int, int]:
        """The least ranks of an argument's and a result's events that hold the events of every part."""
        rank = growth = 0
        for part in self.parts:
            rank = max(rank, part.domain.event_dim - growth)
            growth += part.codomain.event_dim - part.domain.event_dim
        return rank, rank + growth

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        return _with_event_dim(self.parts[0].domain, self._ranks()[0]) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        return _with_event_dim(self.parts[-1].codomain, self._ranks()[1]) if self.parts else constraints.real

    @property
    def bijective(self) -> bool:  # type: ignore[override]
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Value:
        sign: Value = 1
        for part in self.parts:
            sign = sign * part.sign
        return sign

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        rank, terms = self._ranks()[0], []
        for count, part in enumerate(self.parts, 1):
            result = y if count == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, result), rank - part.domain.event_dim))
            x, rank = result, rank + part.codomain.event_dim - part.domain.event_dim
        return sum(terms[1:], terms[0]) if terms else rtensor.zeros_like(x)

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(_Comparable):
    """Takes more dimensions into an event, so that `log_abs_det_jacobian` sums over them."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def _matches(self, other: Self) -> bool:
        return (self.base_transform, self.reinterpreted_batch_ndims) == (
            other.base_transform,
            other.reinterpreted_batch_ndims,
        )

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    @property
    def bijective(self) -> bool:  # type: ignore[override]
        return self.base_transform.bijective

    @property
    def sign(self) -> Value:
        return self.base_transform.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        self._require_rank(x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        self._require_rank(y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"


class ReshapeTransform(_Comparable):
    """Reshapes the last dimensions from `in_shape` to `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"ReshapeTransform: expected as many elements in {list(in_shape)} as in {list(out_shape)}")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        self.domain, self.codomain = (
            constraints.independent(constraints.real, len(in_shape)),
            constraints.independent(constraints.real, len(out_shape)),
        )

    def _matches(self, other: Self) -> bool:
        return (self.in_shape, self.out_shape) == (other.in_shape, other.out_shape)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    def _batch(self, shape: Shape, event: Size) -> Shape:
        cut = len(shape) - len(event)
        if cut < 0 or Size(shape[cut:]) != event:
            raise ValueError(f"ReshapeTransform: expected a shape that ends in {list(event)}, got {list(shape)}")
        return shape[:cut]

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return Size((*self._batch(shape, self.in_shape), *self.out_shape))

    def inverse_shape(self, shape: Shape) -> Shape:
        return Size((*self._batch(shape, self.out_shape), *self.in_shape))


class _Rising(_Comparable):
    bijective = True
    sign = 1
    domain = constraints.real


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, kept off 0 and 1 so that the inverse is finite."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _clipped_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return kept_in_unit(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_sigmoid_slope(x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return -logsigmoid(-x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + log1mexp(-y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


class TanhTransform(_Rising):
    """`tanh(x)`. A large argument rounds to ±1, which only a `cache_size` of 1 can invert."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x)


class AbsTransform(_Comparable):
    """`abs(x)`. The inverse gives the argument that is not negative."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class PowerTransform(_Comparable):
    """`x ** exponent`, for positive `x`."""

    bijective = True
    domain = codomain = constraints.positive

    def __init__(self, exponent: Value, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _matches(self, other: Self) -> bool:
        return _same(self.exponent, other.exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else PowerTransform(self.exponent, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(self.exponent.to(rtensor.promote_types(self.exponent.dtype, y.dtype)).reciprocal())

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        exponent = self.exponent.to(y.dtype)
        return exponent.abs().log() + times(exponent - 1, x.log())

    def forward_shape(self, shape: Shape) -> Shape:
        return rtensor.broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape


class AffineTransform(_Comparable):
    """`loc + scale * x`, where an event has `event_dim` dimensions."""

    bijective = True

    def __init__(self, loc: Value, scale: Value, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    def _matches(self, other: Self) -> bool:
        return _same(self.loc, other.loc) and _same(self.scale, other.scale)

    domain = codomain = constraints.dependent_property(
        lambda self: _with_event_dim(constraints.real, self._event_dim), is_discrete=False
    )

    @property
    def sign(self) -> Value:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        return AffineTransform(self.loc, self.scale, self._event_dim, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale
        logs = scale.abs().log() if isinstance(scale, Tensor) else rtensor.full_like(x, math.log(abs(scale)))
        return _sum_rightmost(logs.expand(self.forward_shape(x.shape)), self._event_dim)

    def forward_shape(self, shape: Shape) -> Shape:
        return rtensor.broadcast_shapes(shape, getattr(self.loc, "shape", ()), getattr(self.scale, "shape", ()))

    inverse_shape = forward_shape


class SoftmaxTransform(_Comparable):
    """The softmax along the last dimension. It is no bijection: the inverse gives the logarithms."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Shape:
        self._require_rank(shape, 1)
        return shape

    inverse_shape = forward_shape


class StickBreakingTransform(_Comparable):
    """A bijection from vectors to shares of 1, which are one more in number. Zeros give equal shares.

    Each element, through a sigmoid, takes its part of what the earlier ones have left.
    """

    bijective = True
    domain, codomain = constraints.real_vector, constraints.simplex

    def _offsets(self, x: Tensor) -> Tensor:
        return rtensor.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        # The errors of a long product would show in the sum.
        odds = (wide := x.double()) - self._offsets(wide)
        shares = pad(odds.sigmoid(), (0, 1), value=1) * pad((-odds).sigmoid().cumprod(-1), (1, 0), value=1)
        return kept_positive(rounded_like(shares, x))

    def _inverse(self, y: Tensor) -> Tensor:
        y = kept_positive(y)
        return y[..., :-1].log() - _sums_after(y).log() + self._offsets(y[..., :-1])

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        return (logsigmoid(odds) + logsigmoid(-odds).cumsum(-1)).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        self._require_rank(shape, 1)
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Shape) -> Shape:
        self._require_rank(shape, 1)
        return Size((*shape[:-1], shape[-1] - 1))


class CorrCholeskyTransform(_Comparable):
    """A bijection from vectors of `n * (n - 1) / 2` elements to the Cholesky factors of correlation matrices.

    Each element, through `tanh`, takes its part of the length that the earlier ones of its row have left.
    """

    bijective = True
    domain, codomain = constraints.real_vector, constraints.corr_cholesky

    def _log_lengths(self, x: Tensor) -> Tensor:
        """What is left of each row's length before each column."""
        return pad(vec_to_tril_matrix(_log_tanh_slope(x), -1).cumsum(-1)[..., :-1], (1, 0)) / 2

    def _call(self, x: Tensor) -> Tensor:
        parts = vec_to_tril_matrix(x.tanh(), -1)
        identity = rtensor.eye(parts.shape[-1], dtype=x.dtype, device=x.device)
        return (parts + identity) * kept_positive(self._log_lengths(x).exp())

    def _inverse(self, y: Tensor) -> Tensor:
        rest = pad(_sums_after(y.double().square()), (0, 1))
        return rounded_like((tril_matrix_to_vec(y, -1) / tril_matrix_to_vec(rest, -1).sqrt()).asinh(), y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x).sum(-1) + self._log_lengths(x).tril(-1).sum((-2, -1))

    def forward_shape(self, shape: Shape) -> Shape:
        self._require_rank(shape, 1)
        size = _triangle_size(shape[-1], -1)
        return Size((*shape[:-1], size, size))

    def inverse_shape(self, shape: Shape) -> Shape:
        self._require_rank(shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"CorrCholeskyTransform: expected square matrices, got the shape {list(shape)}")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


class LowerCholeskyTransform(_Comparable):
    """Keeps the lower triangle of a matrix, and takes the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(_Comparable):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(rtensor.linalg.cholesky(y))


class _Piecewise(Transform):
    """Has a transform for each piece of a tensor along `dim`."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms = [part.with_cache(cache_size) for part in tseq] if cache_size else list(tseq)
        self.dim = dim

    def _slice(self, z: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    @property
    def bijective(self) -> bool:  # type: ignore[override]
        return all(part.bijective for part in self.transforms)

    def _forward_pieces(self, x: Tensor) -> list[Tensor]:
        return [part(piece) for part, piece in zip(self.transforms, self._slice(x), strict=True)]

    def _inverse_pieces(self, y: Tensor) -> list[Tensor]:
        return [part.inv(piece) for part, piece in zip(self.transforms, self._slice(y), strict=True)]

    def _jacobians(self, x: Tensor, y: Tensor) -> list[Tensor]:
        rank = max(part.domain.event_dim for part in self.transforms)
        pieces = zip(self.transforms, self._slice(x), self._slice(y), strict=True)
        return [_sum_rightmost(part.log_abs_det_jacobian(a, b), rank - part.domain.event_dim) for part, a, b in pieces]


class CatTransform(_Piecewise):
    """Applies one of `tseq` to each run of `lengths` positions along `dim`."""

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.transforms):
            raise ValueError(f"CatTransform: expected {len(self.transforms)} lengths, got {len(self.lengths)}")

    @property
    def length(self) -> int:
        """The size that `dim` must have."""
        return sum(self.lengths)

    @constraints.dependent_property()
    def domain(self) -> Constraint:
        return constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property()
    def codomain(self) -> Constraint:
        return constraints.cat([part.codomain for part in self.transforms], self.dim, self.lengths)

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        return CatTransform(self.transforms, self.dim, self.lengths, cache_size)

    def _slice(self, z: Tensor) -> Sequence[Tensor]:
        return z.split(self.lengths, self.dim)

    def _call(self, x: Tensor) -> Tensor:
        return rtensor.cat(self._forward_pieces(x), self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return rtensor.cat(self._inverse_pieces(y), self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, dim = self._jacobians(x, y), self.dim % x.dim()
        return rtensor.cat(terms, dim) if dim < terms[0].dim() else sum(terms[1:], terms[0])


class StackTransform(_Piecewise):
    """Applies one of `tseq` to each position along `dim`."""

    @constraints.dependent_property()
    def domain(self) -> Constraint:
        return constraints.stack([part.domain for part in self.transforms], self.dim)

    @constraints.dependent_property()
    def codomain(self) -> Constraint:
        return constraints.stack([part.codomain for part in self.transforms], self.dim)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else StackTransform(self.transforms, self.dim, cache_size)

    def _slice(self, z: Tensor) -> Sequence[Tensor]:
        if (size := z.size(self.dim)) != len(self.transforms):
            raise ValueError(f"StackTransform: expected the size {len(self.transforms)} along {self.dim}, got {size}")
        return z.unbind(self.dim)

    def _call(self, x: Tensor) -> Tensor:
        return rtensor.stack(self._forward_pieces(x), self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return rtensor.stack(self._inverse_pieces(y), self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = self._jacobians(x, y)
        return rtensor.stack(terms, min(self.dim % x.dim(), terms[0].dim()))


class CumulativeDistributionTransform(Transform):
    """The `cdf` of a distribution."""

    bijective = True
    sign = 1
    domain = constraints.dependent_property(lambda self: self.distribution.support)
    codomain = constraints.unit_interval

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def with_cache(self, cache_size: int = 1) -> Transform:
        return (
            self if cache_size == self._cache_size else CumulativeDistributionTransform(self.distribution, cache_size)
        )

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)
