"""Opens pickles of format version 1, which name private modules. Nothing else depends on those names."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The private modules of each package. What they held is now under the package's own name, or in `_MOVED`.
_PRIVATE = {
    "rtensor": "_checkpoint _creation _grad_mode _layouts _limits _older_names _random _size _tensor",
    "rtensor._checkpoint": "reading writing",
    "rtensor.amp": "_autocast _scaler",
    "rtensor.autograd": "_function _passes",
    "rtensor.cuda": "_devices",
    "rtensor.distributed": "_collectives _groups _reduce",
    "rtensor.distributions": "_base _continuous _discrete _gamma _multivariate",
    "rtensor.nn": """_activation _attention _container _convolution _dropout _embedding _hooks _layers _loss _module
        _normalization _padding _parameter_container _pooling _recurrent _reshaping _state _sync_batch_norm
        _transformer""",
    "rtensor.nn.utils": "_parameters _weight_norms",
    "rtensor.optim": "_adam _adaptive _lbfgs _optimizer _sgd",
    "rtensor.optim.lr_scheduler": "_base _cycles _decay _plateau",
    "rtensor.utils.data": "_collate _workers",
}
_OLD_MODULES = {f"{package}.{module}" for package, modules in _PRIVATE.items() for module in modules.split()}
_MOVED = {
    "rtensor._layouts._from_dense": "rtensor:Tensor.to_mkldnn",
    "rtensor._layouts.rebuild": "rtensor._migration:_rebuild_by_function",
    "rtensor._older_names.SVD": "rtensor.return_types:svd",
    "rtensor._tensor.rebuild": "rtensor.serialization:rebuild_tensor",
    "rtensor.nn._hooks.Hook": "rtensor._migration:_HookRecord",
    "rtensor.nn._state.IncompatibleKeys": "rtensor.nn.modules.module:_IncompatibleKeys",
    "rtensor.nn.utils._weight_norms._SpectralNorm": "rtensor.nn.utils:SpectralNorm",
    "rtensor.nn.utils._weight_norms._WeightNorm": "rtensor.nn.utils:WeightNorm",
    "rtensor.nn._hooks.RemovableHandle": "rtensor._migration:_rebuild_handle",
}


def _rebuild_by_function(cls: Any, make: Callable[..., Any], parts: Sequence[Any], requires_grad: bool) -> Any:
    return cls._make_subclass(cls, make(*parts), requires_grad)


def _rebuild_handle(hooks: dict[int, Any], key: int) -> Any:
    from rtensor.utils.hooks import RemovableHandle

    handle = RemovableHandle.__new__(RemovableHandle)
    handle.__setstate__((hooks, key))
    return handle


class _HookRecord:
    """What a module's tables held for each hook."""

    function: Any
    with_kwargs: bool
    always_call: bool

    def __new__(cls, function: Any, with_kwargs: bool, always_call: bool) -> _HookRecord:
        record = super().__new__(cls)
        record.function, record.with_kwargs, record.always_call = function, with_kwargs, always_call
        return record


def _upgrade_hooks(module: Any) -> None:
    """Each keeps its key, for the sake of its handle."""
    from rtensor.nn.modules import _hooks

    for name in _hooks.TABLES:
        table = vars(module)[name]
        for key, record in list(table.items()):
            if isinstance(record, _HookRecord):
                hook = record.function
                table[key] = _hooks._WrappedHook(hook, module) if name == "_load_state_dict_pre_hooks" else hook
                if record.with_kwargs:
                    vars(module)[f"{name}_with_kwargs"][key] = True
                if record.always_call:
                    module._forward_hooks_always_called[key] = True
                if name == "_backward_hooks":
                    module._is_full_backward_hook = True
                if type(hook).__name__ == "SpectralNorm" and "iterations" in vars(hook):
                    hook.n_power_iterations = vars(hook).pop("iterations")


def upgrade_module(module: Any) -> None:
    """For one that has just been given its pickled attributes. It held each member twice, and had fewer tables."""
    state = vars(module)
    if "_is_full_backward_hook" in state or "_modules" not in state:
        return
    from rtensor.nn.modules import Linear, MultiheadAttention
    from rtensor.nn.modules.linear import NonDynamicallyQuantizableLinear
    from rtensor.nn.modules.module import _fresh_state

    if isinstance(module, MultiheadAttention) and type(state["_modules"].get("out_proj")) is Linear:
        state["_modules"]["out_proj"].__class__ = NonDynamicallyQuantizableLinear
    state.update(_fresh_state() | state)
    for name in (*state["_parameters"], *state["_buffers"], *state["_modules"]):
        state.pop(name, None)
    _upgrade_hooks(module)


def upgrade_after_setstate(cls: type) -> None:
    """A subclass's `__setstate__` may fill `__dict__` by itself, since `Module` had none that it could call."""
    if callable(set_state := vars(cls).get("__setstate__")):
        from functools import wraps

        @wraps(set_state)
        def __setstate__(self: Any, state: Any) -> None:
            set_state(self, state)
            upgrade_module(self)

        cls.__setstate__ = __setstate__  # type: ignore[attr-defined]


def _forward(module: ModuleType) -> None:
    """Sends what an old module no longer defines to its present place."""
    path = module.__name__

    def find(name: str) -> Any:
        if not name.startswith("__"):
            from pkgutil import resolve_name

            try:
                return resolve_name(_MOVED.get(f"{path}.{name}", f"{path.rpartition('.')[0]}:{name}"))
            except AttributeError:
                pass
        raise AttributeError(f"module {path!r} has no attribute {name!r}")

    vars(module).setdefault("__getattr__", find)


def keep_old_paths() -> None:
    """For the old modules that still exist, and the old packages that are now plain modules."""
    for path in _PRIVATE:
        if module := sys.modules.get(path):
            vars(module).setdefault("__path__", [])
    for path in _OLD_MODULES:
        if module := sys.modules.get(path):
            _forward(module)


class _Importer:
    """For those that are gone. It is asked only about modules that no file provides."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, _Importer, is_package=name in _PRIVATE)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    exec_module = staticmethod(_forward)


sys.meta_path.append(_Importer)
