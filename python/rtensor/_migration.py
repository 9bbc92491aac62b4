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
    "rtensor": "_grad_mode _layouts _limits _older_names _random _tensor",
    "rtensor.amp": "_autocast _scaler",
    "rtensor.distributed": "_groups _reduce",
    "rtensor.distributions": "_base _continuous _discrete _gamma _multivariate",
    "rtensor.nn": """_activation _attention _container _convolution _dropout _embedding _hooks _layers _loss _module
        _normalization _padding _parameter_container _pooling _recurrent _reshaping _state _sync_batch_norm
        _transformer""",
    "rtensor.nn.utils": "_parameters _weight_norms",
    "rtensor.optim": "_adam _adaptive _lbfgs _optimizer _sgd",
    "rtensor.optim.lr_scheduler": "_base _cycles _decay _plateau",
}
_OLD_MODULES = {f"{package}.{module}" for package, modules in _PRIVATE.items() for module in modules.split()}
_MOVED = {
    "rtensor._layouts._from_dense": "rtensor:Tensor.to_mkldnn",
    "rtensor._layouts.rebuild": "rtensor._migration:_rebuild_by_function",
    "rtensor._older_names.SVD": "rtensor.return_types:svd",
    "rtensor._tensor.rebuild": "rtensor.serialization:rebuild_tensor",
}


def _rebuild_by_function(cls: Any, make: Callable[..., Any], parts: Sequence[Any], requires_grad: bool) -> Any:
    return cls._make_subclass(cls, make(*parts), requires_grad)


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
    """For the old modules that still exist."""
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

        return ModuleSpec(name, _Importer)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    exec_module = staticmethod(_forward)


sys.meta_path.append(_Importer)
