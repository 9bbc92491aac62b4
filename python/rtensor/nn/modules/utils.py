"""Small tools that custom layers and training scripts import from here."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rtensor.nn.modules._arguments import per_dim


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    function = partial(per_dim, rank=n)
    vars(function)["__name__"] = name
    return function


def _reverse_repeat_tuple(t: Sequence[int], n: int) -> tuple[int, ...]:
    """Turns a convolution's padding into the form that `functional.pad` takes."""
    return tuple(size for size in reversed(t) for _ in range(n))


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Remove `prefix`, such as the "module." of a `DistributedDataParallel`, from the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    # A checkpoint from PyTorch also has each module's version, under its name with no final dot.
    versions = getattr(state_dict, "_metadata", {})
    for name in [name for name in versions if f"{name}.".startswith(prefix)]:
        versions[name[len(prefix) :]] = versions.pop(name)
