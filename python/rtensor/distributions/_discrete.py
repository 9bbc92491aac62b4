"""Distributions over whole numbers."""

from __future__ import annotations

import math
from functools import cached_property
from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions._base import (
    NOT_NEGATIVE,
    REAL,
    UNIT,
    Distribution,
    Domain,
    Shape,
    Value,
    broadcast,
)

_BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1))
_COUNTS = Domain("whole numbers of at least 0", lambda x: (x >= 0) & (x == x.long()))


def _inside_unit(probs: Tensor) -> Tensor:
    """Kept off 0 and 1, so that logarithms and their gradients are finite."""
    eps = rtensor.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def _one_of(who: object, probs: Value | None, logits: Value | None) -> tuple[str, Tensor]:
    given = {name: value for name, value in [("probs", probs), ("logits", logits)] if value is not None}
    if len(given) != 1:
        raise ValueError(f"{type(who).__name__}: expected either probs or logits, got {'both' if given else 'neither'}")
    name, value = given.popitem()
    return name, broadcast(value)[0]


class Bernoulli(Distribution):
    """1 with the probability `probs`, or the log-odds `logits`, and otherwise 0."""

    _parameters: ClassVar = {"probs": UNIT, "logits": REAL}
    _support = _BINARY

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        name, value = _one_of(self, probs, logits)
        setattr(self, name, value)
        super().__init__(value.shape, (), validate_args)

    @cached_property
    @rtensor.enable_grad()  # the first use may be under no_grad, and a later one not
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    @rtensor.enable_grad()
    def logits(self) -> Tensor:
        return _inside_unit(self.probs).logit()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).type_as(self.probs).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return rtensor.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def _cross_entropy(self, target: Tensor) -> Tensor:
        bound = rtensor.finfo(self.logits.dtype).max
        logits, zero = self.logits.clamp(-bound, bound), self.logits.new_zeros(())
        return target * zero.logaddexp(-logits) + (1 - target) * zero.logaddexp(logits)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -self._cross_entropy(value.type_as(self.logits))

    def entropy(self) -> Tensor:
        return self._cross_entropy(self.probs)


class Categorical(Distribution):
    """An index into the last dimension of `probs`, or of their logarithms `logits`. Neither need be normalised."""

    # The sum is not checked, since the constructor has normalised it.
    _parameters: ClassVar = {"probs": NOT_NEGATIVE, "logits": REAL}
    _support = _COUNTS

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, value = _one_of(self, probs, logits)
        if value.dim() == 0:
            raise ValueError(f"{type(self).__name__}: expected {name} with a dimension, got a 0-dim tensor")
        setattr(self, name, value / value.sum(-1, keepdim=True) if name == "probs" else value.log_softmax(-1))
        self._count = value.shape[-1]
        super().__init__(value.shape[:-1], (), validate_args)

    @cached_property
    @rtensor.enable_grad()  # the first use may be under no_grad, and a later one not
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    @cached_property
    @rtensor.enable_grad()
    def logits(self) -> Tensor:
        return _inside_unit(self.probs).log()

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        if 0 in shape:
            return self.probs.new_empty(shape, dtype=rtensor.int64)
        rows = self.probs.detach().reshape(-1, self._count)
        return rtensor.multinomial(rows, math.prod(sample_shape), True).t().reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        self._check("the value", value, Domain(f"indices below {self._count}", lambda x: x < self._count))
        index, logits = rtensor.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.logits.clamp(min=rtensor.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class OneHotCategorical(Categorical):
    """A `Categorical` whose values are vectors with a 1 at the index."""

    _support = Domain("one-hot vectors", lambda x: _BINARY.holds(x).all(-1) & (x.sum(-1) == 1))

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self._event_shape = rtensor.Size([self._count])

    def _one_hot(self, index: Tensor) -> Tensor:
        return index.new_zeros((*index.shape, self._count)).scatter_(-1, index.unsqueeze(-1), 1)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(super().mode).type_as(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._one_hot(super().sample(sample_shape)).type_as(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return rtensor.where(value != 0, self.logits, 0).sum(-1)


class Poisson(Distribution):
    """The number of independent events, of which `rate` are expected."""

    _parameters: ClassVar = {"rate": NOT_NEGATIVE}
    _support = _COUNTS

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return rtensor.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()
