"""An unpickler that can change nothing but the objects that it makes."""

from __future__ import annotations

import pickle
import types
from typing import Any, ClassVar

_STEPS: dict[int, Any] = pickle._Unpickler.dispatch
_EXTENSIONS = pickle.EXT1 + pickle.EXT2 + pickle.EXT4  # these would pass `find_class` by


class GuardedUnpickler(pickle._Unpickler):
    """Subclasses say in `find_class` what a pickle may name. The unpickler in C has no way to check the other steps."""

    stack: list[Any]
    read: Any
    dispatch: ClassVar[dict[int, Any]] = {code: step for code, step in _STEPS.items() if code not in _EXTENSIONS}

    def find_class(self, module: str, name: str) -> Any:
        raise NotImplementedError

    def check_state(self, target: object, state: object) -> None:
        if isinstance(target, type | types.FunctionType | types.MethodType | types.ModuleType):
            raise pickle.UnpicklingError(f"it sets attributes of {target!r}")

    def _build(self) -> None:
        self.check_state(*self.stack[-2:])
        _STEPS[pickle.BUILD[0]](self)

    def _bytearray(self) -> None:
        """Reads before it allocates, since the length may be anything."""
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch |= {pickle.BUILD[0]: _build, pickle.BYTEARRAY8[0]: _bytearray}
