"""Hooks around an optimiser's step and its state dict."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeAlias

from rtensor.utils.hooks import RemovableHandle

Hook: TypeAlias = Callable[..., Any]
Table: TypeAlias = OrderedDict[int, Hook]

_global_optimizer_pre_hooks: Table = OrderedDict()
_global_optimizer_post_hooks: Table = OrderedDict()
# The thread and optimiser of each step in progress, so that a call of `super().step()` does not run the hooks again.
_stepping: set[tuple[int, int]] = set()


def _add(table: Table, hook: Hook, prepend: bool = False) -> RemovableHandle:
    if not callable(hook):
        raise TypeError(f"Optimizer: expected a hook to be callable, got {type(hook).__name__}")
    handle = RemovableHandle(table)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    return handle


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """`Optimizer.register_step_pre_hook` for every optimiser. It runs before their own hooks."""
    return _add(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """`Optimizer.register_step_post_hook` for every optimiser. It runs after their own hooks."""
    return _add(_global_optimizer_post_hooks, hook)


class _OwnTable:
    """Made on first use, since pickles leave hooks out and wrappers of optimisers skip `__init__`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Table:
        return OrderedDict() if instance is None else vars(instance).setdefault(self.name, OrderedDict())


def _with_hooks(step: Hook) -> Hook:
    @functools.wraps(step)
    def hooked(self: Hooked, *args: Any, **kwargs: Any) -> Any:
        before, after = self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks
        has_hooks = before or after or _global_optimizer_pre_hooks or _global_optimizer_post_hooks
        if not has_hooks or (key := (get_ident(), id(self))) in _stepping:
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in (*_global_optimizer_pre_hooks.values(), *before.values()):
            if (changed := hook(self, args, kwargs)) is not None:
                if not (isinstance(changed, tuple) and len(changed) == 2):
                    raise RuntimeError(f"step: expected a hook to return None or (args, kwargs), got {changed!r}")
                args, kwargs = changed
        _stepping.add(key)
        try:
            result = step(*args, **kwargs)
        finally:
            _stepping.discard(key)
        for hook in (*after.values(), *_global_optimizer_post_hooks.values()):
            hook(self, args, kwargs)
        return result

    vars(hooked)["_hooked_step"] = step
    return hooked


class Hooked:
    """The hooks of an optimiser. They also apply to the `step` of any subclass."""

    _optimizer_step_pre_hooks = _OwnTable()
    _optimizer_step_post_hooks = _OwnTable()
    _optimizer_state_dict_pre_hooks = _OwnTable()
    _optimizer_state_dict_post_hooks = _OwnTable()
    _optimizer_load_state_dict_pre_hooks = _OwnTable()
    _optimizer_load_state_dict_post_hooks = _OwnTable()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        subclass: Any = cls
        if "step" in vars(cls) or not hasattr(subclass.step, "_hooked_step"):
            subclass.step = _with_hooks(subclass.step)

    def _patch_step_function(self) -> None:
        """Wrappers of optimisers call this in place of `__init__`. It covers a `step` given to the class later."""
        if not hasattr(step := type(self).step, "_hooked_step"):  # type: ignore[attr-defined]
            type(self).step = _with_hooks(step)  # type: ignore[attr-defined]

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return other `(args, kwargs)`."""
        return _add(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return _add(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict` reads anything."""
        return _add(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on the result of `state_dict`. It may change that, or return another."""
        return _add(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on a shallow copy of what is to be loaded. It may return another."""
        return _add(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` after `load_state_dict`."""
        return _add(self._optimizer_load_state_dict_post_hooks, hook, prepend)

    def _notify(self, table: Table) -> None:
        for hook in list(table.values()):
            hook(self)

    def _filter(self, table: Table, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in list(table.values()):
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        return state_dict


TABLES = frozenset(name for name, member in vars(Hooked).items() if isinstance(member, _OwnTable))
