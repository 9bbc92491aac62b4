"""One choice among several, as a one-hot vector."""

from __future__ import annotations

from typing import Any

from rtensor import Size, Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions._choice import Choice
from rtensor.distributions._stable import complement
from rtensor.distributions.categorical import Categorical

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(Choice):
    """Like `Categorical`, but its values are vectors with a 1 at the index."""

    has_enumerate_support = True
    support = constraints.one_hot

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_categorical" not in state:  # format version 1
            categorical = Categorical.__new__(Categorical)
            vars(categorical).update(state, _event_shape=Size(()))
            state = state | {"_categorical": categorical}
        self._set_state(state)

    def _one_hot(self, index: Tensor) -> Tensor:
        return self._param.new_zeros((*index.shape, *self._event_shape)).scatter_(-1, index.unsqueeze(-1), 1)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * complement(self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return where(value != 0, self.logits, 0).sum(-1)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_ones(self._event_shape).diag(), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
