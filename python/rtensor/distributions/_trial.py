"""What the families share that are built on a trial with two outcomes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rtensor
from rtensor import Size, Tensor, where
from rtensor.distributions._arguments import Value, one_of
from rtensor.distributions._stable import log_or_minus_inf
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import broadcast_all, clamp_probs, lazy_property
from rtensor.nn.functional import logsigmoid


class Trial(Distribution):
    """Has the probability `probs` or the log-odds `logits` of a success, and derives the other on first use."""

    _has_probs = False

    def _hold(self, probs: Value | None, logits: Value | None, *others: Value) -> Sequence[Tensor]:
        """Gives the other parameters, broadcast with this one."""
        name, given = one_of(self, probs, logits)
        value, *rest = broadcast_all(given, *others)
        setattr(self, name, value)
        self._has_probs, self._is_logits = name == "probs", name == "logits"
        return rest

    @lazy_property
    def _param(self) -> Tensor:
        return self.probs if self._has_probs else self.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._param.shape

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a success."""
        return self.logits.sigmoid()

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of a success."""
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

    def _finite_logits(self) -> Tensor:
        """For a density, which has no limit as `probs` reaches 0 or 1."""
        if not self._has_probs:
            return self.logits
        return where((self.probs == 0) | (self.probs == 1), clamp_probs(self.probs), self.probs).logit()
