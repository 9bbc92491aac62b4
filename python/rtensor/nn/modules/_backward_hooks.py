"""The backward hooks of one call of a module, which run between a tap on its outputs and a tap on its inputs."""

from __future__ import annotations

import gc
import warnings
import weakref
from collections.abc import Callable
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from rtensor import Tensor
from rtensor.autograd import Function, _endings
from rtensor.nn.modules._global_hooks import Hook, _global_backward_hooks, _global_backward_pre_hooks

if TYPE_CHECKING:
    from rtensor.nn.modules.module import Module

_Grads: TypeAlias = tuple[Tensor | None, ...]
# The attribute in which a module keeps the hooks of calls whose graphs are still alive.
PENDING = "_pending_backward_hooks"


def of(module: Module) -> tuple[list[Hook], list[Hook]]:
    """The hooks to run before the module's part of the pass, and those to run after it."""
    before = [*_global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
    own = () if module._is_full_backward_hook is False else module._backward_hooks.values()
    return before, [*_global_backward_hooks.values(), *own]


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

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> _Grads:
        return tangents[1:]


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


def _holds_a_graph(root: object) -> bool:
    """Whether a computed tensor can be reached from `root`, other than through globals, which live on anyway."""
    seen, waiting = set(), [root]
    while waiting:
        if id(item := waiting.pop()) in seen or issubclass(type(item), type | ModuleType | FrameType):
            continue
        seen.add(id(item))
        if issubclass(type(item), Tensor) and getattr(item, "grad_fn", None) is not None:
            return True
        if type(item) is FunctionType:
            waiting += [*(item.__closure__ or ()), *(item.__defaults__ or ()), *(item.__kwdefaults__ or {}).values()]
        else:
            waiting += gc.get_referents(item)
    return False


class _Hooks:
    """A module with the hooks that it had at one call.

    The collector cannot see through a graph, so a graph that owned these would never be freed if the module or a hook
    kept one of its tensors. The module owns them instead, and leaves them to the graph when it is itself collected,
    unless that would close such a cycle.
    """

    def __init__(self, module: Module, bequest: list[_Hooks]) -> None:
        self.module, self._bequest = module, bequest
        self.before, self.after = of(module)
        if not isinstance(owner := vars(module).get(PENDING), _Pending):
            owner = vars(module)[PENDING] = _Pending()
        owner.add(self)
        self.owner: _Pending | None = owner

    def release(self) -> None:
        if self.owner is not None:
            self.owner.discard(self)
        self.owner = None
        self._bequest.clear()

    def __del__(self) -> None:
        if self.owner is not None and not _holds_a_graph(self):
            self._bequest.append(self)


class _Pending(set[_Hooks]):
    def __reduce__(self) -> tuple[Any, ...]:
        return set, ()  # a copy of the module has no calls


class Call:
    """What the graph keeps of the call."""

    def __init__(self, module: Module) -> None:
        self._bequest: list[_Hooks] = []
        self._borrowed = weakref.ref(_Hooks(module, self._bequest))
        self._name = type(module).__name__
        self._grad_output: _Grads | None = None

    def __del__(self) -> None:
        if hooks := self._borrowed() or next(iter(self._bequest), None):
            hooks.release()

    def _hooks(self) -> _Hooks:
        if hooks := self._borrowed() or next(iter(self._bequest), None):
            return hooks
        raise RuntimeError(
            f"backward hook: expected its {self._name} to be kept until the pass, got one that was freed"
        )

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
        hooks = self._hooks()
        for hook in hooks.before:
            grads = _replaced(grads, hook(hooks.module, grads))
        self._grad_output = grads
        # A pass may stop short of the inputs, and a gradient with a graph of its own may lead back to this call.
        _endings.this_thread.releases.append(self._forget)
        if not self._inputs_need_grad and any(grad is not None for grad in self._on_grad_input((None,) * self._count)):
            raise RuntimeError("backward hook: expected no gradient for inputs that require none, got one")
        return grads

    def _forget(self) -> None:
        self._grad_output = None

    def _on_grad_input(self, grads: _Grads) -> _Grads:
        # A pass can reach the inputs without crossing the outputs, as a second derivative does.
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is not None:
            hooks = self._hooks()
            for hook in hooks.after:
                grads = _replaced(grads, hook(hooks.module, grads, grad_output))
        return grads
