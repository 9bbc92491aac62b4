"""Convolutions and transposed convolutions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._arguments import (
    Device,
    DType,
    Sizes,
    changed_settings,
    check_rank,
    hand_down_init,
    in_functional,
    one_of,
    per_dim,
)
from rtensor.nn.modules.linear import LazyWeighted, Weighted

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]


class _ConvNd(Weighted):
    _rank = 1  # how many dimensions a single number stands for
    _function: Callable[..., Tensor]
    transposed: bool
    _repr_format = "{in_channels}, {out_channels}, kernel_size={kernel_size}, stride={stride}"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{type(self).__name__}: expected a positive number of groups that divides both "
                f"{in_channels} input and {out_channels} output channels, got {groups}"
            )
        kernel_size = per_dim(kernel_size, self._rank)
        channels = (in_channels, out_channels // groups) if transposed else (out_channels, in_channels // groups)
        super().__init__()
        self._make_weights((*channels, *kernel_size), out_channels, bias, device, dtype)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.transposed = kernel_size, transposed
        self.stride = per_dim(stride, self._rank)
        self.padding: Any = padding if isinstance(padding, str) else per_dim(padding, self._rank)
        self.dilation = per_dim(dilation, self._rank)
        self.output_padding = per_dim(output_padding, self._rank)
        self.padding_mode = padding_mode
        self.reset_parameters()

    def _spans(self) -> list[int]:
        """The distance from the first to the last element of a window, in each dimension."""
        return [step * (size - 1) for step, size in zip(self.dilation, self.kernel_size, strict=True)]

    def _derived_state(self) -> dict[str, Any]:
        if isinstance(self.padding, str):
            totals = [span * (self.padding == "same") for span in self._spans()]
        else:
            totals = [2 * edge for edge in per_dim(self.padding, self._rank) if isinstance(edge, int)]
        edges = tuple(edge for total in reversed(totals) for edge in (total // 2, total - total // 2))
        return {"transposed": self.transposed, "_reversed_padding_repeated_twice": edges}

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        return (
            super().extra_repr()
            + changed_settings(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
            + (", bias=False" if self.bias is None else "")
            + changed_settings(self, padding_mode="zeros")
        )


class _Conv(_ConvNd):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        one_of(self, "padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        is_same = isinstance(padding, str) and one_of(self, "padding", padding, ("same", "valid")) == "same"
        if is_same and set(per_dim(stride, self._rank)) != {1}:
            raise ValueError(f"{type(self).__name__}: expected a stride of 1 with padding 'same', got {stride}")
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            False,
            0,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def _margins(self) -> list[int]:
        """The padding as `functional.pad` takes it."""
        if isinstance(self.padding, str):
            totals = self._spans() if self.padding == "same" else [0] * self._rank
        else:
            totals = [2 * size for size in per_dim(self.padding, self._rank)]
        return [size for total in reversed(totals) for size in (total // 2, total - total // 2)]

    # Subclasses that transform their weight call this, by PyTorch's name.
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._margins(), self.padding_mode), 0
        return self._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        one_of(self, "padding_mode", padding_mode, ("zeros",))
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            True,
            output_padding,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    # Subclasses that transform their weight call this, as PyTorch spells it.
    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> Sequence[int]:
        if output_size is None:
            return self.output_padding
        name, rank = type(self).__name__, num_spatial_dims
        check_rank(self, "input", input, rank + 1, rank + 2, error=RuntimeError)
        if len(output_size) not in (rank, input.dim()):
            raise ValueError(f"{name}: expected output_size of length {rank} or {input.dim()}, got {len(output_size)}")
        dims = zip(input.shape[-rank:], stride, padding, kernel_size, dilation or [1] * rank, strict=True)
        least = [(size - 1) * step - 2 * margin + gap * (taps - 1) + 1 for size, step, margin, taps, gap in dims]
        extra = [wanted - size for wanted, size in zip(output_size[-rank:], least, strict=True)]
        if not all(0 <= size < step for size, step in zip(extra, stride, strict=True)):
            most = [size + step - 1 for size, step in zip(least, stride, strict=True)]
            raise ValueError(f"{name}: expected output_size from {least} to {most}, got {list(output_size)}")
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` chooses among the sizes that a stride allows, in place of `output_padding`."""
        window = self.stride, self.padding, self.kernel_size, self._rank, self.dilation
        extra = self._output_padding(input, output_size, *window)
        return self._function(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )


# Its name before PyTorch 1.5, which libraries still import.
_ConvTransposeMixin = _ConvTransposeNd


class Conv1d(_Conv):
    """Cross-correlates sequences with learned filters. `padding` may also be "same" or "valid"."""

    _rank = 1
    _function = in_functional("conv1d")


class Conv2d(_Conv):
    """Cross-correlates images with learned filters. `padding` may also be "same" or "valid"."""

    _rank = 2
    _function = in_functional("conv2d")


class Conv3d(_Conv):
    """Cross-correlates volumes with learned filters. `padding` may also be "same" or "valid"."""

    _rank = 3
    _function = in_functional("conv3d")


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of a convolution over sequences, with learned filters."""

    _rank = 1
    _function = in_functional("conv_transpose1d")


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of a convolution over images, with learned filters."""

    _rank = 2
    _function = in_functional("conv_transpose2d")


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of a convolution over volumes, with learned filters."""

    _rank = 3
    _function = in_functional("conv_transpose3d")


hand_down_init(_Conv)
hand_down_init(_ConvTransposeNd)


class _LazyConvXdMixin(LazyWeighted, _ConvNd):
    def _defer_channels(self, out_channels: int, bias: bool, device: Device, dtype: DType) -> None:
        self._check_divisible("output", out_channels)
        self.out_channels = out_channels
        self._defer(bias, device, dtype)

    def _check_divisible(self, side: str, channels: int) -> None:
        if channels % self.groups:
            raise ValueError(
                f"{type(self).__name__}: expected {side} channels that {self.groups} groups divide, got {channels}"
            )

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Give the parameters their shapes and first values."""
        check_rank(self, "input", input, self._rank + 1, self._rank + 2, error=RuntimeError)
        inputs, outputs = input.shape[-self._rank - 1], self.out_channels
        self._check_divisible("input", inputs)
        channels = (inputs, outputs // self.groups) if self.transposed else (outputs, inputs // self.groups)
        self._materialize((*channels, *self.kernel_size), outputs)
        self.in_channels = inputs


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, dilation, groups, False, padding_mode)
        self._defer_channels(out_channels, bias, device, dtype)


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, output_padding, groups, False, dilation, padding_mode)
        self._defer_channels(out_channels, bias, device, dtype)


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
