"""Batch normalisation, in one process or over several."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import Tensor
from rtensor.autograd.function import Function, once_differentiable
from rtensor.nn import functional
from rtensor.nn.modules._arguments import Device, DType, check_rank
from rtensor.nn.modules._members import member
from rtensor.nn.modules.lazy import LazyModuleMixin
from rtensor.nn.modules.module import Module
from rtensor.nn.modules.normalization import _Affine
from rtensor.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

if TYPE_CHECKING:
    from rtensor.distributed import ProcessGroup

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]

_FIRST_VALUES = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}


class _NormBase(_Affine):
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
        super().__init__()
        self._make_weights((num_features,), affine, bias, device, dtype)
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


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name in _FIRST_VALUES:
            if getattr(self, name) is not None:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=device, dtype=dtype))

    def _channels(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.shape[1]

    def reset_parameters(self) -> None:
        """Reset the statistics, the scale and the shift, if they have their shapes."""
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        """Give the parameters and statistics their shapes and first values."""
        self.num_features = self._channels(input)
        for name, value in _FIRST_VALUES.items():
            if is_lazy(tensor := getattr(self, name)):
                tensor.materialize((self.num_features,))
                tensor.fill_(value)


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        counter = self.num_batches_tracked if self.training and self.track_running_stats else None
        if self.training and not self.track_running_stats:
            mean = var = None
        if momentum is None:  # the plain average of all batches
            momentum = 0.0 if counter is None or counter.is_meta else 1 / (int(counter) + 1)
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


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    _rank = 1
    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    _rank = 2
    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    _rank = 3
    cls_to_become = BatchNorm3d


class _Normalise(Function):
    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        running: tuple[Tensor | None, Tensor | None, float],
        eps: float,
        group: ProcessGroup | None,
    ) -> Tensor:
        # Each channel's mean and inverse deviation, and the count. A rank whose batch is empty still takes part.
        channels = input.shape[1]
        own = input.new_ones(2 * channels + 1, dtype=rtensor.float64)
        own[-1] = input.numel() // max(channels, 1)
        if input.numel():
            own[:-1] = rtensor.cat(rtensor.batch_norm_stats(input, eps))
        rows = own.new_empty(rtensor.distributed.get_world_size(group), len(own))
        rtensor.distributed.all_gather_into_tensor(rows, own, group)
        computed = rtensor.promote_types(input.dtype, rtensor.float32)
        means, invstds, counts = rows[:, :channels].to(computed), rows[:, channels:-1].to(computed), rows[:, -1].long()
        if (count := int(counts.sum())) < 2:
            raise ValueError(f"SyncBatchNorm: expected more than 1 value for each channel in training, got {count}")
        mean, invstd = rtensor.batch_norm_gather_stats_with_counts(input, means, invstds, *running, eps, counts)
        ctx.save_for_backward(input, weight, mean, invstd, counts)
        ctx.group = group
        return rtensor.batch_norm_elemt(input, weight, bias, mean, invstd, eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        input, weight, mean, invstd, counts = ctx.saved_tensors
        given = grad, input, mean, invstd, weight
        plain, centred, of_weight, of_bias = rtensor.batch_norm_backward_reduce(*given, *ctx.needs_input_grad[:3])
        of_input = None
        if ctx.needs_input_grad[0]:
            rtensor.distributed.all_reduce(sums := rtensor.stack([plain, centred]), group=ctx.group)
            of_input = rtensor.batch_norm_backward_elemt(*given, sums[0], sums[1], counts)
        return of_input, of_weight, of_bias, None, None, None


class SyncBatchNorm(_BatchNorm):
    """A batch norm of any rank whose statistics, in training, are those of all the group's batches together."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: ProcessGroup | None = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"SyncBatchNorm: expected input with at least 2 dimensions, got {input.dim()}")

    def _normalise(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, from_batch: bool, momentum: float
    ) -> Tensor:
        group, distributed = self.process_group, rtensor.distributed
        if not (self.training and distributed.is_initialized() and distributed.get_world_size(group) > 1):
            return super()._normalise(input, mean, var, from_batch, momentum)
        output: Tensor = _Normalise.apply(input, self.weight, self.bias, (mean, var, momentum), self.eps, group)
        return output

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: ProcessGroup | None = None) -> Module:
        """Replace each batch norm in `module`, or the module itself, by one of these that has the same tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = module.num_features, module.eps, module.momentum, module.affine, module.track_running_stats
            result = cls(*settings, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(result, name, getattr(module, name))
        for name, child in list(module._modules.items()):
            result.add_module(name, None if child is None else cls.convert_sync_batchnorm(child, process_group))
        return result
