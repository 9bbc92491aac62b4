"""The chi-squared distribution."""

from __future__ import annotations

from typing import ClassVar

from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of the squares of `df` standard Gaussian deviates."""

    arg_constraints: ClassVar = {"df": constraints.positive}

    def __init__(self, df: Value, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return 2 * self.concentration
