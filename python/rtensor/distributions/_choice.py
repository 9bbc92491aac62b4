"""What the families share that are built on a `Categorical`."""

from __future__ import annotations

from typing import ClassVar, Self

from rtensor import Size, Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.distribution import Distribution


class Choice(Distribution):
    """Holds a `Categorical`, which normalises and checks the parameters."""

    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _left_to_check: ClassVar = {"probs": constraints.dependent, "logits": constraints.dependent}

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    @property
    def _param(self) -> Tensor:
        return self._categorical._param

    @property
    def probs(self) -> Tensor:
        """The probability of each outcome. They add up to 1 along the last dimension."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._categorical.param_shape

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result._categorical = self._categorical.expand(batch_shape)
        return result
