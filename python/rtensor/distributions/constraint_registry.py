"""Transforms from unconstrained numbers onto the set of a constraint."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rtensor import Tensor
from rtensor.distributions import constraints, transforms
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    StickBreakingTransform,
    Transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Called with a constraint, gives a transform onto its set."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(
        self, constraint: Constraint | type[Constraint], factory: Callable[[Any], Transform] | None = None
    ) -> Any:
        """Make `factory` serve a class of constraints. Without one, gives a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        cls = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(cls, type) and issubclass(cls, Constraint)):
            raise TypeError(f"register: expected a Constraint or a subclass of it, got {constraint!r}")
        self._registry[cls] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"expected a constraint with a registered transform, got {constraint}")
        return self._registry[type(constraint)](constraint)


def _onto_interval(interval: Any) -> Transform:
    low, high = interval.lower_bound, interval.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _with_shared_rules(doc: str) -> ConstraintRegistry:
    onto = ConstraintRegistry()
    onto.__doc__ = doc
    onto.register(constraints.real, lambda _: transforms.identity_transform)
    for above in (constraints.greater_than, constraints.greater_than_eq):
        onto.register(above, lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.lower_bound, 1)]))
    onto.register(
        constraints.less_than, lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.upper_bound, -1)])
    )
    onto.register(constraints.interval, _onto_interval)
    onto.register(constraints.half_open_interval, _onto_interval)
    onto.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())
    onto.register(
        constraints.independent,
        lambda c: transforms.IndependentTransform(onto(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    onto.register(constraints.cat, lambda c: transforms.CatTransform([onto(part) for part in c.cseq], c.dim, c.lengths))
    onto.register(constraints.stack, lambda c: transforms.StackTransform([onto(part) for part in c.cseq], c.dim))
    return onto


biject_to = _with_shared_rules("A bijection from unconstrained numbers onto a constraint's set, with a Jacobian.")
biject_to.register(constraints.simplex, lambda _: StickBreakingTransform())

transform_to = _with_shared_rules("A function from unconstrained numbers onto a constraint's set, for optimisation.")
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())
