"""What `jit.script` and `jit.trace` return: the same code, which runs eagerly."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NoReturn, SupportsIndex, TypeVar, get_args, get_origin

from rtensor import nn
from rtensor.futures import Future
from torch._stand_ins import refuse
from torch._table import NO_COMPILER, NO_SCRIPT_FILES

_Value = TypeVar("_Value")


class GraphModule(nn.Module):
    """A base that libraries check to be a module. None can be made."""

    __module__ = "torch.fx.graph_module"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        refuse("torch.fx.GraphModule", NO_COMPILER)


class ScriptModule(nn.Module):
    """The base of modules that were written for TorchScript. They run eagerly."""

    __module__ = "torch.jit"

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("ScriptModule.save", NO_SCRIPT_FILES)


class _Scripted:
    """Mixed into a module's class, for a second object on the same attributes."""

    save = ScriptModule.save

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A copy, or a pickle, is of the plain module, since this class has no name to be found by."""
        return copy.copy, (_plain(self),)


class _Traced(_Scripted):
    """A trace fixes whether each layer trains, so a later `train()` starts no dropout and moves no statistics."""

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        modes = self._traced_modes
        changed = [layer for name, layer in self.named_modules() if modes.get(name, layer.training) != layer.training]
        for layer in changed:
            layer.training = not layer.training
        try:
            return super().__call__(*args, **kwargs)  # type: ignore[misc]
        finally:
            for layer in changed:
                layer.training = not layer.training

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = _with_class(copy.deepcopy(_plain(self), memo), type(self))
        return twin


def _plain(module: Any) -> Any:
    return _with_class(module, type(module).__bases__[1]) if isinstance(module, _Scripted) else module


def _with_class(module: Any, cls: type) -> Any:
    twin: Any = object.__new__(cls)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


def script(obj: _Value, *args: Any, **kwargs: Any) -> _Value:
    """A function or a class as it is. A module shares everything with the result, whose `save` says why it cannot."""
    if not isinstance(obj, nn.Module) or hasattr(obj, "save"):
        return obj
    scripted: _Value = _with_class(obj, type(type(obj).__name__, (_Scripted, type(obj)), {}))
    return scripted


def trace(func: _Value, *args: Any, **kwargs: Any) -> _Value:
    """As `script`, with each layer in its present mode. It follows every branch, and not only those of the example."""
    if not isinstance(func, nn.Module):
        return func
    cls, modes = type(_plain(func)), {name: layer.training for name, layer in func.named_modules()}
    members = {"_traced_modes": modes} | ({"save": cls.save} if hasattr(cls, "save") else {})
    traced: _Value = _with_class(func, type(cls.__name__, (_Traced, cls), members))
    return traced


def trace_module(mod: _Value, *args: Any, **kwargs: Any) -> _Value:
    """As `trace`."""
    return trace(mod)


def freeze(mod: _Value, *args: Any, **kwargs: Any) -> _Value:
    """As `trace`, of a copy whose parameters are constants."""
    return trace(copy.deepcopy(mod).requires_grad_(False)) if isinstance(mod, nn.Module) else mod


def fork(func: Callable[..., _Value], *args: Any, **kwargs: Any) -> Future[_Value]:
    """Calls `func` at once, as PyTorch does outside TorchScript."""
    future: Future[_Value] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[_Value]) -> _Value:
    """The result of a `fork`."""
    return future.wait()


class TracerWarning(Warning):
    """Nothing gives it, but programs filter it."""

    __module__ = "torch.jit"


def annotate(the_type: object, the_value: _Value) -> _Value:
    """The value. Its type is for a compiler."""
    return the_value


def Attribute(value: _Value, type: object) -> _Value:
    """The value. Its type is for a compiler."""
    return value


def is_of_type(obj: object, target_type: Any) -> bool:
    """`isinstance` that also looks inside `Optional`, `Union`, `List`, `Tuple` and `Dict`."""
    origin, parameters = get_origin(target_type), get_args(target_type)
    if origin is None:
        choices = target_type if isinstance(target_type, tuple) else ()
        return any(is_of_type(obj, choice) for choice in choices) if choices else isinstance(obj, target_type)
    if origin not in (list, tuple, dict):
        return is_of_type(obj, parameters)
    if not parameters or not isinstance(obj, origin):
        return isinstance(obj, origin)
    if isinstance(obj, dict):
        return all(is_of_type(item, tuple[parameters]) for item in obj.items())  # type: ignore[valid-type]
    if origin is list or parameters[-1] is ...:
        return all(is_of_type(item, parameters[0]) for item in obj)
    return len(obj) == len(parameters) and all(map(is_of_type, obj, parameters))
