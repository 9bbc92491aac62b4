"""Mixtures of the members of one family."""

from __future__ import annotations

from typing import ClassVar, Self

import rtensor
from rtensor import Size, Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions._stable import times
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """Draws from one member along the last batch dimension of `component_distribution`, as a `Categorical` picks."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {}

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        weights, parts = mixture_distribution, component_distribution
        if not (isinstance(weights, Categorical) and isinstance(parts, Distribution)):
            raise ValueError(
                f"MixtureSameFamily: expected a Categorical and a Distribution, "
                f"got {type(weights).__name__} and {type(parts).__name__}"
            )
        sizes = zip(reversed(weights.param_shape), reversed(parts.batch_shape), strict=False)
        if parts.batch_shape[-1:] != weights.param_shape[-1:] or not all(a == b or 1 in (a, b) for a, b in sizes):
            raise ValueError(
                f"MixtureSameFamily: expected weights that fit the components' batch {list(parts.batch_shape)}, "
                f"got the shape {list(weights.param_shape)}"
            )
        shape = rtensor.broadcast_shapes(weights.param_shape, parts.batch_shape)
        self._mixture_distribution = weights
        self._component_distribution = parts if parts.batch_shape == shape else parts.expand(shape)
        self._num_component, self._event_ndims = shape[-1], len(parts.event_shape)
        super().__init__(shape[:-1], parts.event_shape, validate_args)

    @property
    def mixture_distribution(self) -> Categorical:
        """The weights of the components."""
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        """The components, along the last dimension of its batch."""
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> Constraint:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result._mixture_distribution = self._mixture_distribution.expand(batch_shape)
        result._component_distribution = self._component_distribution.expand(Size((*batch_shape, self._num_component)))
        return result

    def _pad(self, x: Tensor) -> Tensor:
        return x.unsqueeze(-1 - self._event_ndims)

    def _averaged(self, x: Tensor) -> Tensor:
        probs = self._mixture_distribution.probs
        return times(probs.reshape((*probs.shape, *[1] * self._event_ndims)), x).sum(-1 - self._event_ndims)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self._component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self._component_distribution
        return self._averaged(parts.variance + (parts.mean - self._pad(self.mean)).square())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        weights = self._mixture_distribution
        choice = (weights if weights.batch_shape == self.batch_shape else weights.expand(self.batch_shape)).sample(
            sample_shape
        )
        index = choice.reshape((*choice.shape, *[1] * (1 + self._event_ndims))).expand(
            (*choice.shape, 1, *self.event_shape)
        )
        return self._component_distribution.sample(sample_shape).gather(choice.dim(), index).squeeze(choice.dim())

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (self._component_distribution.log_prob(self._pad(value)) + self._mixture_distribution.logits).logsumexp(
            -1
        )

    def cdf(self, x: Tensor) -> Tensor:
        return self._averaged(self._component_distribution.cdf(self._pad(x)))

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self._mixture_distribution},\n  {self._component_distribution})"
