"""Functions and modules that queue their operators, or stop that."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from rtensor._C import _call_queued
from rtensor.nn.modules._global_hooks import ON_CALL
from rtensor.nn.modules.module import Module

_Params = ParamSpec("_Params")
_Result = TypeVar("_Result")

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_UNFUSED_BACKENDS = ("eager", "aot_eager")


def _wrapped(function: Callable[_Params, _Result], queues: bool) -> Callable[_Params, _Result]:
    @functools.wraps(function, updated=())
    def call(*args: _Params.args, **kwargs: _Params.kwargs) -> _Result:
        return _call_queued(queues, function, args, kwargs)

    return call


class OptimizedModule(Module):
    """A compiled module. As in PyTorch it holds the original, so its `state_dict` has keys such as "_orig_mod.bias"."""

    _queues = True

    def __init__(self, mod: Module, queues: bool = True) -> None:
        super().__init__()
        super().__setattr__("_orig_mod", mod)
        vars(self).pop("training")  # the original's is the only one
        vars(self)["_queues"] = queues

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Going by way of `forward` would add a tenth to the time of a small model.
        state = self.__dict__
        if (
            state["_forward_hooks"]
            or state["_forward_pre_hooks"]
            or state["_backward_hooks"]
            or state["_backward_pre_hooks"]
            or ON_CALL
            or "forward" in state
            or type(self) is not OptimizedModule
        ):
            return super().__call__(*args, **kwargs)
        return _call_queued(state["_queues"], state["_modules"]["_orig_mod"], args, kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the original."""
        return _call_queued(self._queues, self.__dict__["_modules"]["_orig_mod"], args, kwargs)

    def dynamo_ctx(self, function: Callable[_Params, _Result]) -> Callable[_Params, _Result]:
        """Compile another function as this module is."""
        return _wrapped(function, self._queues)

    def _is_own(self, name: str) -> bool:
        return (
            name in ("_orig_mod", "forward") or name in vars(self) or "_orig_mod" not in vars(self).get("_modules", ())
        )

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        vars(self).pop("training")

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if self._is_own(name) else getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_own(name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if self._is_own(name):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)


def _wrap(name: str, target: Any, queues: bool) -> Any:
    if not callable(target):
        raise RuntimeError(f"{name}: expected a function or a module, got {type(target).__name__}")
    if isinstance(target, Module):
        return OptimizedModule(target, queues)
    if isinstance(target, staticmethod):
        return staticmethod(_wrapped(target.__func__, queues))
    if not isinstance(target, type):
        return _wrapped(target, queues)
    if call := next((vars(base)["__call__"] for base in target.__mro__ if "__call__" in vars(base)), None):
        target.__call__ = _wrapped(call, queues)  # type: ignore[method-assign]
    return target


@overload
def compile(model: Callable[_Params, _Result], **options: Any) -> Callable[_Params, _Result]: ...
@overload
def compile(
    model: None = None, **options: Any
) -> Callable[[Callable[_Params, _Result]], Callable[_Params, _Result]]: ...
def compile(  # type: ignore[misc]
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: object = None,
) -> Callable[..., Any]:
    """A function or module that gives what `model` does, with its operators fused. Without `model`, a decorator.

    Nothing is traced, so any Python is allowed, and the options about graphs, shapes and tuning change nothing.

    Args:
        backend: "eager" and "aot_eager" fuse nothing. A function is refused, since there is no graph to give it.
        disable: Return `model` itself.
    """
    if callable(backend):
        raise NotImplementedError("compile: expected a back end's name, got a function: there is no graph to give it")
    if mode is not None and mode not in _MODES:
        raise RuntimeError(f"compile: expected a mode among {', '.join(_MODES)}, got {mode!r}")
    if model is None:
        return functools.partial(compile, backend=backend, disable=disable)
    return model if disable and callable(model) else _wrap("compile", model, backend not in _UNFUSED_BACKENDS)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A function, module or class whose operators run one by one, even under `compile`. Without `fn`, a decorator.

    Args:
        recursive: If false, what `fn` calls stays compiled, and so do its own operators.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive)
    return _wrap("disable", fn, False) if recursive and not isinstance(fn, property | classmethod) else fn


def is_compiling() -> bool:
    """Always false. Libraries ask so as to avoid what a tracer cannot follow, and here nothing is traced."""
    return False
