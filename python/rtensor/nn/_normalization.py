"""Normalisation layers."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import rtensor
from rtensor import Tensor
from rtensor.nn import functional, init
from rtensor.nn._arguments import Device, DType, OptionalParameter, Sizes, check_rank, new_parameter, per_dim
from rtensor.nn._members import member
from rtensor.nn._module import Module

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "LocalResponseNorm",
    "RMSNorm",
]


class _Affine(Module):
    """A layer that may end with a learned scale and shift."""

    weight: OptionalParameter = member()
    bias: OptionalParameter = member()

    def __init__(self, shape: Sequence[int], affine: bool, bias: bool, device: Device, dtype: DType) -> None:
        super().__init__()
        self.register_parameter("weight", new_parameter(shape, device, dtype) if affine else None)
        self.register_parameter("bias", new_parameter(shape, device, dtype) if affine and bias else None)

    def reset_parameters(self) -> None:
        """Set the scale to one and the shift to zero."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class _RunningNorm(_Affine):
    _rank: int
    _repr_format = "{num_features}, eps={eps}, momentum={momentum}, affine={affine}"
    _version = 2
    running_mean: Tensor | None = member()
    running_var: Tensor | None = member()
    num_batches_tracked: Tensor | None = member()

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, shape, kind in [
            ("running_mean", [num_features], dtype),
            ("running_var", [num_features], dtype),
            ("num_batches_tracked", [], rtensor.int64),
        ]:
            self.register_buffer(name, rtensor.empty(shape, device=device, dtype=kind) if track_running_stats else None)
        self.reset_parameters()

    def _may_lack(self, name: str, version: int | None) -> bool:
        # Many published checkpoints are older than the counter, and only a plain average depends on it.
        return name == "num_batches_tracked" and ((version or 1) < 2 or self.momentum is not None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        for buffer, value in [(self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)]:
            if buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and set the scale to one and the shift to zero."""
        self.reset_running_stats()
        super().reset_parameters()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, track_running_stats={self.track_running_stats}"


class _BatchNorm(_RunningNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        counter = self.num_batches_tracked if self.training and self.track_running_stats else None
        if self.training and not self.track_running_stats:
            mean = var = None
        if momentum is None:  # the plain average of all batches
            momentum = 0.0 if counter is None else 1 / (int(counter) + 1)
        from_batch = self.training or (mean is None and var is None)
        output = self._normalise(input, mean, var, from_batch, momentum)
        if counter is not None:
            counter.add_(1)
        return output

    def _check_input_dim(self, input: Tensor) -> None:
        check_rank(self, "input", input, *((2, 3) if self._rank == 1 else (self._rank + 2,)))

    def _normalise(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, from_batch: bool, momentum: float
    ) -> Tensor:
        return functional.batch_norm(input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of vectors or sequences: over the batch in training, else by running statistics."""

    _rank = 1


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of images: over the batch in training, and otherwise by running statistics."""

    _rank = 2


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of volumes: over the batch in training, and otherwise by running statistics."""

    _rank = 3


class _InstanceNorm(_RunningNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        check_rank(self, "input", input, self._rank + 1, self._rank + 2)
        if (channels := input.shape[-self._rank - 1]) != self.num_features:
            message = f"{type(self).__name__}: expected {self.num_features} channels, got {channels}"
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=3)
        is_batched = input.dim() == self._rank + 2
        output = functional.instance_norm(
            input if is_batched else input.unsqueeze(0),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return output if is_batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of sequences, for each sample apart."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of images, for each sample apart."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of volumes, for each sample apart."""

    _rank = 3


class LayerNorm(_Affine):
    """Normalises over the last dimensions, whose sizes are `normalized_shape`."""

    _repr_format = "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}"

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        shape = per_dim(normalized_shape, 1)
        super().__init__(shape, elementwise_affine, bias, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides by the root mean square over the last dimensions. An `eps` of None is chosen from the dtype."""

    _repr_format = LayerNorm._repr_format
    weight: OptionalParameter = member()

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        shape = per_dim(normalized_shape, 1)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.register_parameter("weight", new_parameter(shape, device, dtype) if elementwise_affine else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the scale to one."""
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Affine):
    """Normalises each of `num_groups` groups of channels, for each sample apart."""

    _repr_format = "{num_groups}, {num_channels}, eps={eps}, affine={affine}"

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups <= 0 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: expected num_groups to divide the {num_channels} channels, got {num_groups}")
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LocalResponseNorm(Module):
    """Divides by `(k + alpha * mean(input ** 2)) ** beta`, with the mean over `size` neighbouring channels."""

    _repr_format = "{size}, alpha={alpha}, beta={beta}, k={k}"

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return functional.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
