"""Gives classes and functions the public path that users know them by, since pickles record it."""

import sys

from rtensor import _C, _migration

_FUNCTION = type(lambda: None)


def _tie_annotations(cls: type) -> None:
    """`typing.get_type_hints` looks their names up in the class's module, unless they say where else."""
    annotations = vars(cls).get("__annotations__", {})
    for name, hint in annotations.items():
        if isinstance(hint, str) and (typing := sys.modules.get("typing")):  # start-up does not pay for that import
            annotations[name] = typing.ForwardRef(hint, module=cls.__module__, is_class=True)


def has_pytorchs_path(module: str) -> bool:
    """Whether PyTorch has a module at the same path as one of ours, by which pickles may name what it holds."""
    if module in ("rtensor._tensor", "rtensor._utils"):
        return True
    root, *parts = module.split(".")
    is_own = parts and parts[0] in ("array_api", "native", "safetensors", "serialization", "th", "thc")
    return root == "rtensor" and not is_own and not any(part.startswith("_") for part in parts)


def publish(package: str) -> None:
    """Moves the package's public names out of the private modules that define them. It ends each `__init__`."""
    for name, value in list(vars(sys.modules[package]).items()):
        is_own = isinstance(value, (type, _FUNCTION)) and str(value.__module__).startswith(f"{package}._")
        if is_own and not name.startswith("_") and value.__qualname__ == name:
            if isinstance(value, type):
                _tie_annotations(value)
            value.__module__ = package
    _migration.keep_old_paths()


def is_drop_in() -> bool:
    """Whether the drop-in has given the classes their paths under `torch`."""
    return _C.Tensor.__module__ == "torch"
