"""The base class of distributions."""

from __future__ import annotations

import copy
from typing import ClassVar, Self

import rtensor
from rtensor import Size, Tensor, _host
from rtensor.distributions._arguments import (
    REAL,
    Domain,
    Shape,
)

__all__ = ["Distribution"]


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
        """Choose whether distributions check parameters and values when `validate_args` is None."""
        Distribution._validate_args = value

    def _held(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self._parameters if name in vars(self)}

    def _check(self, name: str, value: Tensor, domain: Domain) -> None:
        if self._validate_args and _host.is_violated(domain.holds(value)):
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
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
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
        """The exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        parts = (
            f"{name}: {x.item() if x.numel() == 1 and not x.is_meta else x.shape}" for name, x in self._held().items()
        )
        return f"{type(self).__name__}({', '.join(parts)})"
