"""Control over what the graph keeps for the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rtensor import _C
from rtensor._C import Tensor

__all__ = ["saved_tensors_hooks"]


class saved_tensors_hooks:
    """Within it the graph keeps `pack_hook(tensor)` for each tensor that it saves, and gives that to `unpack_hook`.

    Only the innermost pair applies. The tensor has no history, and must come back with its shape, dtype and device.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[Callable[[Tensor], Callable[[], Tensor]] | None] = []

    def __enter__(self) -> None:
        self._outer.append(_C._set_pack_hook(lambda tensor: partial(self.unpack_hook, self.pack_hook(tensor))))

    def __exit__(self, *exception: object) -> None:
        _C._set_pack_hook(self._outer.pop())
