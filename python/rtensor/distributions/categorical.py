"""The distribution of one choice among several."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Size, Tensor, _host, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, one_of
from rtensor.distributions._stable import log_or_minus_inf, times
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import broadcast_all, lazy_property

__all__ = ["Categorical"]


def _refined(logs: Tensor, shares: Tensor | None = None) -> Tensor:
    """Logarithms of shares. That of a share near 1 has lost its digits, and is redone from the other shares."""
    is_most = logs > -0.05
    if not _host.may_hold(is_most):
        return logs
    others = where(is_most, 0, logs.exp() if shares is None else shares).sum(-1, keepdim=True)
    return where(is_most, (-others.clamp(max=0.5)).log1p(), logs)


class Categorical(Distribution):
    """An index into the last dimension of `probs`, or of their logarithms `logits`. Neither need be normalised."""

    has_enumerate_support = True
    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _left_to_check: ClassVar = {"probs": constraints.nonnegative}

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = one_of(self, probs, logits)
        (value,) = broadcast_all(given)
        if value.dim() == 0:
            raise ValueError(f"{type(self).__name__}: expected {name} with a dimension, got a 0-dim tensor")
        if name == "probs":
            shares = value / value.sum(-1, keepdim=True)
            # If the sum overflows or a share underflows, only logarithms can hold the shares.
            is_lost = (shares < rtensor.finfo(shares.dtype).tiny) & (value > 0)
            if _host.may_hold(is_lost) and not _host.is_violated(value >= 0):
                self.logits = _refined(log_or_minus_inf(value.double()).log_softmax(-1)).to(shares.dtype)
                scaled = value / value.detach().amax(-1, keepdim=True)
                shares = scaled / scaled.sum(-1, keepdim=True)
            self.probs = shares
        else:
            self.logits = _refined(value.log_softmax(-1))
        super().__init__(value.shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each outcome. They add up to 1 along the last dimension."""
        return self.logits.softmax(-1)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        return _refined(log_or_minus_inf(self.probs), self.probs)

    @lazy_property
    def _param(self) -> Tensor:
        return self.probs if "probs" in vars(self) else self.logits

    @lazy_property
    def _num_events(self) -> int:
        return self._param.shape[-1]

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._param.shape

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(rtensor.arange(self._num_events, device=self._param.device), expand)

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
        rows = self.probs.detach().reshape(-1, self._num_events)
        return rtensor.multinomial(rows, math.prod(sample_shape), True).t().reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        index, logits = rtensor.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -times(self.probs, self.logits).sum(-1)
