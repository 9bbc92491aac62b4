"""Averaging a model's weights over the course of training."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import rtensor
from rtensor import Tensor, nn
from rtensor.nn.modules.batchnorm import _BatchNorm
from rtensor.optim._precision import WIDER, widened
from rtensor.optim.lr_scheduler import LRScheduler
from rtensor.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average = Callable[[Tensor, Tensor, Any], Tensor]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]
_Device = int | str | rtensor.device | None


class _Blend:
    """Gives the newest value a fixed share, or with none an equal one. Unlike a closure it can be pickled."""

    def __init__(self, decay: float | None) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"get_ema_avg_fn: expected decay to be in [0, 1], got {decay}")
        self.decay = decay

    @rtensor.no_grad()
    def one(self, mean: Tensor, newest: Tensor, count: Tensor | int) -> Tensor:
        share = 1 / (int(count) + 1) if self.decay is None else 1 - self.decay
        wide = widened(mean) if mean.is_floating_point() or mean.is_complex() else mean.double()
        return wide.lerp(newest.to(wide.dtype), share).to(mean.dtype)

    @rtensor.no_grad()
    def all(self, means: Sequence[Tensor], newest: Sequence[Tensor], count: Tensor | int) -> None:
        count = int(count)
        for mean, value in zip(means, newest, strict=True):
            mean.copy_(self.one(mean, value, count))


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` for an exponential moving average."""
    return _Blend(decay).one


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` that weighs all values equally."""
    return _Blend(None).one


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """A `multi_avg_fn` for an exponential moving average."""
    return _Blend(decay).all


def get_swa_multi_avg_fn() -> _MultiAverage:
    """A `multi_avg_fn` that weighs all values equally."""
    return _Blend(None).all


class AveragedModel(nn.Module):
    """A copy of `model`, as `module`, whose parameters are means of those that `update_parameters` is shown.

    Beside weights in half precision it keeps means in `float32`, since rounding would lose each small change.

    Args:
        device: Where to keep the copy.
        avg_fn: From a mean, a new value and the number averaged so far, the new mean. By default all weigh the same.
        multi_avg_fn: The same for lists of tensors, which changes the means in place.
        use_buffers: Whether to average the buffers too. Otherwise they are copied.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: nn.Module,
        device: _Device = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("AveragedModel: expected at most one of avg_fn and multi_avg_fn, got both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", rtensor.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers
        self._wide_means: dict[int, Tensor] = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def _wide(self, position: int, mean: Tensor) -> Tensor:
        """The unrounded mean, wherever nothing else has changed the rounded one."""
        if mean.dtype not in WIDER:
            return mean.detach()
        wide = self._wide_means.get(position, mean).to(mean.device, WIDER[mean.dtype])
        self._wide_means[position] = wide = wide.where(wide.to(mean.dtype) == mean, widened(mean))
        return wide

    @rtensor.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """Add the present values of `model` to the means."""
        own, given = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        if (shapes := [tensor.shape for tensor in own]) != (got := [tensor.shape for tensor in given]):
            raise ValueError(f"update_parameters: expected a model with tensors of shapes {shapes}, got {got}")
        averaged = len(own if self.use_buffers else list(model.parameters())) if self.n_averaged else 0
        means = [self._wide(position, mean) for position, mean in enumerate(own[:averaged])]
        newest = [value.detach().to(mean) for mean, value in zip(means, given, strict=False)]
        if self.avg_fn is not None:
            for mean, value in zip(means, newest, strict=True):
                mean.copy_(self.avg_fn(mean, value, self.n_averaged.to(mean.device)))
        elif means:
            (self.multi_avg_fn or get_swa_multi_avg_fn())(means, newest, self.n_averaged.to(means[0].device))
        for position, (target, value) in enumerate(zip(own, means + given[averaged:], strict=True)):
            if position >= averaged or target.dtype in WIDER:
                target.copy_(value)
        self.n_averaged.add_(1)


@rtensor.no_grad()
def update_bn(loader: Iterable[Any], model: nn.Module, device: _Device = None) -> None:
    """Measure the statistics of each batch norm anew, in one pass over inputs, or lists that start with one."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    modes = {layer: layer.training for layer in model.modules()}
    statistics = [(buffer, buffer.clone()) for layer in momenta for buffer in layer.buffers()]
    try:
        model.train()
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    except BaseException:
        for buffer, former in statistics:
            buffer.copy_(former)
        raise
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        for layer, training in modes.items():
            layer.training = training


class SWALR(LRScheduler):
    """Takes each rate to `swa_lr` in `anneal_epochs` steps, along a cosine or a line, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._expect(anneal_strategy in ("cos", "linear"), "'cos' or 'linear' as anneal_strategy", anneal_strategy)
        is_count = isinstance(anneal_epochs, int) and anneal_epochs >= 0
        self._expect(is_count, "anneal_epochs to be an int of at least 0", anneal_epochs)
        self._attach(optimizer)
        for group, rate in zip(optimizer.param_groups, self._for_each_group("swa_lr", swa_lr), strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _left(self, epoch: int) -> float:
        """The share of the way that is still to go."""
        progress = min(1, max(0, epoch) / self.anneal_epochs) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * progress)) / 2 if self._anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[float]:
        steps = self._step_count - 1  # annealing starts with this scheduler, whatever epoch that is
        before = self._left(steps - 1)
        factor = self._left(steps) / before if before else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * factor for group in self.optimizer.param_groups]
