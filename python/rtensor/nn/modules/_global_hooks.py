"""Hooks that apply to every module. They run before a module's own."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import rtensor

if TYPE_CHECKING:
    from rtensor.utils.hooks import RemovableHandle

Hook: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = OrderedDict[int, Hook]
# The keys of the hooks that have some option.
Option: TypeAlias = OrderedDict[int, bool]

_global_forward_pre_hooks: Hooks = OrderedDict()
_global_forward_hooks: Hooks = OrderedDict()
_global_backward_pre_hooks: Hooks = OrderedDict()
_global_backward_hooks: Hooks = OrderedDict()
_global_parameter_registration_hooks: Hooks = OrderedDict()
_global_buffer_registration_hooks: Hooks = OrderedDict()
_global_module_registration_hooks: Hooks = OrderedDict()
_global_forward_hooks_with_kwargs: Option = OrderedDict()
_global_forward_hooks_always_called: Option = OrderedDict()
# Those of `register_module_backward_hook`.
NODE_HOOKS: Hooks = OrderedDict()
# The keys of all those that a call runs, so that a call with none makes one test.
ON_CALL: Option = OrderedDict()


def checked(hook: Hook) -> Hook:
    if not callable(hook):
        raise TypeError(f"hook: expected a callable, got {type(hook).__name__}")
    return hook


def add(hooks: Hooks, hook: Hook, prepend: bool = False, *options: tuple[Option, bool]) -> RemovableHandle:
    tables = [table for table, is_chosen in options if is_chosen]
    handle = rtensor.utils.hooks.RemovableHandle(hooks, extra_dict=tables)
    hooks[handle.id] = checked(hook)
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    for table in tables:
        table[handle.id] = True
    return handle


def registered(hooks: Hooks, module: object, name: str, member: Any) -> Any:
    """What the registration hooks make of a member."""
    for hook in list(hooks.values()) if hooks else ():
        if (other := hook(module, name, member)) is not None:
            member = other
    return member


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, args)` before every module's `forward`."""
    return add(_global_forward_pre_hooks, hook, False, (ON_CALL, True))


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Call `hook` after every module's `forward`, as `Module.register_forward_hook` does for one."""
    options = (_global_forward_hooks_with_kwargs, with_kwargs), (_global_forward_hooks_always_called, always_call)
    return add(_global_forward_hooks, hook, False, (ON_CALL, True), *options)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """Give every module the deprecated kind of hook that `Module.register_backward_hook` takes."""
    return add(NODE_HOOKS, hook, False, (ON_CALL, True))


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, grad_output)` when the backward pass reaches any module's outputs."""
    return add(_global_backward_pre_hooks, hook, False, (ON_CALL, True))


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` once any module's positional inputs have their gradients."""
    return add(_global_backward_hooks, hook, False, (ON_CALL, True))


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, param)` whenever a module registers one. It may return a replacement."""
    return add(_global_parameter_registration_hooks, hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever a module registers one. It may return a replacement."""
    return add(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, submodule)` whenever a module registers one. It may return a replacement."""
    return add(_global_module_registration_hooks, hook)
