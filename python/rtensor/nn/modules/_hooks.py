"""A module's hooks, and the call that runs them. The tables have PyTorch's names and contents."""

from __future__ import annotations

import warnings
import weakref
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import rtensor
from rtensor.nn.modules import _backward_hooks, _global_hooks
from rtensor.nn.modules._global_hooks import Hook, Hooks, Option, add, checked

if TYPE_CHECKING:
    from rtensor.nn.modules.module import Module
    from rtensor.utils.hooks import RemovableHandle


class _WrappedHook:
    """A hook that may take its module first. It refers to that weakly, so that a model needs no cycle collector."""

    def __init__(self, hook: Hook, module: object = None) -> None:
        self.__setstate__({"hook": checked(hook), "with_module": module is not None, "module": module})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(self.module(), *args, **kwargs) if self.with_module else self.hook(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"module": self.module()} if self.with_module else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook, self.with_module = state["hook"], state["with_module"]
        if self.with_module:
            self.module = weakref.ref(state["module"])


class WeightHook:
    """A forward pre-hook that computes the attribute `name` from the module's parameters."""

    name: str

    def __call__(self, module: Module, args: object = None) -> None:
        raise NotImplementedError


def weight_hooks(module: Module) -> list[WeightHook]:
    return [hook for hook in vars(module).get("_forward_pre_hooks", {}).values() if isinstance(hook, WeightHook)]


class Hookable:
    """The part of `Module` that takes hooks. A forward or backward hook may return a replacement for what it saw."""

    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Option
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: Option
    _forward_hooks_always_called: Option
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)`, or `hook(module, args, kwargs)`, before `forward`."""
        return add(self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs, with_kwargs))

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)`, or `hook(module, args, kwargs, output)`, after `forward`.

        With `always_call` it runs even if `forward` raises.
        """
        options = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return add(self._forward_hooks, hook, prepend, *options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the backward pass reaches the outputs."""
        return add(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the positional inputs have their gradients.

        The module's inputs and outputs can then no longer be changed in place. If the module or the hook keeps a
        computed tensor, keep the module until the pass: the graph does not, and raises RuntimeError if it is gone.
        """
        return _add_backward_hook(self, hook, prepend, is_full=True)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` with the gradients of the last operation of `forward`.

        It is deprecated, since that operation's inputs need not be the module's. Use `register_full_backward_hook`.
        """
        return _add_backward_hook(self, hook, False, is_full=False)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return add(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict, after `state_dict`."""
        return add(self._state_dict_hooks, hook, False, (vars(self).setdefault(IN_PLACE, OrderedDict()), True))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        """The same, but the outermost module's hook may also return another dict."""
        return add(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Before loading, call `hook(module, state_dict, prefix, metadata, strict, missing, unexpected, errors)`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        """The same, but the hook is given the module only if `with_module`."""
        return add(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """After loading, call `hook(module, incompatible_keys)`, which may edit the two lists."""
        return add(self._load_state_dict_post_hooks, hook)


TABLES = tuple(Hookable.__annotations__)
# The option of state dict hooks that must return None. A module has this table only once it has had such a hook.
IN_PLACE = "_state_dict_hooks_in_place"


def _add_backward_hook(module: Any, hook: Hook, prepend: bool, is_full: bool) -> RemovableHandle:
    if module._backward_hooks and module._is_full_backward_hook is (not is_full):
        raise RuntimeError("backward hook: expected all of a module's hooks to be full or none, got both kinds")
    handle = add(module._backward_hooks, hook, prepend)
    module._is_full_backward_hook = is_full
    return handle


def _hook_last_operation(module: Module, output: Any) -> None:
    own = module._backward_hooks.values() if module._is_full_backward_hook is False else ()
    if hooks := [*_global_hooks.NODE_HOOKS.values(), *own]:
        while isinstance(output, dict | tuple | list) and output:
            output = next(iter(output.values() if isinstance(output, dict) else output))
        if (node := getattr(output, "grad_fn", None)) is not None:
            for hook in hooks:
                node.register_hook(_WrappedHook(hook, module))


def rebind(module: Module) -> None:
    """Make the hooks that a shallow copy has taken over refer to the copy."""
    hooks = module._load_state_dict_pre_hooks
    for key, hook in list(hooks.items()):
        if isinstance(hook, _WrappedHook) and hook.with_module:
            hooks[key] = _WrappedHook(hook.hook, module)


def _run_pre_hook(
    hook: Hook, with_kwargs: bool, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    result = hook(module, args, kwargs) if with_kwargs else hook(module, args)
    if result is None:
        return args, kwargs
    if not with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"forward pre-hook: expected None or a pair of args and kwargs, got {result!r}")
    return result


def _forward_hooks(module: Module) -> list[tuple[int, Hook, bool, bool]]:
    """Each with its key and its two options. It is a copy, since a hook may remove itself or another."""
    shared = _global_hooks
    tables = [
        (
            shared._global_forward_hooks,
            shared._global_forward_hooks_with_kwargs,
            shared._global_forward_hooks_always_called,
        ),
        (module._forward_hooks, module._forward_hooks_with_kwargs, module._forward_hooks_always_called),
    ]
    return [(key, hook, key in named, key in always) for hooks, named, always in tables for key, hook in hooks.items()]


def _forward_pre_hooks(module: Module) -> list[tuple[Hook, bool]]:
    own = [(hook, key in module._forward_pre_hooks_with_kwargs) for key, hook in module._forward_pre_hooks.items()]
    return [(hook, False) for hook in _global_hooks._global_forward_pre_hooks.values()] + own


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output, backward, called = None, None, set()

    def run(hook: Hook, with_kwargs: bool) -> Any:
        return hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)

    try:
        for hook, with_kwargs in _forward_pre_hooks(module):
            args, kwargs = _run_pre_hook(hook, with_kwargs, module, args, kwargs)
        if any(_backward_hooks.of(module)) and rtensor.is_grad_enabled():
            backward = _backward_hooks.Call(module)
            args = backward.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        for key, hook, with_kwargs, _ in _forward_hooks(module):
            called.add(key)
            if (result := run(hook, with_kwargs)) is not None:
                output = result
    except Exception:
        for key, hook, with_kwargs, is_always_called in _forward_hooks(module):
            if is_always_called and key not in called:
                try:
                    run(hook, with_kwargs)
                except Exception as error:
                    warnings.warn(f"forward hook: failed during another error, with {error!r}", stacklevel=3)
        raise
    _hook_last_operation(module, output)
    return output if backward is None else backward.watch_output(output)
