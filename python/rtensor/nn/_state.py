"""Loading a state dict into a tree of modules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import rtensor
from rtensor import Tensor
from rtensor.nn.parameter import Parameter

if TYPE_CHECKING:
    from rtensor.nn._module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def own_state(module: Module) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def overrides(module: Module, method: str) -> bool:
    return getattr(type(module), method) is not getattr(rtensor.nn.Module, method)


def _write(module: Module, name: str, source: Tensor, assign: bool) -> None:
    target: Any = module._buffers.get(name, module._parameters.get(name))
    if not assign:
        with rtensor.no_grad():
            target.copy_(source)
    elif name in module._buffers:
        setattr(module, name, source)
    else:
        parameter = source if isinstance(source, Parameter) else Parameter(source, requires_grad=False)
        setattr(module, name, parameter.requires_grad_(target.requires_grad))


def load_own(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    metadata: dict[str, Any],
    keys: IncompatibleKeys,
    faults: list[str],
) -> None:
    """Load the module's own tensors, or leave the writes in the list `metadata["deferred"]` if there is one."""
    known = set()
    for name, target in own_state(module):
        known.add(name)
        key = prefix + name
        if key not in state:
            if not module._may_lack(name, metadata.get("version")):
                keys.missing_keys.append(key)
            continue
        source = state[key]
        if not isinstance(source, Tensor):
            faults.append(f'While copying the parameter named "{key}", expected a Tensor, got {type(source).__name__}.')
            continue
        if target.dim() == 0 and tuple(source.shape) == (1,):
            source = source[0]  # old checkpoints hold scalars as vectors
        assign = metadata.get("assign_to_params_buffers", False)
        if source.shape != target.shape:
            faults.append(
                f"size mismatch for {key}: copying a param with shape {source.shape} from checkpoint, "
                f"the shape in current model is {target.shape}."
            )
        elif assign and target.requires_grad and not (source.is_floating_point() or source.is_complex()):
            faults.append(f'While assigning "{key}", expected a dtype that can require grad, got {source.dtype}.')
        elif metadata.get("deferred") is None:
            _write(module, name, source, assign)
        else:
            metadata["deferred"].append(partial(_write, module, name, source, assign))
    if overrides(module, "set_extra_state"):
        known.add(EXTRA_STATE)
        if prefix + EXTRA_STATE in state:
            module.set_extra_state(state[prefix + EXTRA_STATE])
        else:
            keys.missing_keys.append(prefix + EXTRA_STATE)
    children = module._modules.keys()
    for key in state:
        head, dot, _ = key[len(prefix) :].partition(".")
        if key.startswith(prefix) and head not in (children if dot else known):
            keys.unexpected_keys.append(key)


def _watches_loading(module: Module) -> bool:
    hooks = module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks
    return bool(hooks) or overrides(module, "_load_from_state_dict") or overrides(module, "set_extra_state")


def _walk(
    module: Module, prefix: str, state: dict[str, Any], keys: IncompatibleKeys
) -> Iterator[tuple[Module, str, dict[str, Any]]]:
    """Each module with its share of the state, which is divided only after its parent's hooks have edited it."""
    yield module, prefix, state
    shares: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in state.items():
        shares[key[len(prefix) :].partition(".")[0]][key] = value
    for name, child in module._modules.items():
        if child is not None:
            yield from _walk(child, f"{prefix}{name}.", shares[name], keys)
    for hook in list(module._load_state_dict_post_hooks.values()):
        hook(module, keys)


def load(root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected state_dict to be dict-like, got {type(state_dict).__name__}")
    keys = IncompatibleKeys([], [key for key in state_dict if not isinstance(key, str)])
    faults: list[str] = []
    versions = getattr(state_dict, "_metadata", {})
    # Writes wait until everything has been checked, unless the user's code runs in between and expects to see them.
    deferred: list[Callable[[], None]] | None = None if any(map(_watches_loading, root.modules())) else []
    state = {key: value for key, value in state_dict.items() if isinstance(key, str)}
    for module, prefix, share in _walk(root, "", state, keys):
        metadata = {**versions.get(prefix[:-1], {}), "assign_to_params_buffers": assign, "deferred": deferred}
        module._load_from_state_dict(share, prefix, metadata, True, keys.missing_keys, keys.unexpected_keys, faults)
    for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and names:
            quoted = ", ".join(f'"{name}"' for name in names)
            faults.insert(0, f"{kind} key(s) in state_dict: {quoted}. ")
    if faults:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(root).__name__}:", *faults]))
    for write in deferred or ():
        write()
    return keys
