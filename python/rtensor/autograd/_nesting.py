"""Lets a node run a backward pass of its own on behalf of the pass that reached it, as `utils.checkpoint` does.

The inner graph may lead to tensors that are not among the node's inputs, so the engine cannot know whether a pass that
wants only some gradients needs the node. Each such node has `anchor()` as an input, and those passes want that too.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rtensor import _C
from rtensor._C import Tensor

Roots = Sequence[tuple[Tensor, Tensor | None]]


class _Request(NamedTuple):
    wanted: list[Tensor]  # empty for every leaf
    found: list[Sequence[Any]] | None  # the gradients from each inner pass, or None if they go to `grad`


class _Thread(threading.local):
    request = _Request([], None)


_this_thread = _Thread()
# The contexts of the nodes that may run a pass. While there are none, passes go straight to the engine.
nodes: weakref.WeakSet[object] = weakref.WeakSet()


@functools.cache
def anchor() -> Tensor:
    return _C.tensor(0.0, dtype=_C.float32, device="cpu", requires_grad=True)


@contextmanager
def _serving(request: _Request) -> Iterator[None]:
    outer, _this_thread.request = _this_thread.request, request
    try:
        yield
    finally:
        _this_thread.request = outer


def accumulate(roots: Roots, wanted: list[Tensor], retain_graph: bool, create_graph: bool) -> None:
    if not nodes:
        return _C._backward(roots, wanted, retain_graph, create_graph)
    with _serving(_Request(wanted, None)):
        _C._backward(roots, wanted and [*wanted, anchor()], retain_graph, create_graph)


def differentiate(
    roots: Roots, wanted: list[Tensor], retain_graph: bool, create_graph: bool, allow_unused: bool
) -> tuple[Any, ...]:
    if not (nodes and wanted):
        return _C._grad(roots, wanted, retain_graph, create_graph, allow_unused)
    found: list[Sequence[Any]] = []
    with _serving(_Request(wanted, found)):
        totals = list(_C._grad(roots, [*wanted, anchor()], retain_graph, create_graph, True)[:-1])
    for position in range(len(wanted)):
        for part in (grads[position] for grads in found if grads[position] is not None):
            totals[position] = part if totals[position] is None else totals[position] + part
        if totals[position] is None and not allow_unused:
            raise RuntimeError(
                f"grad: expected inputs that are used, or allow_unused=True, got an unused input {position}"
            )
    return tuple(totals)


def run_inner_pass(roots: Roots, leaves: list[Tensor]) -> Sequence[Tensor | None]:
    """Serve the running pass from `roots`, and return the gradients of `leaves`, which stand for the node's inputs."""
    (wanted, found), create_graph = _this_thread.request, _C.is_grad_enabled()
    # The graph is retained because it may run into the outer one.
    if found is None:
        accumulate(roots, wanted and leaves + wanted, True, create_graph)
        return [leaf.grad for leaf in leaves]
    grads = differentiate(roots, leaves + wanted, True, create_graph, True)
    found.append(grads[len(leaves) :])
    return grads[: len(leaves)]
