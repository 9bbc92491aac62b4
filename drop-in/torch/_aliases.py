"""Gives each module of rtensor a second path under `torch`, and adds the names of the table to it."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import BuiltinFunctionType, FunctionType, ModuleType

import rtensor
from rtensor import _public
from torch import _python_functions
from torch._table import FUNCTORCH, SHORTCUTS, TABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_PARTS = {f"torch.{path}".rstrip("."): part for path, part in TABLE.items()} | {"functorch": FUNCTORCH}
_NAMES = frozenset(dir(rtensor))
_CHILDREN: dict[str, set[str]] = {}
for _path in _PARTS:
    while "." in _path:
        _path, _, _child = _path.rpartition(".")
        _CHILDREN.setdefault(_path, set()).add(_child)


def children(path: str) -> set[str]:
    """The names of the table's modules directly under `path`."""
    return _CHILDREN.get(path, set())


def is_shared(name: str) -> bool:
    """Whether `torch.name` is a name of rtensor, though it may not be loaded yet, or may have been deleted."""
    return not name.startswith("__") and (name in _NAMES or name in vars(rtensor))


def _in_rtensor(path: str) -> bool:
    """Whether a file or a loaded module of rtensor stands at a path under `torch`. Its parent has been imported."""
    ours = f"rtensor{path.removeprefix('torch')}"
    parent = sys.modules.get(ours.rpartition(".")[0])
    return ours in sys.modules or PathFinder.find_spec(ours, getattr(parent, "__path__", [])) is not None


def _rename(value: object, module: str) -> None:
    """Libraries know PyTorch's classes by their `__module__`, and dtypes and shapes print it."""
    if isinstance(value, type | FunctionType | BuiltinFunctionType) and value.__module__ == module:
        value.__module__ = f"torch{module.removeprefix('rtensor')}"


def _fill(module: ModuleType, path: str) -> None:
    """Adds the table's names. The package itself waits until one of its modules is named."""
    for name, value in _PARTS[path].members(path).items() if path in _PARTS else ():
        owner, _, name = name.rpartition(".")
        setattr(getattr(module, owner) if owner else module, name, value)
    if children(path):
        vars(module).setdefault("__path__", [])
    for child in children(path) if path != "torch" else ():
        if not _in_rtensor(f"{path}.{child}"):
            setattr(module, child, _stand_in(f"{path}.{child}"))


def _stand_in(path: str) -> ModuleType:
    module = ModuleType(path, "rtensor does not have this part of PyTorch.")
    module.__spec__ = ModuleSpec(path, None, is_package=bool(children(path)))
    _fill(module, path)
    return sys.modules.setdefault(path, module)


def _adopt(module: ModuleType, name: str) -> None:
    path = f"torch{name.removeprefix('rtensor')}"
    if name == "rtensor.nn.functional":
        _python_functions.replace_in_functional(module)
    if _public.has_pytorchs_path(name):
        for value in list(vars(module).values()):
            _rename(value, name)
    _fill(module, path)
    sys.modules[path] = module


def find(name: str) -> object:
    """An attribute of the package that has not been named before."""
    if name in children("torch"):
        return import_module(f"torch.{name}")
    if name == "__all__":
        return [name for name in sorted({*_NAMES, *SHORTCUTS}) if name[0] != "_" and name not in rtensor._SUBMODULES]
    if name in SHORTCUTS:
        return getattr(import_module(f"torch.{SHORTCUTS[name]}"), name)
    try:
        value = getattr(rtensor, name)
    except AttributeError as error:
        raise AttributeError(str(error).replace("module 'rtensor'", "module 'torch' (rtensor)")) from None
    _rename(value, "rtensor")
    return value


class _Importer:
    """Stands before Python's own finders, which would load a second copy of rtensor's files under `torch`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("torch.") or name == "functorch":
            is_known = name in _PARTS or name in _CHILDREN or _in_rtensor(name)
            return ModuleSpec(name, _Importer) if is_known else None  # type: ignore[arg-type]
        if not name.startswith("rtensor.") or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_adopt(module: ModuleType) -> None:
            execute(module)
            _adopt(module, name)

        spec.loader.exec_module = execute_and_adopt  # type: ignore[method-assign]
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        """The finished module, since another thread takes whatever it finds in `sys.modules`."""
        path = spec.name
        module = import_module(f"rtensor{path.removeprefix('torch')}") if _in_rtensor(path) else _stand_in(path)
        spec.loader_state = module.__spec__
        return module

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """Gives it back its own spec, which Python has just replaced."""
        if module.__spec__ and module.__spec__.loader is _Importer:  # type: ignore[comparison-overlap]
            module.__spec__ = module.__spec__.loader_state


def install(package: ModuleType) -> None:
    """Makes `package` a second name for rtensor: for the modules that are loaded, and for those that will be."""
    _python_functions.replace_in_package()
    vars(package).update({name: value for name, value in vars(rtensor).items() if is_shared(name)})
    vars(package)["torch"] = package  # as in PyTorch, and some code writes `torch.torch.Tensor`
    sys.meta_path.insert(0, _Importer)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "rtensor":
            _adopt(package if module is rtensor else module, name)
