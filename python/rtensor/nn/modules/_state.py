"""Loading a state dict into a tree of modules."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import rtensor
from rtensor import Tensor, _layouts, _ops
from rtensor.nn.modules._writes import Slot, Writes, is_same_view
from rtensor.nn.parameter import is_lazy

if TYPE_CHECKING:
    from rtensor.nn.modules.module import Module

EXTRA_STATE = "_extra_state"
_ASSIGN = "assign_to_params_buffers"


class _IncompatibleKeys(NamedTuple):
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


def stored(tensor: Tensor) -> Tensor:
    """A weight from `quantize_` is stored as plain bytes, which any format can hold."""
    return _ops._grouped_bytes(tensor) if tensor._bits else tensor.detach()


def _is_stored_weight(source: Tensor, target: Tensor) -> bool:
    return source.dtype is rtensor.uint8 and source.dim() == 1 and target.dim() == 2 and target.is_floating_point()


def overrides(module: Module, method: str) -> bool:
    return getattr(type(module), method) is not getattr(rtensor.nn.Module, method)


class _Metadata(dict[str, Any]):
    """A module's `local_metadata`, which carries the load's writes through any override of `_load_from_state_dict`."""

    writes: Writes
    may_wait: bool


def load_own(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    metadata: dict[str, Any],
    keys: _IncompatibleKeys,
    faults: list[str],
) -> None:
    """Load the module's own tensors. Libraries also get here outside `load`, with metadata of their own."""
    assign = metadata.get(_ASSIGN, False)
    writes = metadata.writes if isinstance(metadata, _Metadata) else Writes(module, recurse=False)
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
        if is_lazy(source) or is_lazy(target):
            if not (is_lazy(source) and is_lazy(target)):
                side = "checkpoint" if is_lazy(source) else "model"
                faults.append(f'While copying the parameter named "{key}", expected a shape, got none in the {side}.')
            continue
        if _is_stored_weight(source, target):
            try:
                is_own_kind = source.is_meta and target._bits and source.numel() == target.nbytes
                source = target.detach().to("meta") if is_own_kind else _ops._from_grouped_bytes(source)
            except (RuntimeError, ValueError) as error:
                faults.append(f'While copying the parameter named "{key}", {str(error).partition(": ")[2]}.')
                continue
        if target.dim() == 0 and tuple(source.shape) == (1,):
            source = source[0]  # old checkpoints hold scalars as vectors
        if source.shape != target.shape:
            faults.append(
                f"size mismatch for {key}: copying a param with shape {source.shape} from checkpoint, "
                f"the shape in current model is {target.shape}."
            )
        elif assign and target.requires_grad and not (source.is_floating_point() or source.is_complex()):
            faults.append(f'While assigning "{key}", expected a dtype that can require grad, got {source.dtype}.')
        elif source.is_meta and not (assign or target.is_meta):
            faults.append(f'While copying the parameter named "{key}", expected values, got a meta tensor.')
        else:
            if target.is_meta and not (assign or source.is_meta):
                advice = "pass assign=True, or call to_empty() first"
                warnings.warn(f'load_state_dict: copying "{key}" to a meta tensor is a no-op; {advice}', stacklevel=2)
            writes.add(Slot(module, name), key, source, assign)
    if not (isinstance(metadata, _Metadata) and metadata.may_wait):
        writes.flush(is_last=not isinstance(metadata, _Metadata))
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


def _has_storage(value: object) -> bool:
    return isinstance(value, Tensor) and not is_lazy(value) and _layouts.is_plain(value)


def _apart_from(root: Module, state: dict[str, Any]) -> dict[str, Any]:
    """With copies of the tensors that an earlier write could change, as when two of the model's own are swapped."""
    own = dict[str, Tensor](root.named_parameters(remove_duplicate=False)) | dict(
        root.named_buffers(remove_duplicate=False)
    )
    own = {key: stored(x) if not is_lazy(x) and x._bits else x for key, x in own.items()}
    own = {key: tensor for key, tensor in own.items() if _has_storage(tensor)}
    storages = {tensor.untyped_storage()._cdata for tensor in own.values()}

    def is_exposed(key: str, value: Any) -> bool:
        is_shared = _has_storage(value) and value.untyped_storage()._cdata in storages
        return is_shared and not (key in own and is_same_view(own[key], value))

    return {key: value.detach().clone() if is_exposed(key, value) else value for key, value in state.items()}


class _Loading:
    def __init__(self, root: Module, state_dict: Mapping[str, Any], assign: bool) -> None:
        self.keys = _IncompatibleKeys([], [key for key in state_dict if not isinstance(key, str)])
        self.faults: list[str] = []
        self.versions, self.writes, self.assign = getattr(state_dict, "_metadata", None) or {}, Writes(root), assign

    def visit(self, module: Module, prefix: str, state: dict[str, Any]) -> None:
        metadata = _Metadata(self.versions.get(prefix[:-1], {}))
        metadata.pop(_ASSIGN, None)  # PyTorch leaves it in a state dict that it has once assigned
        if self.assign:
            metadata[_ASSIGN] = True
        metadata.writes = self.writes
        has_extra_state = overrides(module, "set_extra_state")
        is_watched = module._load_state_dict_pre_hooks or overrides(module, "_load_from_state_dict")
        metadata.may_wait = not (is_watched or has_extra_state)
        if not metadata.may_wait:
            self.writes.keep(module)
        if has_extra_state:
            self.writes.keep_extra_state(module)
        module._load_from_state_dict(state, prefix, metadata, True, *self.keys, self.faults)
        # The state is divided only now, since a hook may have edited it.
        shares: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in state.items():
            shares[key[len(prefix) :].partition(".")[0]][key] = value
        for name, child in module._modules.items():
            if child is not None:
                self.visit(child, f"{prefix}{name}.", shares[name])
        for hook in list(module._load_state_dict_post_hooks.values()):
            self.writes.keep(module)
            hook(module, self.keys)


def load(root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected state_dict to be dict-like, got {type(state_dict).__name__}")
    loading = _Loading(root, state_dict, assign)
    keys, faults, writes = loading.keys, loading.faults, loading.writes
    state = {key: value for key, value in state_dict.items() if isinstance(key, str)}
    try:
        loading.visit(root, "", state if assign else _apart_from(root, state))
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if strict and names:
                quoted = ", ".join(f'"{name}"' for name in names)
                faults.insert(0, f"{kind} key(s) in state_dict: {quoted}. ")
        if faults:
            raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(root).__name__}:", *faults]))
        writes.flush(is_last=True)
    except BaseException:
        writes.undo()
        raise
    return keys
