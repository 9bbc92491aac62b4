"""The graph's nodes and edges, and control over what it keeps for the backward pass."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from rtensor import _C
from rtensor._C import Tensor
from rtensor._grad_mode import set_grad_enabled
from rtensor.autograd import _endings
from rtensor.autograd._nodes import Node

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]


class _Thread(threading.local):
    refusal: str | None = None


_this_thread = _Thread()


class saved_tensors_hooks:
    """Within it the graph keeps `pack_hook(tensor)` for each tensor that it saves, and gives that to `unpack_hook`.

    Only the innermost pair applies. A leaf is given as itself, and any other tensor with no history. It must come back
    with its shape, dtype and device.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[_C._PackHook | None] = []

    def __enter__(self) -> None:
        if _this_thread.refusal is not None:
            raise RuntimeError(_this_thread.refusal)

        def pack(alias: Tensor, leaf: Tensor | None) -> Callable[[], Tensor]:
            return partial(self.unpack_hook, self.pack_hook(alias if leaf is None else leaf))

        self._outer.append(_C._set_pack_hook(pack))

    def __exit__(self, *exception: object) -> None:
        _C._set_pack_hook(self._outer.pop())


class save_on_cpu(saved_tensors_hooks):
    """Within it the graph keeps what it saves on the CPU, and moves it back for the backward pass.

    With `pin_memory`, what comes from a device of `device_type` is kept in pinned memory.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        def pack(tensor: Tensor) -> tuple[_C.device, Tensor]:
            kept = tensor.detach() if tensor.is_meta else tensor.detach().cpu()
            pins = pin_memory and tensor.is_cuda and device_type == "cuda" and tensor.layout is _C.strided
            return tensor.device, kept.pin_memory() if pins else kept

        super().__init__(pack, lambda packed: packed[1].to(packed[0]))


class allow_mutation_on_saved_tensors(saved_tensors_hooks):
    """Within it the graph keeps a copy of each tensor that it saves, so the original may be changed in place."""

    def __init__(self) -> None:
        super().__init__(Tensor.clone, Tensor.detach)


@contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Raise RuntimeError with that message if `saved_tensors_hooks` is in force, or is entered within this block."""
    _C._set_pack_hook(hook := _C._set_pack_hook(None))
    if hook is not None:
        raise RuntimeError(error_message)
    outer, _this_thread.refusal = _this_thread.refusal, error_message
    try:
        yield
    finally:
        _this_thread.refusal = outer


class GradientEdge(NamedTuple):
    """One output of a node. What `get_gradient_edge` returns can stand for its tensor in `grad` and `backward`."""

    node: Node
    output_nr: int
    ownership_token: Tensor | None = None


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where the gradient of `tensor` goes. The edge does not keep the tensor's memory alive."""
    return GradientEdge(*_C._gradient_edge(tensor, tensor.new_zeros(()).expand(tensor.shape)))


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell autograd of a write that it did not see, such as one through NumPy."""
    for each in [tensor] if isinstance(tensor, Tensor) else list(tensor):
        _C._increment_version(each)


class _Handles:
    """Removes several hooks, on request or at the end of a `with` block."""

    def __init__(self, handles: Iterable[_C._RemovableHandle]) -> None:
        self.handles = tuple(handles)

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _Arrivals:
    """The gradients that one pass has brought to a hook on several tensors."""

    def __init__(self, hook: Callable[[Any], None], count: int) -> None:
        self.hook, self.is_recording, self.is_open = hook, _C.is_grad_enabled(), True
        self.grads: list[Tensor | None] = [None] * count

    def deliver(self, argument: object) -> None:
        if self.is_open:
            self.is_open, self.grads = False, []
            with set_grad_enabled(self.is_recording):
                self.hook(argument)

    def __call__(self) -> None:
        self.deliver(self.grads)


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: Literal["all", "any"] = "all"
) -> _Handles:
    """Call `fn` once in each backward pass that reaches one of `tensors`, and return a handle that removes it.

    With "any" it gets the first gradient. With "all" it gets a list of them, as soon as that is full or else at the end
    of the pass, with None for those that were not reached.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook: expected the mode 'all' or 'any', got {mode!r}")
    wanted = [position for position, tensor in enumerate(tensors) if tensor.requires_grad]
    key, count = object(), len(tensors)

    def arrive(position: int, grad: Tensor) -> None:
        arrivals = _endings.this_thread.passes[-1].setdefault(key, _Arrivals(fn, count))
        if mode == "any":
            arrivals.deliver(grad)
        elif arrivals.is_open:
            arrivals.grads[position] = grad
            if all(arrivals.grads[other] is not None for other in wanted):
                arrivals()

    return _Handles(tensors[position].register_hook(partial(arrive, position)) for position in wanted)
