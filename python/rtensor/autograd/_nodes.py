"""The objects that stand for the engine's nodes."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

from rtensor import _C
from rtensor._C import Tensor

_Gradients = tuple[Tensor | None, ...]


class Node:
    """A recorded operation, such as a tensor's `grad_fn`. Its class is named after its backward step.

    The node of a custom `Function` also has the attributes of its `ctx`.
    """

    __module__ = "rtensor.autograd.graph"

    def __init__(self, handle: _C._Node) -> None:
        self._handle = handle

    def name(self) -> str:
        """The name of the backward step."""
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each input, the node that made it, or None, and which of that node's outputs it is."""
        return tuple(self._handle.next())

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dict that lasts as long as the graph has this node."""
        return self._handle.metadata()

    def register_prehook(self, fn: Callable[[_Gradients], _Gradients | None]) -> _C._RemovableHandle:
        """Call `fn(grad_outputs)` before the node runs. It may return others in their place."""
        return self._add_hook("register_prehook", fn, True)

    def register_hook(self, fn: Callable[[_Gradients, _Gradients], _Gradients | None]) -> _C._RemovableHandle:
        """Call `fn(grad_inputs, grad_outputs)` after the node has run. It may return other `grad_inputs`."""
        return self._add_hook("register_hook", fn, False)

    def _add_hook(self, operation: str, hook: Callable[..., Any], is_before: bool) -> _C._RemovableHandle:
        if not callable(hook):
            raise TypeError(f"{operation}: expected a callable, got {type(hook).__name__}")
        return self._handle.add_hook(hook, is_before)

    def _sequence_nr(self) -> int:
        return self._handle.sequence()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (context := self._handle.context()) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(context, name)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


class AccumulateGrad(Node):
    """Where the graph ends in a leaf."""

    @property
    def variable(self) -> Tensor | None:
        """The leaf, or None once that is gone. The graph does not keep it alive."""
        return self._handle.leaf()


@functools.cache
def _class_named(name: str) -> type[Node]:
    return AccumulateGrad if name == "AccumulateGrad" else type(name, (Node,), {"__module__": Node.__module__})


_objects: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()
_making = threading.RLock()


def node_of(handle: _C._Node) -> Node:
    """The binding calls this, so that a node has one object at a time."""
    if (node := _objects.get(handle.sequence())) is not None:
        return node
    with _making:
        return _objects.setdefault(handle.sequence(), _class_named(handle.name())(handle))
