"""The distribution of a function of another's values."""

from __future__ import annotations

from typing import ClassVar, Self

import rtensor
from rtensor import Size, Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.independent import Independent
from rtensor.distributions.transforms import ComposeTransform, Transform, _with_event_dim
from rtensor.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The values of `base_distribution`, passed through one transform or a list of them."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {}

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"{type(self).__name__}: expected a Transform or a list of them, got {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        (taken, given), base_rank = whole._ranks(), len(base.event_shape)
        base_shape = Size((*base.batch_shape, *base.event_shape))
        if len(base_shape) < taken:
            raise ValueError(
                f"{type(self).__name__}: expected a base of at least {taken} dimensions, got {len(base_shape)}"
            )
        shape = whole.forward_shape(base_shape)
        # The parameters of a transform may widen the batch, each member of which needs a draw of its own.
        if (needed := Size(whole.inverse_shape(shape))) != base_shape:
            base = base.expand(Size(needed[: len(needed) - base_rank]))
        self.base_dist = Independent(base, taken - base_rank) if taken > base_rank else base
        cut = len(shape) - given - max(base_rank - taken, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Constraint:
        if not self.transforms:
            return self.base_dist.support
        return _with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        return self.base_dist.has_rsample

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        shape = ComposeTransform(self.transforms).inverse_shape(result._extended_shape())
        result.base_dist = self.base_dist.expand(Size(shape[: len(shape) - len(self.base_dist.event_shape)]))
        return result

    def _from_base(self, value: Tensor) -> Tensor:
        """What a draw of the base becomes. A family refines it, to keep rounding from leaving the support."""
        for transform in self.transforms:
            value = transform(value)
        return value

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with rtensor.no_grad():
            return self._from_base(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._from_base(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        rank, stretches = len(self.event_shape), []
        for transform in reversed(self.transforms):
            result, value = value, transform.inv(value)
            rank += transform.domain.event_dim - transform.codomain.event_dim
            stretch = transform.log_abs_det_jacobian(value, result)
            stretches.append(_sum_rightmost(stretch, rank - transform.domain.event_dim))
        return _sum_rightmost(self.base_dist.log_prob(value), rank - len(self.base_dist.event_shape)) - sum(stretches)

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """A falling transform swaps the tails."""
        sign = ComposeTransform(self.transforms).sign
        if isinstance(sign, Tensor):
            return where(sign > 0, value, 1 - value)
        return value if sign > 0 else 1 - value

    def cdf(self, value: Tensor) -> Tensor:
        return self._monotonize_cdf(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._monotonize_cdf(value)))
