"""Saving memory by running part of a model again in the backward pass."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import rtensor
from rtensor.utils._pytree import tree_leaves
from rtensor.utils._segment import Context, Segment

__all__ = [
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_device_states",
]


def noop_context_fn() -> tuple[Context, Context]:
    """The default `context_fn`: two contexts that do nothing."""
    return nullcontext(), nullcontext()


def get_device_states(*args: Any) -> tuple[list[int], list[rtensor.Tensor]]:
    """The GPUs that hold the tensors among `args`, and the state of each one's default generator."""
    devices = [leaf.get_device() for leaf in tree_leaves(args) if isinstance(leaf, rtensor.Tensor) and leaf.is_cuda]
    return devices, [rtensor.cuda.get_rng_state(device) for device in devices]


def set_device_states(
    devices: Sequence[int], states: Sequence[rtensor.Tensor], *, device_type: str | None = None
) -> None:
    """Restore what `get_device_states` gave."""
    if devices and device_type not in (None, "cuda"):
        raise ValueError(f"set_device_states: expected the device type 'cuda', got {device_type!r}")
    for device, state in zip(devices, states, strict=True):
        rtensor.cuda.set_rng_state(state, device)


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """`inputs`, with a new leaf in place of each tensor, for a checkpoint of your own."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, rtensor.Tensor) else x for x in inputs)


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warn if no tensor among `inputs` requires grad, since a `Function` of them then has no backward pass."""
    if not any(isinstance(x, rtensor.Tensor) and x.requires_grad for x in inputs):
        warnings.warn("check_backward_validity: no input requires grad, so the gradients will be None", stacklevel=2)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[Context, Context]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping none of the tensors in between. Each backward pass calls it again for them.

    The results, their graph and so their gradients are those of a plain call. The second call starts from the state
    that the first met, and its writes to tensors and to attributes of modules are undone.

    Args:
        function: What to call.
        use_reentrant, debug, early_stop: Change no result.
        preserve_rng_state: Whether the second call draws the same numbers from the default generators.
        context_fn: Gives a context manager for the first call, and one for the second.
        determinism_check: By default, a second call that computes other values raises RuntimeError. With "none", only
            shapes and dtypes are compared.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: expected 'default' or 'none' as determinism_check, got {determinism_check!r}")
    first, second = context_fn()
    if not rtensor.is_grad_enabled():
        with first:
            return function(*args, **kwargs)
    segment = Segment(function, preserve_rng_state, determinism_check == "default", second)
    with first:
        return segment.run(args, kwargs)


def _chain(functions: Sequence[Callable[[Any], Any]], input: Any) -> Any:
    return reduce(lambda value, function: function(value), functions, input)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply `functions` in turn, in `segments` runs of equal length, with a `checkpoint` of each but the last."""
    functions = list(functions)
    if not 0 < segments <= len(functions):
        raise ValueError(f"checkpoint_sequential: expected from 1 to {len(functions)} segments, got {segments}")
    length = len(functions) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(
            partial(_chain, functions[start : start + length]), input, preserve_rng_state=preserve_rng_state
        )
    return _chain(functions[last:], input)
