"""PyTorch's path for each class and function, which is what a checkpoint names, and the way back."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import rtensor
from rtensor import _public
from rtensor.serialization import _errors

Name = tuple[str, str]

# The few names whose path is not PyTorch's: for each of our modules, the modules where PyTorch has them.
_HOMES = {
    "rtensor": {
        "torch._C": "Generator",
        "torch.storage": "TypedStorage UntypedStorage",
        "torch.autograd.grad_mode": "enable_grad inference_mode no_grad set_grad_enabled",
    },
    "rtensor.cuda.amp": {"torch.cuda.amp.grad_scaler": "GradScaler"},
    "rtensor.distributed": {
        "torch.distributed.distributed_c10d": "Backend GroupMember P2POp ProcessGroup ReduceOp Work group"
    },
    "rtensor.futures": {"torch": "Future"},
    "rtensor.library": {"torch._library.custom_ops": "CustomOpDef"},
    "rtensor.optim.adafactor": {"torch.optim": "Adafactor"},
    "rtensor.optim.muon": {"torch.optim": "Muon"},
    "rtensor.profiler.profiler": {"torch._C._profiler": "ProfilerActivity"},
    "rtensor.serialization": {"torch.serialization": "SourceChangeWarning load save", "torch": "PyTorchFileReader"},
    "rtensor.serialization._tensors": {"torch.serialization": "_get_layout"},
    "rtensor.utils.data._utils.fetch": {"torch.utils.data.dataloader": "_DatasetKind"},
    "rtensor.utils.data": {
        "torch.utils.data._utils.collate": "default_collate default_convert",
        "torch.utils.data._utils.worker": "get_worker_info",
        "torch.utils.data.datapipes.datapipe": "DataChunk IterDataPipe MapDataPipe",
        "torch.utils.data.datapipes._decorator": "functional_datapipe",
    },
}

_THEIRS: dict[Name, Name] = {
    (package, name): (home, name)
    for package, homes in _HOMES.items()
    for home, names in homes.items()
    for name in names.split()
}
_OURS = {theirs: ours for ours, theirs in _THEIRS.items()} | {
    ("torch._C", "TensorBase"): ("rtensor", "Tensor"),
    ("torch._C._nn", "log_sigmoid"): ("rtensor.nn.functional", "logsigmoid"),
    ("torch.nn.functional", "_threshold"): ("rtensor.nn.functional", "threshold"),
    ("torch.torch_version", "TorchVersion"): ("builtins", "str"),
}

# PyTorch's compiled functions: the module that offers each group, and what their names start with there.
_COMPILED = {
    "torch._C._nn": ("rtensor.nn.functional", ""),
    "torch._C._fft": ("rtensor.fft", "fft_"),
    "torch._C._linalg": ("rtensor.linalg", "linalg_"),
    "torch._C._special": ("rtensor.special", "special_"),
}
_DESCRIPTIONS = {
    "_rebuild_nested_tensor": "a nested tensor",
    "_rebuild_wrapper_subclass": "a wrapper subclass of Tensor",
}


def is_pytorchs(module: str) -> bool:
    return module.partition(".")[0] == "torch"


def for_pytorch(module: str, name: str) -> Name:
    """What a checkpoint names in place of one of our paths. Any other path stays."""
    outer, dot, inner = name.partition(".")
    ours = f"rtensor{module.removeprefix('torch')}" if is_pytorchs(module) else module  # the drop-in renames classes
    if theirs := _THEIRS.get((ours, outer)):
        return theirs[0], theirs[1] + dot + inner
    if _public.has_pytorchs_path(module):
        return f"torch{module.removeprefix('rtensor')}", name
    return module, name


def resolve(module: str, name: str) -> Any:
    """Our counterpart of what PyTorch has at a path. A file cannot choose a module outside rtensor and its drop-in."""
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):
        return rtensor
    outer, *inner = name.split(".")
    home, prefix = _COMPILED.get(module, (f"rtensor{module.removeprefix('torch')}", ""))
    if module == "torch.cuda" and name.endswith("Storage"):
        home = "rtensor"
    home, outer = _OURS.get((module, outer), (home, outer.removeprefix(prefix)))
    home = home.replace("rtensor", rtensor.Tensor.__module__, 1)  # the drop-in, once imported, has a few more classes
    try:
        return functools.reduce(getattr, [outer, *inner], importlib.import_module(home))
    except (ImportError, AttributeError):
        raise _errors.unsupported(_DESCRIPTIONS.get(name, f"{module}.{name}")) from None
