"""The Kullback-Leibler divergence, for the pairs of distributions that have it in closed form."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from rtensor import Tensor
from rtensor.distributions.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]


_Rule = TypeVar("_Rule", bound=Callable[[Any, Any], Tensor])
_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_Rule], _Rule]:
    """A decorator for the function that gives `kl_divergence` for these classes and their subclasses.

    The most specific pair wins. If that is unclear, the first class decides, with a RuntimeWarning.
    """
    if not (isinstance(type_p, type) and isinstance(type_q, type)):
        raise TypeError(f"register_kl: expected two classes, got {type_p!r} and {type_q!r}")

    def register(rule: _Rule) -> _Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        return rule

    return register


def _no_rule(p: Distribution, q: Distribution) -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence: expected a pair with a rule, got {type(p).__name__} and {type(q).__name__}; see register_kl"
    )


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over samples of `p`, for each distribution of the batch."""
    firsts, seconds = type(p).__mro__, type(q).__mro__
    pairs = [(first, second) for first in firsts for second in seconds if (first, second) in _KL_REGISTRY]
    if not pairs:
        raise _no_rule(p, q)
    chosen, rival = pairs[0], min(pairs, key=lambda pair: seconds.index(pair[1]))
    if _KL_REGISTRY[chosen] is not _KL_REGISTRY[rival]:
        warnings.warn(
            f"kl_divergence: two rules fit {type(p).__name__} and {type(q).__name__}; "
            f"settle it with register_kl({chosen[0].__name__}, {rival[1].__name__})",
            RuntimeWarning,
            stacklevel=2,
        )
    return _KL_REGISTRY[chosen](p, q)
