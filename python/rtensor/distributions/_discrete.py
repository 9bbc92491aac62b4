"""Distributions over whole numbers."""

from __future__ import annotations

import math
from functools import cached_property
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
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
from rtensor.distributions._stable import (
    MODERATE,
    complement,
    deviance,
    lgamma_rest,
    log_or_minus_inf,
    rounded_like,
    times,
)
from rtensor.nn.functional import logsigmoid

_BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1))
_COUNTS = Domain("whole numbers of at least 0", lambda x: (x >= 0) & (x % 1 == 0 if x.is_floating_point() else True))


def _refined(logs: Tensor, shares: Tensor | None = None) -> Tensor:
    """Logarithms of shares. That of a share near 1 has lost its digits, and is redone from the other shares."""
    is_most = logs > -0.05
    if not is_most.any():
        return logs
    others = where(is_most, 0, logs.exp() if shares is None else shares).sum(-1, keepdim=True)
    return where(is_most, (-others.clamp(max=0.5)).log1p(), logs)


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
    _has_probs = False

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        name, value = _one_of(self, probs, logits)
        setattr(self, name, value)
        self._has_probs = name == "probs"
        super().__init__(value.shape, (), validate_args)

    @cached_property
    @rtensor.enable_grad()  # the first use may be under no_grad, and a later one not
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    @rtensor.enable_grad()
    def logits(self) -> Tensor:
        is_certain = (self.probs == 0) | (self.probs == 1)
        return where(is_certain, self.probs.detach().logit(), where(is_certain, 0.5, self.probs).logit())

    def _log_chances(self, dtype: rtensor.dtype | None = None) -> tuple[Tensor, Tensor]:
        """Of 0 and of 1, from the parameter that was given."""
        if not self._has_probs:
            logits = self.logits.to(dtype=dtype)
            return logsigmoid(-logits), logsigmoid(logits)
        probs = self.probs.to(dtype=dtype)
        return where(probs == 1, -math.inf, (-where(probs == 1, 0, probs)).log1p()), log_or_minus_inf(probs)

    def _outcomes(self) -> tuple[Tensor, Tensor]:
        """The probabilities of 0 and 1 along a new last dimension, and their logarithms, in float64."""
        logs = rtensor.stack(self._log_chances(rtensor.float64), -1)
        if not self._has_probs:
            return logs.exp(), logs
        probs = self.probs.double()
        return rtensor.stack([1 - probs, probs], -1), logs

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.logits > 0).type_as(self.logits).masked_fill(self.logits == 0, math.nan)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._outcomes()[0].prod(-1), self.probs)

    @property
    def stddev(self) -> Tensor:
        return rounded_like((self._outcomes()[1].sum(-1) / 2).exp(), self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return rtensor.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        of_zero, of_one = self._log_chances()
        value = value.type_as(of_one)
        return times(value, of_one) + times(1 - value, of_zero)

    def entropy(self) -> Tensor:
        return rounded_like(-times(*self._outcomes()).sum(-1), self.probs)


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
        if name == "probs":
            shares = value / value.sum(-1, keepdim=True)
            # If the sum overflows or a share underflows, only logarithms can hold the shares.
            if ((shares < rtensor.finfo(shares.dtype).tiny) & (value > 0)).any() and (value >= 0).all():
                self.logits = _refined(log_or_minus_inf(value.double()).log_softmax(-1)).to(shares.dtype)
                scaled = value / value.detach().amax(-1, keepdim=True)
                shares = scaled / scaled.sum(-1, keepdim=True)
            self.probs = shares
        else:
            self.logits = _refined(value.log_softmax(-1))
        self._count = value.shape[-1]
        super().__init__(value.shape[:-1], (), validate_args)

    @cached_property
    @rtensor.enable_grad()  # the first use may be under no_grad, and a later one not
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    @cached_property
    @rtensor.enable_grad()
    def logits(self) -> Tensor:
        return _refined(log_or_minus_inf(self.probs), self.probs)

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
        return -times(self.probs, self.logits).sum(-1)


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
        return self.probs * complement(self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._one_hot(super().sample(sample_shape)).type_as(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return where(value != 0, self.logits, 0).sum(-1)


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
        count, rate = value.double(), self.rate.double()
        if (count < MODERATE).all():
            return rounded_like(times(count, log_or_minus_inf(rate)) - rate - (count + 1).lgamma(), self.rate, value)
        positive = where(count == 0, 1, count)
        factorial_rest = where(count == 0, 0, lgamma_rest(positive) + positive.log())
        return rounded_like(-deviance(count, rate) - factorial_rest, self.rate, value)
