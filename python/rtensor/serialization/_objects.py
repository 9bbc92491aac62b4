"""The state that PyTorch's objects have beyond ours, so that it can use those that we save."""

from __future__ import annotations

import sys
from typing import Any

import rtensor
from rtensor import Generator, Tensor


class SpectralNormSaveHook:
    """PyTorch's two hooks convert state dicts from before its version 1.0, so here they have nothing to do."""

    def __call__(self, *arguments: object) -> None:
        pass


class SpectralNormLoadHook(SpectralNormSaveHook):
    pass


def _edges(conv: Any) -> tuple[int, ...]:
    """A convolution's padding before and after each dimension, the last one first."""
    if isinstance(conv.padding, str):
        spans = zip(conv.dilation, conv.kernel_size, strict=True)
        totals = [step * (size - 1) * (conv.padding == "same") for step, size in spans]
    else:
        totals = [2 * edge for edge in conv.padding]
    return tuple(edge for total in reversed(totals) for edge in (total // 2, total - total // 2))


def _derived_state(module: Any) -> dict[str, Any]:
    nn = rtensor.nn
    if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d):
        return {"transposed": False, "_reversed_padding_repeated_twice": _edges(module)}
    if isinstance(module, nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d):
        return {"transposed": True}
    if isinstance(module, nn.ZeroPad1d | nn.ZeroPad2d | nn.ZeroPad3d):
        return {"value": 0.0}
    if isinstance(module, nn.RNNBase):
        names = [name for layer in module._all_weights for name in layer]
        return {"_flat_weights_names": names, "_flat_weights": [module._parameters.get(name) for name in names]}
    if isinstance(module, nn.TransformerEncoderLayer):
        return {"activation_relu_or_gelu": 0}  # which promises nothing about the activation
    return {}


def reduce(obj: Any, protocol: int) -> tuple[Any, ...] | None:
    """None if the object's own way to pickle will do."""
    if isinstance(obj, Generator):
        return Generator, (obj.device,), (obj.initial_seed(), None, obj.get_state())
    if "rtensor.nn" in sys.modules and isinstance(obj, rtensor.nn.Module) and (derived := _derived_state(obj)):
        match obj.__reduce_ex__(protocol):
            case (build, arguments, dict() as state, *rest):
                return build, arguments, state | derived, *rest
    return None


def _restore_generator(generator: Generator, state: Tensor | tuple[int, int | None, Tensor]) -> None:
    """A plain pickle holds the state alone. PyTorch repeats parts of it in front."""
    generator.set_state(state[-1] if isinstance(state, tuple) else state)


Generator.__setstate__ = _restore_generator  # type: ignore[attr-defined]
