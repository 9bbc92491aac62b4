"""Control over what the graph keeps for the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rtensor import _C
from rtensor._C import Tensor

__all__ = ["saved_tensors_hooks"]


class saved_tensors_hooks:
    """Within it the graph keeps `pack_hook(tensor)` for each tensor that it saves, and gives that to `unpack_hook`.

    Only the innermost pair applies. A leaf is given as itself, and any other tensor with no history. It must come back
    with its shape, dtype and device.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[_C._PackHook | None] = []

    def __enter__(self) -> None:
        def pack(alias: Tensor, leaf: Tensor | None) -> Callable[[], Tensor]:
            return partial(self.unpack_hook, self.pack_hook(alias if leaf is None else leaf))

        self._outer.append(_C._set_pack_hook(pack))

    def __exit__(self, *exception: object) -> None:
        _C._set_pack_hook(self._outer.pop())
