"""The gradients of convolutions as plain functions, for the `backward` of a custom function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import rtensor
from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._arguments import Sizes

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]


def _transposed(linear: Callable[[Tensor], Tensor], size: Sequence[int], other: Tensor, grad_output: Tensor) -> Tensor:
    """The gradient of a linear function, which is the same at every point."""
    is_recorded = rtensor.is_grad_enabled() and (other.requires_grad or grad_output.requires_grad)
    with rtensor.inference_mode(False), rtensor.enable_grad():
        point = other.new_zeros(size, requires_grad=True)
        return rtensor.autograd.grad(linear(point), point, grad_output, create_graph=is_recorded)[0]


def conv1d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv1d` for an input of that size."""
    options = None, stride, padding, dilation, groups
    return _transposed(lambda input: functional.conv1d(input, weight, *options), input_size, weight, grad_output)


def conv1d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv1d` for a weight of that size."""
    options = None, stride, padding, dilation, groups
    return _transposed(lambda weight: functional.conv1d(input, weight, *options), weight_size, input, grad_output)


def conv2d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv2d` for an input of that size."""
    options = None, stride, padding, dilation, groups
    return _transposed(lambda input: functional.conv2d(input, weight, *options), input_size, weight, grad_output)


def conv2d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv2d` for a weight of that size."""
    options = None, stride, padding, dilation, groups
    return _transposed(lambda weight: functional.conv2d(input, weight, *options), weight_size, input, grad_output)


def conv3d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv3d` for an input of that size."""
    options = None, stride, padding, dilation, groups
    return _transposed(lambda input: functional.conv3d(input, weight, *options), input_size, weight, grad_output)


def conv3d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv3d` for a weight of that size."""
    options = None, stride, padding, dilation, groups
    return _transposed(lambda weight: functional.conv3d(input, weight, *options), weight_size, input, grad_output)
