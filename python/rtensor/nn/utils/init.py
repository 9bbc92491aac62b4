"""Building a module without the cost of initialising it."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from rtensor.nn.modules.module import Module

__all__ = ["skip_init"]

_M = TypeVar("_M", bound=Module)


def skip_init(module_cls: type[_M], *args: Any, **kwargs: Any) -> _M:
    """`module_cls(*args, **kwargs)`, with its parameters and buffers left uninitialised. It must take a `device`."""
    if not (isinstance(module_cls, type) and issubclass(module_cls, Module)):
        raise RuntimeError(f"skip_init: expected a subclass of Module, got {module_cls!r}")
    parameters = inspect.signature(module_cls).parameters.values()
    if not any(parameter.name == "device" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        raise RuntimeError(f"skip_init: expected a module that takes a device, got {module_cls.__name__}")
    device = kwargs.get("device")
    return module_cls(*args, **kwargs | {"device": "meta"}).to_empty(device="cpu" if device is None else device)
