"""Taking over the library's functions, for one class of arguments or within a `with` block."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, MethodDescriptorType, WrapperDescriptorType
from typing import Any, ParamSpec, Self, TypeVar

import rtensor
from rtensor import _C, _dispatch
from rtensor._C import Tensor
from rtensor._dispatch import (
    handle_torch_function,
    has_torch_function,
    has_torch_function_unary,
    has_torch_function_variadic,
)

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_ignored_functions",
    "get_overridable_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Function = Callable[..., Any]

_MODULES = ("", ".nn.functional", ".nn.init", ".linalg", ".fft", ".special", ".sparse")
_FUNCTION_TYPES = BuiltinFunctionType, FunctionType, MethodDescriptorType, WrapperDescriptorType
# The methods written in Python that test for a handler themselves, and the native ones that never do.
_TESTING = {"backward", "new_tensor", "__array__"}
_NEVER_OFFERED = {"as_subclass", "__delitem__", "__dict__", "__hash__", "__new__", "__torch_dispatch__"}


class TorchFunctionMode:
    """Within `with mode:`, its `__torch_function__` is offered each call that this thread makes, factories included.

    Modes nest, and the innermost comes first. While its handler runs, only the outer ones are in force.
    """

    def __torch_function__(
        self, func: _Function, types: Iterable[type], args: Iterable[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: expected a mode that defines __torch_function__, got none")

    def __enter__(self) -> Self:
        _C._push_on_torch_function_stack(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._pop_torch_function_stack()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that passes every call on."""

    def __torch_function__(
        self, func: _Function, types: Iterable[type], args: Iterable[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return func(*args, **(kwargs or {}))


def _get_current_function_mode_stack() -> list[Any]:
    return _C._torch_function_state()[2]


def _get_current_function_mode() -> Any:
    return next(reversed(_get_current_function_mode_stack()), None)


def is_tensor_like(inp: object) -> bool:
    """Whether `inp` is a tensor, or anything else with a `__torch_function__`."""
    return hasattr(inp, "__torch_function__")


def wrap_torch_function(
    dispatcher: Callable[..., Iterable[object]],
) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """A decorator that makes a function overridable. Given a call's arguments, `dispatcher` picks those to ask."""

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(function)
        def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            relevant = list(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(wrapper, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return wrapper

    return decorate


def get_default_nowrap_functions() -> set[_Function]:
    """The functions whose results `Tensor.__torch_function__` leaves in their own class."""
    return set(_dispatch.NOT_WRAPPED)


def _members() -> Iterator[tuple[object, str, _Function, bool]]:
    for name, member in vars(Tensor).items():
        is_private = name.startswith("_") and not name.endswith("__") and name not in ("_base", "_version")
        is_offered = name not in _NEVER_OFFERED and not is_private
        if isinstance(member, GetSetDescriptorType | property):
            yield member, f"torch.Tensor.{name}.__get__", member.__get__, is_offered
            yield None, f"torch.Tensor.{name}.__set__", member.__set__, is_offered
        elif isinstance(member, FunctionType):
            yield Tensor, f"torch.Tensor.{name}", member, member in _dispatch.WRAPPERS or name in _TESTING
        elif isinstance(member, _FUNCTION_TYPES):
            yield Tensor, f"torch.Tensor.{name}", member, is_offered


def _functions() -> Iterator[tuple[object, str, _Function, bool]]:
    kinds = {"Tensor", "Tensors", "Operand"}
    taking_tensors = {
        entry.name
        for entry in _C._table()
        for overload in entry.overloads
        if any(param.kind in kinds and param.name != "out" for param in overload.params)
    }
    for path in _MODULES:
        module = importlib.import_module(rtensor.__name__ + path)
        for name in dir(module):
            if not name.startswith("_") and (path or name not in rtensor._SUBMODULES):
                function = getattr(module, name)
                if isinstance(function, _FUNCTION_TYPES):
                    is_native = isinstance(function, BuiltinFunctionType)
                    is_offered = name in taking_tensors if is_native else function in _dispatch.WRAPPERS
                    yield module, f"torch{path}.{name}", function, is_offered


@functools.cache
def _catalogue() -> dict[_Function, tuple[object, str, bool]]:
    """Each public callable's namespace and first name, and whether its arguments can take it over."""
    catalogue: dict[_Function, tuple[object, str, bool]] = {}
    for namespace, name, function, is_offered in [*_functions(), *_members()]:
        catalogue.setdefault(function, (namespace, name, is_offered))
    return catalogue


def get_overridable_functions() -> dict[Any, list[_Function]]:
    """The functions that an argument can take over, by the module, class or property that has them."""
    found: dict[Any, list[_Function]] = {}
    for function, (namespace, _, is_offered) in _catalogue().items():
        if is_offered and namespace is not None:
            found.setdefault(namespace, []).append(function)
    return found


def get_ignored_functions() -> set[_Function]:
    """The public functions and methods that no input can take over, such as factories and settings."""
    return {function for function, (_, _, is_offered) in _catalogue().items() if not is_offered}


def resolve_name(f: _Function) -> str | None:
    """The path of a function as PyTorch spells it, such as "torch.Tensor.add", or None for one that is not ours."""
    return _catalogue()[f][1] if f in _catalogue() else None


def is_tensor_method_or_property(func: _Function) -> bool:
    """Whether `func` is a method of `Tensor`, or the `__get__` of a property."""
    name = resolve_name(func) or ""
    return name.startswith("torch.Tensor.") and not name.endswith(".__set__")
