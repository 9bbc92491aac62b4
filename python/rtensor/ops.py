"""Operators by name: `ops.aten.add.Tensor`, and `ops.<namespace>.<name>` for those that `rtensor.library` defines."""

import typing as _typing

from rtensor.library._operators import NAMESPACES as _NAMESPACES

__all__: list[str] = []


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("__"):
        raise AttributeError(f"module 'rtensor.ops' has no attribute {name!r}")
    return _NAMESPACES[name]
