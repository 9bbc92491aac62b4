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


class ConstantPad1d(_ConstantPadNd):
    """Pads sequences with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads images with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads volumes with `value`."""

    _rank = 3


class _ZeroPadNd(_ConstantPadNd):
    _repr_format = "{padding}"
    value = 0.0  # older pickles do not hold it

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads sequences with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads images with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads volumes with zeros."""


class _ReflectionPadNd(_Pad):
    _mode = "reflect"


class ReflectionPad1d(_ReflectionPadNd):
    """Pads sequences with their mirror image."""

    _rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads images with their mirror image."""

    _rank = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Pads volumes with their mirror image."""

    _rank = 3


class _ReplicationPadNd(_Pad):
    _mode = "replicate"


class ReplicationPad1d(_ReplicationPadNd):
    """Pads sequences by repeating their edges."""

    _rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads images by repeating their edges."""

    _rank = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Pads volumes by repeating their edges."""

    _rank = 3


class _CircularPadNd(_Pad):
    _mode = "circular"


class CircularPad1d(_CircularPadNd):
    """Pads sequences by wrapping around."""

    _rank = 1


class CircularPad2d(_CircularPadNd):
    """Pads images by wrapping around."""

    _rank = 2


class CircularPad3d(_CircularPadNd):
    """Pads volumes by wrapping around."""

    _rank = 3
