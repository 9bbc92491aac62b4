"""What distributions share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from numbers import Real
from typing import ClassVar, NamedTuple, Self

import rtensor
from rtensor import Size, Tensor

Shape = Sequence[int]
Value = Tensor | float


class Domain(NamedTuple):
    description: str
    holds: Callable[[Tensor], Tensor]


REAL = Domain("real numbers", lambda x: x == x)
POSITIVE = Domain("positive numbers", lambda x: x > 0)
NOT_NEGATIVE = Domain("numbers of at least 0", lambda x: x >= 0)
UNIT = Domain("numbers in [0, 1]", lambda x: (x >= 0) & (x <= 1))
SIMPLEX = Domain(
    "shares that add up to 1",
    lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() <= max(1e-6, 2 * rtensor.finfo(x.dtype).eps)),
)


def broadcast(*values: Value) -> Sequence[Tensor]:
    """Numbers take the dtype and device of the first tensor."""
    if not all(isinstance(value, Tensor | Real) for value in values):
        raise ValueError(f"expected tensors or numbers as the parameters of a distribution, got {values!r}")
    like = next((value for value in values if isinstance(value, Tensor)), rtensor.empty(0))
    dtype = like.dtype if like.is_floating_point() else rtensor.get_default_dtype()
    return rtensor.broadcast_tensors(*(x if isinstance(x, Tensor) else like.new_tensor(x, dtype=dtype) for x in values))


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(list(range(-count, 0))) if count else x


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is False, a parameter or a value outside its domain raises ValueError.
    """

    has_rsample = False
    _validate_args = __debug__
    # The tensors that define it. Their leading dimensions are the batch.
    _parameters: ClassVar[dict[str, Domain]] = {}
    _support = REAL

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, value in self._held().items():
            self._check(name, value, self._parameters[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        Distribution._validate_args = value

    def _held(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self._parameters if name in vars(self)}

    def _check(self, name: str, value: Tensor, domain: Domain) -> None:
        if self._validate_args and not domain.holds(value).all():
            raise ValueError(f"{type(self).__name__}: expected {domain.description} as {name}, got {value}")

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor):
            raise ValueError(f"{type(self).__name__}: expected a Tensor as the value, got {type(value).__name__}")
        shape = self._extended_shape()
        broadcasts = all(a == b or 1 in (a, b) for a, b in zip(reversed(value.shape), reversed(shape), strict=False))
        if not broadcasts or value.shape[value.dim() - len(self.event_shape) :] != self.event_shape:
            raise ValueError(
                f"{type(self).__name__}: expected a value that fits the shape {list(shape)}, got {list(value.shape)}"
            )
        self._check("the value", value, self._support)

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def expand(self, batch_shape: Shape) -> Self:
        """The same distributions, repeated to fill a larger batch."""
        result = copy.copy(self)
        result._batch_shape = Size(batch_shape)
        for name, value in self._held().items():
            setattr(result, name, value.expand((*batch_shape, *value.shape[len(self.batch_shape) :])))
        return result

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Random values, with no gradient."""
        with rtensor.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Random values that can be differentiated with respect to the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or the probability."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a value that is no greater."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """In nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def __repr__(self) -> str:
        parts = (f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in self._held().items())
        return f"{type(self).__name__}({', '.join(parts)})"


class Independent(Distribution):
    """Takes the last dimensions of a distribution's batch as part of its event, so that `log_prob` sums over them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape, rank = base_distribution._extended_shape(), len(base_distribution.batch_shape)
        if not 0 <= reinterpreted_batch_ndims <= rank:
            raise ValueError(f"Independent: expected from 0 to {rank} dimensions, got {reinterpreted_batch_ndims}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample, kept = base_distribution.has_rsample, rank - reinterpreted_batch_ndims
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.stddev

    def expand(self, batch_shape: Shape) -> Self:
        result = super().expand(batch_shape)
        result.base_dist = self.base_dist.expand((*batch_shape, *self.event_shape[: self.reinterpreted_batch_ndims]))
        return result

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
