"""PyTorch's path for each class and function, which is what a checkpoint names, and the way back."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import rtensor
from rtensor import _public
from rtensor.serialization import _errors, _objects, _tensors

Name = tuple[str, str]

# The functions and classes that only checkpoints use.
STAND_INS: dict[Name, Any] = {
    ("torch._utils", "_rebuild_tensor"): _tensors.early_tensor,
    ("torch._utils", "_rebuild_tensor_v2"): _tensors.tensor,
    ("torch._utils", "_rebuild_tensor_v3"): _tensors.tensor_of_dtype,
    ("torch._utils", "_rebuild_meta_tensor_no_storage"): _tensors.meta_tensor,
    ("torch._utils", "_rebuild_qtensor"): _tensors.quantized,
    ("torch._utils", "_rebuild_sparse_tensor"): _tensors.sparse,
    ("torch._utils", "_rebuild_parameter"): _tensors.parameter,
    ("torch._utils", "_rebuild_parameter_with_state"): _tensors.parameter_with_state,
    ("torch._tensor", "_rebuild_from_type_v2"): _tensors.of_type,
    ("torch.serialization", "_get_layout"): _tensors.layout,
    ("torch.nn.utils.spectral_norm", "SpectralNormStateDictHook"): _objects.SpectralNormSaveHook,
    ("torch.nn.utils.spectral_norm", "SpectralNormLoadStateDictPreHook"): _objects.SpectralNormLoadHook,
}


# The few classes whose path is not PyTorch's: for each of our modules, the modules where PyTorch has them.
_HOMES = {
    "rtensor": {
        "torch._C": "Generator",
        "torch.storage": "TypedStorage UntypedStorage",
        "torch.autograd.grad_mode": "enable_grad inference_mode no_grad set_grad_enabled",
    },
    "rtensor.cuda.amp": {"torch.cuda.amp.grad_scaler": "GradScaler"},
    "rtensor.distributed": {
        "torch.distributed.distributed_c10d": "Backend GroupMember ProcessGroup ReduceOp Work group"
    },
    "rtensor.library": {"torch._library.custom_ops": "CustomOpDef"},
    "rtensor.optim.adafactor": {"torch.optim": "Adafactor"},
    "rtensor.optim.muon": {"torch.optim": "Muon"},
    "rtensor.profiler.profiler": {"torch._C._profiler": "ProfilerActivity"},
    "rtensor.utils.data": {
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
    ("torch.torch_version", "TorchVersion"): ("builtins", "str"),
}
_THEIRS |= {(value.__module__, value.__qualname__): name for name, value in STAND_INS.items()}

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
    """Our counterpart of what PyTorch has at a path. A file cannot choose a module outside rtensor."""
    if (module, name) in STAND_INS:
        return STAND_INS[module, name]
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
