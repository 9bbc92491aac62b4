"""Batch normalisation over the batches of several ranks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import Tensor
from rtensor.autograd.function import Function, once_differentiable
from rtensor.nn._arguments import Device, DType
from rtensor.nn._module import Module
from rtensor.nn._normalization import _BatchNorm

if TYPE_CHECKING:
    from rtensor.distributed import ProcessGroup

__all__ = ["SyncBatchNorm"]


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
