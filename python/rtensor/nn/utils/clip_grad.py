"""Limiting the size of gradients."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable

import rtensor
from rtensor import Tensor, _host
from rtensor._foreach import each

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _grads(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Each once, since a tied parameter may be listed by both of its owners."""
    unique = {id(parameter): parameter for parameter in _listed(parameters)}
    return [grad for parameter in unique.values() if (grad := parameter.grad) is not None]


def _joint_norm(tensors: list[Tensor], order: float, least: rtensor.dtype) -> Tensor:
    norms = each(lambda x: rtensor.linalg.vector_norm(x, order, dtype=rtensor.promote_types(x.dtype, least)), tensors)
    return rtensor.linalg.vector_norm(rtensor.stack([norm.to(norms[0].device) for norm in norms]), order)


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors' norms, in float32 or wider. Here and below, `foreach` changes nothing."""
    dense = [x.detach().coalesce().values() if x.is_sparse else x.detach() for x in _listed(tensors)]
    if not (dense := [x for x in dense if x.numel()]):
        return rtensor.tensor(0.0)
    total = _joint_norm(dense, float(norm_type), rtensor.float32)
    # Looking at a GPU's result would stall it.
    if (
        total.is_cpu
        and math.isinf(total)
        and (wide := _joint_norm(dense, float(norm_type), rtensor.float64)).isfinite()
    ):
        total = wide
    if error_if_nonfinite and _host.is_violated(total.isfinite()):
        raise RuntimeError(f"get_total_norm: expected a finite norm of order {norm_type}, got {total.item()}")
    return total


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale gradients whose norm is `total_norm` so that it is at most `max_norm`."""
    with rtensor.no_grad():
        total_norm = total_norm.to(rtensor.promote_types(total_norm.dtype, rtensor.float32))
        scale = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
        each(lambda grad: grad.mul_(scale.to(grad.device)), _grads(parameters))


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the norm that they had."""
    parameters = _listed(parameters)
    total = get_total_norm(_grads(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamp the gradients to within `clip_value` of zero."""

    def clamp(grad: Tensor) -> None:
        limit = float(clip_value)
        if math.isfinite(limit):
            limit = min(limit, rtensor.finfo(grad.dtype).max)
        grad.clamp_(-limit, limit)

    with rtensor.no_grad():
        each(clamp, _grads(parameters))


def clip_grad_norm(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """A deprecated name for `clip_grad_norm_`."""
    warnings.warn("clip_grad_norm is deprecated; use clip_grad_norm_", FutureWarning, stacklevel=2)
    return clip_grad_norm_(parameters, max_norm, norm_type, error_if_nonfinite, foreach)
