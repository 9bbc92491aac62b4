"""What a checkpoint may name when it is not trusted to run code."""

from __future__ import annotations

import _compat_pickle
import importlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import rtensor
from rtensor._creation import TensorType
from rtensor._storage_types import StorageType
from rtensor.serialization import _arrays, _names
from rtensor.serialization._guarded import GuardedUnpickler

# Classes that only hold data.
_STANDARD = {
    (module, name)
    for module, names in {
        "argparse": "Namespace",
        "builtins": "bool bytearray bytes complex dict float frozenset int list set slice str tuple",
        "collections": "Counter OrderedDict defaultdict deque",
        "pathlib": "Path PosixPath PurePosixPath PureWindowsPath",
        "pathlib._local": "PosixPath PurePosixPath PureWindowsPath",
        "types": "SimpleNamespace",
    }.items()
    for name in names.split()
}
_REBUILT = """device_tensor_from_cpu_tensor device_tensor_from_numpy grouped_tensor meta_tensor_no_storage parameter
    parameter_with_state qtensor sparse_tensor tensor tensor_v2 tensor_v3"""
_PYTORCHS = {
    ("torch", "device"),
    ("torch", "Size"),
    ("torch", "Tensor"),
    ("torch._C", "Generator"),
    ("torch._tensor", "_rebuild_from_type_v2"),
    *(("torch._utils", f"_rebuild_{kind}") for kind in _REBUILT.split()),
    ("torch.nn.parameter", "Parameter"),
    ("torch.nn.utils.rnn", "PackedSequence"),
    ("torch.nn.utils.spectral_norm", "SpectralNormLoadStateDictPreHook"),
    ("torch.nn.utils.spectral_norm", "SpectralNormStateDictHook"),
    ("torch.serialization", "_get_layout"),
    ("torch.storage", "UntypedStorage"),
    ("torch.torch_version", "TorchVersion"),
}
_CONSTANTS = (
    *(rtensor.dtype, rtensor.quantized_dtype, rtensor.layout, rtensor.memory_format, rtensor.qscheme),
    *(StorageType, TensorType),
)

_added: list[Any] = []
_scoped: list[list[Any]] = []


def _path_of(entry: Any) -> tuple[Any, str]:
    if isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str):
        return entry
    if not hasattr(entry, "__qualname__"):
        raise TypeError(f"safe_globals: expected a class, a function, or a pair of one and its path, got {entry!r}")
    owner = getattr(entry, "__objclass__", entry)
    return entry, f"{owner.__module__}.{entry.__qualname__}"


def _checked(entries: Iterable[Any]) -> list[Any]:
    entries = list(entries)
    for entry in entries:
        _path_of(entry)
    return entries


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` call these classes and functions. An entry may be a pair of one and the path that files give it."""
    _added.extend(entry for entry in _checked(safe_globals) if entry not in _added)


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` and the open `safe_globals` blocks have allowed."""
    return list(dict.fromkeys(entry for entries in (_added, *_scoped) for entry in entries))


def clear_safe_globals() -> None:
    """Take back all that has been allowed."""
    for entries in (_added, *_scoped):
        entries.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for the length of a `with` block."""
    _scoped.append(entries := _checked(safe_globals))
    try:
        yield
    finally:
        _scoped.remove(entries)


def _encode(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes, and spells them as text."""
    if encoding != "latin1":
        raise ValueError(f"expected bytes spelled in latin1, got {encoding!r}")
    return text.encode("latin1")


_REPLACED = {("_codecs", "encode"): _encode, **_arrays.FUNCTIONS}


def current_name(module: str, name: str) -> _names.Name:
    """Protocol 2 writes the names of Python 2."""
    return _compat_pickle.NAME_MAPPING.get((module, name), (_compat_pickle.IMPORT_MAPPING.get(module, module), name))


class WeightsUnpickler(GuardedUnpickler):
    """Admits data, and what the caller has allowed."""

    def __init__(self, file: IO[bytes], find_pytorchs: Callable[[str, str], Any], **options: Any) -> None:
        super().__init__(file, **options)
        self.find_pytorchs = find_pytorchs
        self.allowed = {path: value for value, path in map(_path_of, get_safe_globals())}
        self.ran_other_code = False

    def _is_data(self, module: str, name: str) -> bool:
        if (module, name) in _PYTORCHS:
            return True
        if module == "torch.return_types":
            return name.isidentifier() and name in dir(rtensor.return_types)
        return isinstance(_names.resolve(module, name), _CONSTANTS)

    def find_class(self, module: str, name: str) -> Any:
        key = module, name = current_name(module, name)
        if key in _REPLACED:
            return _REPLACED[key]
        if key in _STANDARD:
            return getattr(importlib.import_module(module), name)
        if f"{module}.{name}" in self.allowed:
            self.ran_other_code = True
            return self.allowed[f"{module}.{name}"]
        if key in _arrays.CLASSES:
            return _arrays.CLASSES[key]
        if _names.is_pytorchs(module):
            if self._is_data(module, name):
                return self.find_pytorchs(module, name)
            if any(_names.resolve(module, name) is value for value in self.allowed.values()):
                self.ran_other_code = True
                return self.find_pytorchs(module, name)
        raise pickle.UnpicklingError(
            f"load: expected only data, got {module}.{name}, which could run code; if you trust the file, pass "
            "weights_only=False, or allow that name with rtensor.serialization.add_safe_globals"
        )

    def check_state(self, target: object, state: object) -> None:
        super().check_state(target, state)
        if "numpy.dtype" not in self.allowed:
            _arrays.check_state(target, state)
