"""Makes Python functions of the native ones that PyTorch writes in Python.

Libraries read their signatures and set attributes on them. rtensor alone does not pay for the extra call.
"""

from __future__ import annotations

from types import BuiltinFunctionType, ModuleType

import rtensor
from rtensor import _C, _dispatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import Signature
    from typing import Any

# Those of the package itself, each with the defaults of its keyword-only parameters.
_IN_PACKAGE = {"meshgrid": {"indexing": None}, "stft": None, "istft": None}


class _Described:
    """A native function with its signature, which is worked out only if `inspect` asks."""

    def __init__(self, native: Callable[..., Any], module: str) -> None:
        self._native, self._module = native, module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._native(*args, **kwargs)

    @property
    def __signature__(self) -> Signature:
        """That of the overload with the most parameters."""
        from ast import literal_eval
        from inspect import Parameter, Signature

        def described(param: _C._Param) -> Parameter:
            if param.variadic:
                return Parameter(param.name, Parameter.VAR_POSITIONAL)
            kind = Parameter.KEYWORD_ONLY if param.keyword_only else Parameter.POSITIONAL_OR_KEYWORD
            return Parameter(
                param.name, kind, default=literal_eval(param.default) if param.default else Parameter.empty
            )

        wanted = self._native.__name__, "function", self._module
        entry = next(each for each in _C._table() if (each.name, each.form, each.module) == wanted)
        return Signature(list(map(described, max(entry.overloads, key=lambda overload: len(overload.params)).params)))


def _in_python(native: Callable[..., Any], module: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if not _C._is_overridden(*args, *kwargs.values()):
            return native(*args, **kwargs)
        relevant = _dispatch.with_items(*args, *kwargs.values())
        return _C._handle_torch_function(function, relevant, *_dispatch.options_by_keyword(native, args, kwargs))

    function.__name__ = function.__qualname__ = native.__name__
    function.__module__, function.__doc__ = f"rtensor.{module}".rstrip("."), native.__doc__
    vars(function)["__wrapped__"] = _Described(native, module)
    _dispatch.WRAPPERS.add(function)
    return function


def replace_in_package() -> None:
    for name, defaults in _IN_PACKAGE.items():
        function = vars(rtensor)[name] = _in_python(vars(rtensor)[name], "")
        function.__kwdefaults__ = defaults


def replace_in_functional(functional: ModuleType) -> None:
    for name, value in vars(functional).items():
        is_own = isinstance(value, BuiltinFunctionType) and value.__module__ == functional.__name__
        if is_own and not _dispatch.is_compiled_in_pytorch(name):
            vars(functional)[name] = _in_python(value, "nn.functional")
