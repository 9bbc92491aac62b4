"""The base class of distributions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import rtensor
from rtensor import Size, Tensor, _host
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.utils import lazy_property

__all__ = ["Distribution"]


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is False, a parameter outside `arg_constraints` or a value outside `support` raises
    ValueError.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__
    # What is left to check of a parameter, where the constructor itself sees to some of its constraint.
    _left_to_check: ClassVar[Mapping[str, Constraint]] = {}

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in (self._declared("arg_constraints") or {}).items():
                constraint = self._left_to_check.get(name, constraint)
                is_pending = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
                if not (is_pending or constraints.is_dependent(constraint)):
                    self._check(name, getattr(self, name), constraint)
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check parameters and values when `validate_args` is None."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, got {value!r}")
        Distribution._validate_args = value

    def _declared(self, name: str) -> Any:
        """None if a subclass has left it out."""
        try:
            return getattr(self, name)
        except NotImplementedError:
            return None

    def _check(self, name: str, value: Tensor, constraint: Constraint) -> None:
        if self._validate_args and _host.is_violated(rtensor.as_tensor(constraint.check(value))):
            raise ValueError(f"{type(self).__name__}: expected {name} to satisfy {constraint}, got {value}")

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor):
            raise ValueError(f"{type(self).__name__}: expected a Tensor as the value, got {type(value).__name__}")
        shape = (*self._batch_shape, *self._event_shape)
        broadcasts = all(a == b or 1 in (a, b) for a, b in zip(reversed(value.shape), reversed(shape), strict=False))
        if not broadcasts or value.shape[value.dim() - len(self._event_shape) :] != self._event_shape:
            raise ValueError(
                f"{type(self).__name__}: expected a value that fits the shape {list(shape)}, got {list(value.shape)}"
            )
        if (support := self._declared("support")) is not None:
            self._check("the value", value, support)

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type[Distribution], _instance: Self | None = None) -> Self:
        """The object for `cls.expand` to fill."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise NotImplementedError(f"{type(self).__name__} has its own __init__, and so needs its own expand")
        return self.__new__(type(self))

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    def _set_state(self, state: dict[str, Any]) -> None:
        """A subclass may also be a `Module`, which restores itself."""
        getattr(super(), "__setstate__", vars(self).update)(state)

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        """The set in which each parameter must lie, by name."""
        raise self._lacks("arg_constraints")

    @property
    def support(self) -> Constraint:
        """The set in which values lie."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """The same distributions, repeated to fill a larger batch, with no copy of the parameters."""
        result = self.__new__(type(self)) if _instance is None else _instance
        tables = [self._declared("arg_constraints"), *(vars(cls).get("arg_constraints") for cls in type(self).__mro__)]
        parameters = {name for table in tables if isinstance(table, Mapping) for name in table}
        for name, value in vars(self).items():
            if name in parameters and isinstance(value, Tensor):
                value = value.expand((*batch_shape, *value.shape[len(self._batch_shape) :]))
            elif isinstance(getattr(type(self), name, None), lazy_property):
                continue
            vars(result).setdefault(name, value)
        result._batch_shape = Size(batch_shape)
        return result

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Random values, with no gradient."""
        with rtensor.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Random values that can be differentiated with respect to the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """An older spelling of `sample((n,))`."""
        return self.sample(Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or the probability."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a value that is no greater."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. Unless `expand`, the batch's dimensions have size 1."""
        raise self._lacks("enumerate_support")

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.view((len(values), *[1] * len(self._batch_shape), *self._event_shape))
        return values.expand(self._extended_shape([len(values)])) if expand else values

    def entropy(self) -> Tensor:
        """In nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        parts = []
        for name in self._declared("arg_constraints") or ():
            if name in vars(self) or isinstance(getattr(type(self), name, None), property):
                x = getattr(self, name)
                if isinstance(x, Tensor):
                    x = x.item() if x.numel() == 1 and not x.is_meta else x.shape
                parts.append(f"{name}: {x}")
        return f"{type(self).__name__}({', '.join(parts)})"
