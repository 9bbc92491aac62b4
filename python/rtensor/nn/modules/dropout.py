"""Layers that drop elements or whole channels at random, in training only."""

from __future__ import annotations

from collections.abc import Callable

from rtensor import Tensor
from rtensor.nn.modules._arguments import in_functional, probability
from rtensor.nn.modules.module import Module

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Module):
    _function: Callable[..., Tensor]
    _repr_format = "p={p}, inplace={inplace}"

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = probability(self, p), inplace

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.p, self.training, self.inplace)


class Dropout(_DropoutNd):
    """Zeroes each element with probability `p` and divides the others by `1 - p`."""

    _function = in_functional("dropout")


class Dropout1d(_DropoutNd):
    """Dropout of whole channels of sequences."""

    _function = in_functional("dropout1d")


class Dropout2d(_DropoutNd):
    """Dropout of whole channels of images."""

    _function = in_functional("dropout2d")


class Dropout3d(_DropoutNd):
    """Dropout of whole channels of volumes."""

    _function = in_functional("dropout3d")


class AlphaDropout(_DropoutNd):
    """Dropout that keeps the mean and variance of a SELU's output."""

    _function = in_functional("alpha_dropout")


class FeatureAlphaDropout(_DropoutNd):
    """`AlphaDropout` of whole channels."""

    _function = in_functional("feature_alpha_dropout")
