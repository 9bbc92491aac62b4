"""Operators under ATen's documented names, such as `max_tlb` and `tensor_add__ts`.

A name is the operator, its form (`_out`, or `_` for in place) and a letter for each parameter; methods start with
`tensor_`. Each takes exactly those parameters, by position, outputs first.
"""

import typing as _typing

from rtensor import _C


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    function = _C._native_function(name)
    if function is None:
        raise AttributeError(f"module 'rtensor.native' has no attribute {name!r}")
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return _C._native_names()
