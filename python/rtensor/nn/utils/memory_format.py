"""Changing the memory format of convolutions' weights alone."""

from __future__ import annotations

from typing import TypeVar

import rtensor
from rtensor.nn.modules.conv import _ConvNd
from rtensor.nn.modules.module import Module

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]

_M = TypeVar("_M", bound=Module)


def _convert(module: _M, rank: int, memory_format: rtensor.memory_format) -> _M:
    for layer in module.modules():
        if isinstance(layer, _ConvNd) and len(layer.kernel_size) == rank:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: _M, memory_format: rtensor.memory_format) -> _M:
    """Give that format to the weight of each `Conv2d` and `ConvTranspose2d` in `module`, in place."""
    return _convert(module, 2, memory_format)


def convert_conv3d_weight_memory_format(module: _M, memory_format: rtensor.memory_format) -> _M:
    """Give that format to the weight of each `Conv3d` and `ConvTranspose3d` in `module`, in place."""
    return _convert(module, 3, memory_format)
