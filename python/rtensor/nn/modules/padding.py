"""Padding layers. `padding` is one number for all sides, or a pair for each dimension, the last one first."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._arguments import Sizes, per_dim
from rtensor.nn.modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Pad(Module):
    _rank: int
    _mode = "constant"
    _repr_format = "{padding}"

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_dim(padding, 2 * self._rank)

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self._mode)


class _ConstantPadNd(_Pad):
    _repr_format = "padding={padding}, value={value}"

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self._mode, self.value)


class _ZeroPadNd(_Pad):
    def _derived_state(self) -> dict[str, object]:
        return {"value": 0.0}


class ZeroPad1d(_ZeroPadNd):
    """Pads sequences with zeros."""

    _rank = 1


class ZeroPad2d(_ZeroPadNd):
    """Pads images with zeros."""

    _rank = 2


class ZeroPad3d(_ZeroPadNd):
    """Pads volumes with zeros."""

    _rank = 3


class ConstantPad1d(_ConstantPadNd):
    """Pads sequences with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads images with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads volumes with `value`."""

    _rank = 3


class ReflectionPad1d(_Pad):
    """Pads sequences with their mirror image."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads images with their mirror image."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads volumes with their mirror image."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads sequences by repeating their edges."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads images by repeating their edges."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads volumes by repeating their edges."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads sequences by wrapping around."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads images by wrapping around."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads volumes by wrapping around."""

    _rank, _mode = 3, "circular"
