"""Compiled libraries of operators. They link to libtorch, so none is ever loaded, but some have a replacement here."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from enum import Enum
from importlib import import_module
from pathlib import Path

import rtensor
from torch._table import NO_EXTENSIONS

# By a library's folder and name, the module that defines the same operators.
_SUPPLIED = {
    ("lib", "_torchaudio"): "torch._audio",
    ("lib", "libtorchaudio"): "torch._audio",
    ("torchvision", "_C"): "torch._vision.operators",
    ("torchvision", "image"): "torch._vision.image",
}


def load_library(path: str | os.PathLike[str]) -> None:
    """Defines the operators of a library that has a replacement. Any other raises OSError, as if it were broken."""
    file = Path(path)
    if (module := _SUPPLIED.get((file.parent.name, file.name.partition(".")[0]))) is None:
        raise OSError(f"torch.ops.load_library({str(path)!r}): this `torch` is rtensor, which {NO_EXTENSIONS}")
    import_module(module)


@contextlib.contextmanager
def _ExcludeDispatchKeyGuard(keys: Iterable[Enum]) -> Iterator[None]:
    """A library's rule for autocast calls its operator under this. Those of autocast are the only keys."""
    with contextlib.ExitStack() as stack:
        for key in keys:
            stack.enter_context(rtensor.autocast(key.name.removeprefix("Autocast").lower(), enabled=False))
        yield
