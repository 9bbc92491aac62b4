"""`__torch_function__` for what is written in Python. The rest is in `crates/py/src/overrides`."""

from __future__ import annotations

from rtensor import _C
from rtensor._C import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

# What `overridable` and its variants have made.
WRAPPERS: set[Callable[..., Any]] = set()
# These give a tensor that exists already, and a view in its place would hide that.
NOT_WRAPPED = frozenset(vars(Tensor)[name].__get__ for name in ("grad", "_base"))

has_torch_function = _C._has_torch_function
has_torch_function_unary = _C._has_torch_function_unary
has_torch_function_variadic = _C._has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[object], /, *args: Any, **kwargs: Any
) -> Any:
    """Offer the call `public_api(*args, **kwargs)` to this thread's mode, and then to each class of `relevant_args`.

    The first answer that is not `NotImplemented` is the result. With none, it raises TypeError.
    """
    return _C._handle_torch_function(public_api, list(relevant_args), args, kwargs)


def with_items(*values: object) -> list[object]:
    """`values`, with each list or tuple replaced by its items."""
    return [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]


def _wrapped(function: _Function, arrange: Callable[..., tuple[tuple[Any, ...], dict[str, Any]]]) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not _C._is_overridden(*args, *kwargs.values()):
            return function(*args, **kwargs)
        return _C._handle_torch_function(wrapper, with_items(*args, *kwargs.values()), *arrange(args, kwargs))

    # Start-up does not pay for importing functools.
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__"):
        setattr(wrapper, name, getattr(function, name))
    vars(wrapper)["__wrapped__"] = function
    WRAPPERS.add(wrapper)
    return wrapper  # type: ignore[return-value]


def overridable(function: _Function) -> _Function:
    """Decorates a function whose calls are offered to modes and arguments."""
    return _wrapped(function, lambda args, kwargs: (args, kwargs))


def overridable_by_keyword(function: _Function) -> _Function:
    """Like `overridable`, but a handler gets every argument by keyword, defaults included."""

    def by_keyword(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        import inspect

        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        return (), bound.arguments

    return _wrapped(function, by_keyword)


def overridable_with_options(function: _Function) -> _Function:
    """Like `overridable`, but a handler gets by keyword each parameter that has a default, given or not."""

    def by_keyword(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        import inspect

        bound = inspect.signature(function).bind(*args, **kwargs)
        required = [name for name, each in bound.signature.parameters.items() if each.default is each.empty]
        bound.apply_defaults()
        return tuple(bound.arguments.pop(name) for name in required), bound.arguments

    return _wrapped(function, by_keyword)


# The functions of `nn.functional` that PyTorch compiles, like its in-place ones. Their calls stay as written.
_AS_WRITTEN = """
    avg_pool2d avg_pool3d conv_tbc gelu im2col linear logsigmoid native_channel_shuffle one_hot
    scaled_dot_product_attention softplus softshrink
"""
_PARAMETERS: dict[str, list[list[_C._Param]]] = {}


def is_compiled_in_pytorch(name: str) -> bool:
    """For a name in `nn.functional`."""
    return name.endswith("_") or name in _AS_WRITTEN.split()


def options_by_keyword(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """What `overridable_with_options` does, for a native function of `nn.functional`. The binding calls it."""
    from ast import literal_eval

    if not _PARAMETERS:
        entries = (entry for entry in _C._table() if entry.module == "nn.functional")
        chosen = (entry for entry in entries if not is_compiled_in_pytorch(entry.name))
        for entry in chosen:  # `out` is no option of PyTorch's Python functions
            _PARAMETERS[entry.name] = [[x for x in each.params if x.name != "out"] for each in entry.overloads]
    # The overload with the most options comes first. A call that fits none is left for the function to refuse.
    for params in sorted(_PARAMETERS.get(function.__name__, []), key=lambda each: -sum(bool(x.default) for x in each)):
        given = dict(zip((param.name for param in params if not param.keyword_only), args, strict=False))
        options = {param.name: literal_eval(param.default) for param in params if param.default}
        required = [param.name for param in params if not param.default]
        values = options | given | kwargs
        if len(given) == len(args) and given.keys().isdisjoint(kwargs) and values.keys() == {*options, *required}:
            return tuple(values.pop(name) for name in required), values
    return args, kwargs


def _as_class(value: Any, cls: type[Tensor]) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, cls) else Tensor.as_subclass(value, cls)
    if not isinstance(value, list | tuple):
        return value
    items = [_as_class(item, cls) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return getattr(type(value), "_make", type(value))(items)


def __torch_function__(
    cls: type[Tensor],
    func: Callable[..., Any],
    types: Iterable[type],
    args: Iterable[Any] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Run `func` as on plain tensors, and give its results this class. It declines if an argument's is unrelated."""
    if not all(issubclass(cls, other) for other in types):
        return NotImplemented
    with _C.DisableTorchFunctionSubclass():
        result = func(*args, **(kwargs or {}))
        return result if func in NOT_WRAPPED else _as_class(result, cls)


__torch_function__.__qualname__ = "Tensor.__torch_function__"
for _name, _handler in [
    ("__torch_function__", classmethod(__torch_function__)),
    ("__torch_dispatch__", _C._disabled_torch_dispatch_impl),
]:
    setattr(Tensor, _name, _handler)
