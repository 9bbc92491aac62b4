"""Saving memory by running part of a model again in the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, reduce
from typing import Any

import rtensor
from rtensor import _C, Tensor
from rtensor.autograd import Function, _nesting
from rtensor.utils._containers import map_leaves

__all__ = ["checkpoint", "checkpoint_sequential"]

_GAP = object()


def _take_tensors(tree: Any) -> tuple[Any, list[Tensor]]:
    """`tree` with a gap for each tensor, and those tensors."""
    tensors: list[Tensor] = []

    def take(leaf: object) -> object:
        if not isinstance(leaf, Tensor):
            return leaf
        tensors.append(leaf)
        return _GAP

    return map_leaves(take, tree), tensors


def _put_tensors(outline: Any, tensors: Iterable[Tensor]) -> Any:
    remaining = iter(tensors)
    return map_leaves(lambda leaf: next(remaining) if leaf is _GAP else leaf, outline)


class _RandomStates:
    """Where the generators of the CPU and of the GPUs in use are now."""

    def __init__(self) -> None:
        gpus = (_C._cuda_generator("checkpoint", gpu.index) for gpu in _C._Gpu.opened())
        self._states = [(generator, generator.get_state()) for generator in (_C.default_generator, *gpus)]

    def _restore(self) -> None:
        for generator, state in self._states:
            generator.set_state(state)

    @contextmanager
    def replayed(self) -> Iterator[None]:
        present = _RandomStates()
        self._restore()
        try:
            yield
        finally:
            present._restore()


class _Segment:
    """A call that can be repeated on other tensors."""

    def __init__(self, function: Callable[..., Any], arguments: Any, preserve_rng_state: bool) -> None:
        self.function, self.arguments = function, arguments
        self.as_before = _RandomStates().replayed if preserve_rng_state else nullcontext
        self.autocast_dtypes = _C._autocast_dtypes()

    def run(self, inputs: Iterable[Tensor]) -> list[Tensor]:
        args, kwargs = _put_tensors(self.arguments, inputs)
        outer = _C._autocast_dtypes()
        _C._set_autocast_dtypes(*self.autocast_dtypes)
        try:
            self.result, outputs = _take_tensors(self.function(*args, **kwargs))
        finally:
            _C._set_autocast_dtypes(*outer)
        return outputs


class Checkpoint(Function):
    @staticmethod
    def forward(ctx: Any, segment: _Segment, anchor: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.segment = segment
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)
        _nesting.nodes.add(ctx)
        versions = [x._version for x in inputs]
        # Recorded, and at once dropped, since only that tells which outputs have gradients.
        with rtensor.enable_grad():
            recorded = segment.run(inputs)
        if versions != [x._version for x in inputs]:
            raise RuntimeError("checkpoint: expected a function that keeps its arguments, got one that changed them")
        outputs = tuple(output.detach() for output in recorded)
        ctx.mark_non_differentiable(
            *(out for out, source in zip(outputs, recorded, strict=True) if not source.requires_grad)
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs, leaves = list(ctx.saved_tensors), {}
        if not rtensor.is_grad_enabled():  # a pass that is recorded must stay connected, and goes on through the inputs
            leaves = {position: x.detach().requires_grad_() for position, x in enumerate(inputs) if x.requires_grad}
        found = {}
        if any(grad is not None for grad in grads):
            with ctx.segment.as_before(), rtensor.enable_grad():
                outputs = ctx.segment.run(leaves.get(position, x) for position, x in enumerate(inputs))
            if len(outputs) != len(grads):
                raise RuntimeError(f"checkpoint: expected {len(grads)} outputs again, got {len(outputs)}")
            roots = [(out, grad) for out, grad in zip(outputs, grads, strict=True) if grad is not None]
            found = dict(zip(leaves, _nesting.run_inner_pass(roots, list(leaves.values())), strict=True))
        return None, None, *map(found.get, range(len(inputs)))


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only its arguments for the backward pass, which calls it again.

    Both calls draw the same random numbers, if `preserve_rng_state`. Tensors may be nested in lists, tuples and dicts.
    The gradients are those of a plain call, whatever `use_reentrant` says.
    """
    if not rtensor.is_grad_enabled():
        return function(*args, **kwargs)
    arguments, inputs = _take_tensors((args, kwargs))
    segment = _Segment(function, arguments, preserve_rng_state)
    outputs = Checkpoint.apply(segment, _nesting.anchor(), *inputs)
    return _put_tensors(vars(segment).pop("result"), outputs)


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
