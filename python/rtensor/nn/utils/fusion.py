"""Folding a batch norm's running statistics into the layer before it, for inference."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from rtensor import Tensor
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter
from rtensor.nn.utils._weight_norms import widened

__all__ = ["fuse_conv_bn_eval", "fuse_conv_bn_weights", "fuse_linear_bn_eval", "fuse_linear_bn_weights"]

_M = TypeVar("_M", bound=Module)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one convolution that does the work of both. `transpose` is for a transposed one."""
    scale = (widened(bn_rv) + bn_eps).rsqrt()
    scale = scale if bn_w is None else scale * bn_w
    bias = (-bn_rm if conv_b is None else widened(conv_b) - bn_rm) * scale
    bias = bias if bn_b is None else bias + bn_b
    window = [1] * (conv_w.dim() - 2)
    if transpose:  # its weight is (groups * inputs, outputs of a group, ...)
        scale = scale.view(-1, 1, conv_w.shape[1], *window)
        weight = (conv_w.unflatten(0, (len(scale), -1)) * scale).flatten(0, 1)
    else:
        weight = conv_w * scale.view(-1, 1, *window)
    fused_bias = Parameter(
        bias.to((conv_w if conv_b is None else conv_b).dtype), conv_b is not None and conv_b.requires_grad
    )
    return Parameter(weight.to(conv_w.dtype), conv_w.requires_grad), fused_bias


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one linear layer that does the work of both."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def _fused(operation: str, layer: _M, bn: Any, outputs: int, transpose: bool) -> _M:
    if layer.training or bn.training:
        raise AssertionError(f"{operation}: expected modules in evaluation mode, got one in training")
    if bn.running_mean is None or bn.running_var is None:
        raise AssertionError(f"{operation}: expected a batch norm with running statistics, got one without")
    if bn.num_features not in (1, outputs):
        raise AssertionError(f"{operation}: expected a batch norm of {outputs} features, got {bn.num_features}")
    statistics = bn.running_mean.expand(outputs), bn.running_var.expand(outputs), bn.eps
    fused = copy.deepcopy(layer)
    fused.weight, fused.bias = fuse_conv_bn_weights(
        layer.weight, layer.bias, *statistics, bn.weight, bn.bias, transpose
    )
    return fused


def fuse_conv_bn_eval(conv: _M, bn: Module, transpose: bool = False) -> _M:
    """A copy of `conv` that computes `bn(conv(x))`. Both must be in evaluation mode."""
    return _fused("fuse_conv_bn_eval", conv, bn, conv.out_channels, transpose or conv.transposed)


def fuse_linear_bn_eval(linear: _M, bn: Module) -> _M:
    """A copy of `linear` that computes `bn(linear(x))`. Both must be in evaluation mode."""
    return _fused("fuse_linear_bn_eval", linear, bn, linear.out_features, False)
