"""Layers that turn sliding windows into columns, and back."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._arguments import Sizes
from rtensor.nn.modules.module import Module

__all__ = ["Fold", "Unfold"]


class Unfold(Module):
    """Turns each window of an image into a column."""

    _repr_format = "kernel_size={kernel_size}, dilation={dilation}, padding={padding}, stride={stride}"

    def __init__(self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(Module):
    """Adds each column to its window of an image of `output_size`."""

    _repr_format = "output_size={output_size}, " + Unfold._repr_format

    def __init__(
        self, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
