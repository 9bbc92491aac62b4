"""Finding and changing the classes and functions that a pickle names, without running it."""

from __future__ import annotations

import pickle
import pickletools
from collections.abc import Callable, Iterator
from typing import Any

Name = tuple[str, str]

_TEXT = {"SHORT_BINUNICODE", "BINUNICODE"}
_FRAME_BYTES = 9


def _scan(pickled: bytes) -> Iterator[tuple[int, int, Name | None]]:
    """The start and end of each instruction that names a global, with the name, and of each that starts a frame."""
    # From protocol 4 on, a name is the two strings on top of the stack, which may come from the memo.
    memo: list[str | None] = []
    below: Any = None
    top: Any = None
    for opcode, argument, start in pickletools.genops(pickled):
        assert start is not None
        match opcode.name:
            case "GLOBAL":
                module, _, name = str(argument).partition(" ")
                yield start, pickled.index(b"\n", pickled.index(b"\n", start) + 1) + 1, (module, name)
            case "STACK_GLOBAL":
                yield start, start + 1, (below, top)
            case "FRAME":
                yield start, start + _FRAME_BYTES, None
            case "MEMOIZE":
                memo.append(top)
            case "BINGET" | "LONG_BINGET" if memo:
                below, top = top, memo[int(argument or 0)]
            case other:
                below, top = top, argument if other in _TEXT else None


def names_in(pickled: bytes) -> set[Name]:
    return {name for _, _, name in _scan(pickled) if name}


def renamed(pickled: bytes, rename: Callable[[str, str], Name]) -> bytes:
    """Frames are left out, since their lengths would change and a reader does not need them."""
    parts, copied = [], 0
    for start, end, name in _scan(pickled):
        if name and rename(*name) == name:
            continue
        parts.append(pickled[copied:start])
        if name:
            unused = pickle.POP * 2 if pickled[start:end] == pickle.STACK_GLOBAL else b""
            parts.append(unused + pickle.GLOBAL + "{}\n{}\n".format(*rename(*name)).encode())
        copied = end
    return b"".join([*parts, pickled[copied:]])
