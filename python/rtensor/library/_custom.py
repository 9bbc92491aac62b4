"""Making an operator of an annotated function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import rtensor
from rtensor.library import _registration
from rtensor.library._defined import Defined, Kernel
from rtensor.library._schema import Schema, infer_schema

_Devices = str | Sequence[str] | None


class CustomOpDef:
    """What `custom_op` returns. Calling it calls the operator."""

    def __init__(self, op: Defined, fn: Kernel) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._opoverload = op

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def register_kernel(self, device_types: _Devices, fn: Kernel | None = None, /) -> Any:
        """`library.register_kernel` for this operator."""
        return _registration.register_kernel(self, device_types, fn)

    def register_fake(self, fn: Kernel, /) -> Any:
        """`library.register_fake` for this operator."""
        return _registration.register_fake(self, fn)

    def register_autograd(self, backward: Kernel, /, *, setup_context: Kernel | None = None) -> None:
        """`library.register_autograd` for this operator."""
        _registration.register_autograd(self, backward, setup_context=setup_context)

    def register_autocast(self, device_type: str, cast_inputs: rtensor.dtype) -> None:
        """`library.register_autocast` for this operator."""
        _registration.register_autocast(self, device_type, cast_inputs)

    def register_vmap(self, func: Kernel | None = None) -> Any:
        """`library.register_vmap` for this operator."""
        return _registration.register_vmap(self, func)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._opoverload.name()})>"


@overload
def custom_op(name: str, fn: Kernel, /, **options: Any) -> CustomOpDef: ...
@overload
def custom_op(name: str, fn: None = None, /, **options: Any) -> Callable[[Kernel], CustomOpDef]: ...
def custom_op(  # type: ignore[misc]
    name: str,
    fn: Kernel | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: _Devices = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Make `fn` the operator "namespace::name", or return a decorator that does. Autograd does not look into it.

    Args:
        mutates_args: The names of the arguments that it writes to, or "unknown".
        device_types: Those that `fn` serves. By default, all but `meta`.
        schema: Such as "(Tensor x) -> Tensor". By default it follows from the annotations.
    """
    namespace, short = _registration.split_name(name)

    def decorate(fn: Kernel) -> CustomOpDef:
        text = short + (infer_schema(fn, mutates_args=mutates_args) if schema is None else schema)
        if schema is not None and mutates_args != "unknown":
            written = {argument.name for argument in Schema(namespace, text).arguments if argument.is_write}
            if written != set(mutates_args):
                raise ValueError(
                    f"custom_op: expected mutates_args={sorted(written)}, as in the schema, got {mutates_args}"
                )
        definition = CustomOpDef(_registration.Library(namespace, "FRAGMENT")._define(text, tags, True), fn)
        definition.register_kernel(device_types, fn)
        return definition

    return decorate if fn is None else decorate(fn)
