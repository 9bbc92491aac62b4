"""Normalisation of each channel of each sample."""

from __future__ import annotations

import warnings

from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._arguments import Device, DType, check_rank
from rtensor.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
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

    # Subclasses for other ranks replace these two, by PyTorch's names.
    def _get_no_batch_dim(self) -> int:
        return self._rank + 1

    def _check_input_dim(self, input: Tensor) -> None:
        check_rank(self, "input", input, self._rank + 1, self._rank + 2)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if (channels := input.shape[-self._get_no_batch_dim()]) != self.num_features:
            message = f"{type(self).__name__}: expected {self.num_features} channels, got {channels}"
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=3)
        is_batched = input.dim() != self._get_no_batch_dim()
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


class _LazyInstanceNorm(_LazyNormBase, _InstanceNorm):
    def _channels(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.shape[-self._rank - 1]


class LazyInstanceNorm1d(_LazyInstanceNorm):
    """An `InstanceNorm1d` that takes `num_features` from its first input."""

    _rank = 1
    cls_to_become = InstanceNorm1d


class LazyInstanceNorm2d(_LazyInstanceNorm):
    """An `InstanceNorm2d` that takes `num_features` from its first input."""

    _rank = 2
    cls_to_become = InstanceNorm2d


class LazyInstanceNorm3d(_LazyInstanceNorm):
    """An `InstanceNorm3d` that takes `num_features` from its first input."""

    _rank = 3
    cls_to_become = InstanceNorm3d
