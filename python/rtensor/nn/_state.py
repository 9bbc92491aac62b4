"""The checks that a state dict must pass before a module loads any of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rtensor import Tensor


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def check_state(
    owner: str, current: Mapping[str, Tensor], state_dict: Mapping[str, Any], strict: bool
) -> tuple[IncompatibleKeys, dict[str, Tensor]]:
    """The keys that do not match, and the tensor to load for each one that does. Reports all faults in one error."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected state_dict to be dict-like, got {type(state_dict).__name__}")
    keys = IncompatibleKeys(
        [key for key in current if key not in state_dict], [key for key in state_dict if key not in current]
    )
    faults = []
    for kind, names in zip(("Missing", "Unexpected"), keys, strict=True):
        if strict and names:
            quoted = ", ".join(f'"{name}"' for name in names)
            faults.append(f"{kind} key(s) in state_dict: {quoted}. ")
    sources = {}
    for key, target in current.items():
        if key not in state_dict:
            continue
        source = state_dict[key]
        if not isinstance(source, Tensor):
            faults.append(f'While copying the parameter named "{key}", expected a Tensor, got {type(source).__name__}.')
        elif source.shape == target.shape:
            sources[key] = source
        elif target.dim() == 0 and tuple(source.shape) == (1,):
            sources[key] = source[0]  # old checkpoints hold scalars as vectors
        else:
            faults.append(
                f"size mismatch for {key}: copying a param with shape {source.shape} from checkpoint, "
                f"the shape in current model is {target.shape}."
            )
    if faults:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {owner}:", *faults]))
    return keys, sources
