"""Pooling layers. A `stride` of None is the size of the window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._arguments import Sizes, in_functional, per_dim
from rtensor.nn.modules.module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    _function: Callable[..., Tensor]
    _repr_format = "kernel_size={kernel_size}, stride={stride}, padding={padding}"

    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, rank: int | None = None) -> None:
        super().__init__()
        sizes = kernel_size, kernel_size if stride is None else stride, padding
        # Some of PyTorch's pools keep these as they were given, and others as tuples.
        self.kernel_size, self.stride, self.padding = (size if rank is None else per_dim(size, rank) for size in sizes)


class _MaxPoolNd(_Pool):
    _repr_format = _Pool._repr_format + ", dilation={dilation}, ceil_mode={ceil_mode}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        return self._function(
            input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices
        )


class MaxPool1d(_MaxPoolNd):
    """The greatest element of each window of sequences, and its position if `return_indices`."""

    _function = in_functional("max_pool1d")


class MaxPool2d(_MaxPoolNd):
    """The greatest element of each window of images, and its position if `return_indices`."""

    _function = in_functional("max_pool2d")


class MaxPool3d(_MaxPoolNd):
    """The greatest element of each window of volumes, and its position if `return_indices`."""

    _function = in_functional("max_pool3d")


class _MaxUnpoolNd(_Pool):
    _rank: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__(kernel_size, stride, padding, self._rank)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return self._function(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts pooled maxima back at their positions, in sequences of zeros."""

    _rank = 1
    _function = in_functional("max_unpool1d")


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts pooled maxima back at their positions, in images of zeros."""

    _rank = 2
    _function = in_functional("max_unpool2d")


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts pooled maxima back at their positions, in volumes of zeros."""

    _rank = 3
    _function = in_functional("max_unpool3d")


class _AvgPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._function(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of sequences."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        _Pool.__init__(self, kernel_size, stride, padding, 1)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AvgPool2d(_AvgPoolNd):
    """The mean of each window of images."""

    _function = in_functional("avg_pool2d")


class AvgPool3d(_AvgPoolNd):
    """The mean of each window of volumes."""

    _function = in_functional("avg_pool3d")


class _LPPoolNd(Module):
    _function: Callable[..., Tensor]
    _repr_format = "norm_type={norm_type}, kernel_size={kernel_size}, stride={stride}, ceil_mode={ceil_mode}"

    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool1d(_LPPoolNd):
    """Computes `sum(x ** norm_type) ** (1 / norm_type)` over each window of sequences."""

    _function = in_functional("lp_pool1d")


class LPPool2d(_LPPoolNd):
    """Computes `sum(x ** norm_type) ** (1 / norm_type)` over each window of images."""

    _function = in_functional("lp_pool2d")


class LPPool3d(_LPPoolNd):
    """Computes `sum(x ** norm_type) ** (1 / norm_type)` over each window of volumes."""

    _function = in_functional("lp_pool3d")


class _AdaptivePool(Module):
    _function: Callable[..., Tensor]
    _repr_format = "output_size={output_size}"

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def _sizes(self, input: Tensor) -> Any:
        """None keeps the input's size."""
        if not isinstance(sizes := self.output_size, Sequence):
            return sizes
        return [input.size(dim) if size is None else size for dim, size in enumerate(sizes, -len(sizes))]

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self._sizes(input))


class _AdaptiveAvgPoolNd(_AdaptivePool):
    """Libraries recognise the three by this base."""


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages sequences down to `output_size`."""

    _function = in_functional("adaptive_avg_pool1d")


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages images down to `output_size`."""

    _function = in_functional("adaptive_avg_pool2d")


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages volumes down to `output_size`."""

    _function = in_functional("adaptive_avg_pool3d")


class _AdaptiveMaxPoolNd(_AdaptivePool):
    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return self._function(input, self._sizes(input), self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max pooling of sequences, with windows chosen to give `output_size`."""

    _function = in_functional("adaptive_max_pool1d")


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max pooling of images, with windows chosen to give `output_size`."""

    _function = in_functional("adaptive_max_pool2d")


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max pooling of volumes, with windows chosen to give `output_size`."""

    _function = in_functional("adaptive_max_pool3d")


class _FractionalMaxPool(Module):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        name, rank = type(self).__name__, self._rank
        if (output_size is None) == (output_ratio is None):
            raise ValueError(
                f"{name}: expected one of output_size and output_ratio, got {output_size} and {output_ratio}"
            )
        self.kernel_size, self.return_indices = per_dim(kernel_size, rank), return_indices
        if min(self.kernel_size) <= 0:
            raise ValueError(f"{name}: expected a positive kernel_size, got {kernel_size}")
        self.output_size = None if output_size is None else per_dim(output_size, rank)
        self.output_ratio = None if output_ratio is None else per_dim(output_ratio, rank)
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"{name}: expected an output_ratio between 0 and 1, got {output_ratio}")
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        pool = getattr(functional, f"fractional_max_pool{self._rank}d")
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return pool(input, *sizes, self.return_indices, _random_samples=self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    """The greatest element of each window of images, with random steps that give the size or ratio asked for."""

    _rank = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    """The greatest element of each window of volumes, with random steps that give the size or ratio asked for."""

    _rank = 3
