"""A module's hooks, and the call that runs them."""

from __future__ import annotations

import itertools
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import rtensor
from rtensor import Tensor
from rtensor.autograd import Function

if TYPE_CHECKING:
    from rtensor.nn._module import Module

_Grads: TypeAlias = tuple[Tensor | None, ...]
_KEYS = itertools.count()


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


Hooks: TypeAlias = OrderedDict[int, Hook]


class RemovableHandle:
    """Takes a hook off again, by `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: Hooks, key: int) -> None:
        self._hooks, self.id = weakref.ref(hooks), key

    def remove(self) -> None:
        if (hooks := self._hooks()) is not None:
            hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemovableHandle, (self._hooks() or OrderedDict(), self.id)


def _add(hooks: Hooks, hook: Hook, prepend: bool = False) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"hook: expected a callable, got {type(hook.function).__name__}")
    key = next(key for key in _KEYS if key not in hooks)  # an unpickled module has keys of another process
    hooks[key] = hook
    hooks.move_to_end(key, last=not prepend)
    return RemovableHandle(hooks, key)


class Hookable:
    """The part of `Module` that takes hooks. A forward or backward hook may return a replacement for what it saw."""

    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def _clear_hooks(self) -> None:
        self.__dict__.update({name: OrderedDict() for name in Hookable.__annotations__})

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)`, or `hook(module, args, kwargs)`, before `forward`."""
        return _add(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)`, or `hook(module, args, kwargs, output)`, after `forward`.

        With `always_call` it runs even if `forward` raises.
        """
        return _add(self._forward_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the backward pass reaches the outputs."""
        return _add(self._backward_pre_hooks, Hook(hook), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the positional inputs have their gradients.

        The module's inputs and outputs can then no longer be changed in place.
        """
        return _add(self._backward_hooks, Hook(hook), prepend)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return _add(self._state_dict_pre_hooks, Hook(hook))

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict, after `state_dict`."""
        return _add(self._state_dict_hooks, Hook(hook))

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Before loading, call `hook(module, state_dict, prefix, metadata, strict, missing, unexpected, errors)`."""
        return _add(self._load_state_dict_pre_hooks, Hook(hook))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """After loading, call `hook(module, incompatible_keys)`, which may edit the two lists."""
        return _add(self._load_state_dict_post_hooks, Hook(hook))


def functions(hooks: Hooks) -> list[Callable[..., Any]]:
    """A copy, since a hook may remove itself."""
    return [hook.function for hook in hooks.values()]


class _Tap(Function):
    """Passes tensors on unchanged, and their gradients through a callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[_Grads], _Grads], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> _Grads:
        return None, *ctx.callback(grads)


def _tapped(values: tuple[Any, ...], callback: Callable[[_Grads], _Grads]) -> tuple[Any, ...] | None:
    """The callback takes and returns one gradient for each value. None if no value can have a gradient."""
    count = len(values)
    places = [at for at, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
    if not places:
        return None

    def on_grads(grads: _Grads) -> _Grads:
        changed = callback(tuple(map(dict(zip(places, grads, strict=True)).get, range(count))))
        return tuple(changed[at] for at in places)

    tapped = dict(zip(places, _Tap.apply(on_grads, *(values[at] for at in places)), strict=True))
    return tuple(tapped.get(at, value) for at, value in enumerate(values))


def _replaced(grads: _Grads, result: _Grads | None) -> _Grads:
    if result is not None and (isinstance(result, Tensor) or len(result) != len(grads)):
        got = "a bare Tensor" if isinstance(result, Tensor) else len(result)
        raise RuntimeError(f"backward hook: expected None or a tuple of {len(grads)} gradients, got {got}")
    return grads if result is None else tuple(result)


class _BackwardHooks:
    """The backward hooks of one call, which run between a tap on its outputs and a tap on its inputs."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._before, self._after = functions(module._backward_pre_hooks), functions(module._backward_hooks)
        self._grad_output: _Grads | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tapped(args, self._on_grad_input)
        self._count, self._inputs_need_grad = len(args), tapped is not None
        return tapped or args

    def watch_output(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return self.watch_output((output,))[0]
        if not isinstance(output, tuple):
            got = type(output).__name__
            warnings.warn(f"backward hook: expected the output to be a Tensor or a tuple, got {got}", stacklevel=4)
            return output
        tapped = _tapped(output, self._on_grad_output)
        return output if tapped is None else getattr(output, "_make", tuple)(tapped)

    def _on_grad_output(self, grads: _Grads) -> _Grads:
        for hook in self._before:
            grads = _replaced(grads, hook(self._module, grads))
        self._grad_output = grads
        if not self._inputs_need_grad and any(grad is not None for grad in self._on_grad_input((None,) * self._count)):
            raise RuntimeError("backward hook: expected no gradient for inputs that require none, got one")
        return grads

    def _on_grad_input(self, grads: _Grads) -> _Grads:
        # A pass can reach the inputs without crossing the outputs, as a second derivative does.
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is not None:
            for hook in self._after:
                grads = _replaced(grads, hook(self._module, grads, grad_output))
        return grads


def _run_pre_hook(hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    result = hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"forward pre-hook: expected None or a pair of args and kwargs, got {result!r}")
    return result


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output, backward, called = None, None, set()

    def run(hook: Hook) -> Any:
        return hook.function(module, args, kwargs, output) if hook.with_kwargs else hook.function(module, args, output)

    try:
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        if (module._backward_hooks or module._backward_pre_hooks) and rtensor.is_grad_enabled():
            backward = _BackwardHooks(module)
            args = backward.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            called.add(key)
            if (result := run(hook)) is not None:
                output = result
    except Exception:
        for key, hook in list(module._forward_hooks.items()):
            if hook.always_call and key not in called:
                try:
                    run(hook)
                except Exception as error:
                    warnings.warn(f"forward hook: failed during another error, with {error!r}", stacklevel=3)
        raise
    return output if backward is None else backward.watch_output(output)
