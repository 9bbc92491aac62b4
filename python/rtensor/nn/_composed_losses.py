"""The losses of `functional` that take a Python function or object."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable_with_options
from rtensor.nn import _reduction, functional

if TYPE_CHECKING:
    from rtensor.nn.modules.linear_cross_entropy_options import LinearCrossEntropyOptions


@overridable_with_options
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` with any distance, by default the Euclidean one."""
    name = "triplet_margin_with_distance_loss"
    _reduction.get_enum(reduction)
    if not margin > 0:
        raise ValueError(f"{name}: expected a positive margin, got {margin}")
    if len(set(ranks := [x.dim() for x in (anchor, positive, negative)])) > 1:
        raise RuntimeError(f"{name}: expected three tensors with the same number of dimensions, got {ranks}")
    distance = functional.pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    losses = (margin + near - far).clamp_min(0)
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _check_projection(input: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    if weight.dim() < 2 or input.dim() not in ((1, 2) if weight.dim() == 2 else (2,)):
        expected = "an input of shape (N, F) and a linear_weight of shape (C, ..., F), or (F,) and (C, F)"
    elif input.shape[-1] != weight.shape[-1]:
        expected = "an input and a linear_weight with the same last dimension"
    elif bias is not None and bias.shape != weight.shape[:-1]:
        expected = "a linear_bias with the shape of linear_weight, less its last dimension"
    else:
        return
    shapes = ", ".join(str(list(x.shape)) for x in (input, weight, bias) if x is not None)
    raise RuntimeError(f"linear_cross_entropy: expected {expected}, got {shapes}")


def _projected_loss(input: Tensor, matrix: Tensor, bias: Tensor | None, target: Tensor, **options: Any) -> Tensor:
    logits = functional.linear(input, matrix.flatten(0, -2), None if bias is None else bias.flatten())
    return functional.cross_entropy(logits.unflatten(-1, matrix.shape[:-1]), target, **options)


@overridable_with_options
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """`cross_entropy` of `linear(input, linear_weight, linear_bias)`. With `options`, the logits are never held whole.

    `linear_weight` has the shape `(classes, ..., features)`, and `weight` has one entry per class.
    """
    _check_projection(input, linear_weight, linear_bias)
    _reduction.get_enum(reduction)
    is_soft = target.shape == (*input.shape[:-1], *linear_weight.shape[:-1])
    if is_soft and ignore_index is not None:
        raise RuntimeError(f"linear_cross_entropy: expected no ignore_index with probabilities, got {ignore_index}")
    ignored = -100 if ignore_index is None else ignore_index
    settings: dict[str, Any] = {"ignore_index": ignored, "label_smoothing": label_smoothing}
    if options is None:
        return _projected_loss(
            input, linear_weight, linear_bias, target, weight=weight, reduction=reduction, **settings
        )

    if linear_weight.dtype != input.dtype and not rtensor.is_autocast_enabled(input.device.type):
        raise RuntimeError(
            f"linear_cross_entropy: expected a linear_weight of {input.dtype}, got {linear_weight.dtype}"
        )
    dtype = options.acc_dtype or rtensor.promote_types(input.dtype, rtensor.float32)
    rows, targets = (input, target) if input.dim() == 2 else (input[None], target[None])
    if targets.shape[:1] != rows.shape[:1]:
        raise ValueError(f"linear_cross_entropy: expected targets for {len(rows)} rows, got {list(target.shape)}")
    matrix = linear_weight.to(dtype)
    bias, weight = (None if x is None else x.to(dtype) for x in (linear_bias, weight))

    def of_chunk(rows: Tensor, matrix: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        targets = targets.to(dtype) if is_soft else targets
        return _projected_loss(rows.to(dtype), matrix, bias, targets, weight=weight, reduction="none", **settings)

    size = options._chunk_size(len(rows), rows.shape[1], linear_weight.shape[:-1].numel())
    chunks = zip(rows.split(size), targets.split(size), strict=True)
    recomputed = rtensor.utils.checkpoint.checkpoint
    losses = rtensor.cat([recomputed(of_chunk, x, matrix, bias, y, use_reentrant=False) for x, y in chunks])
    if reduction == "none":
        result = losses if input.dim() == 2 else losses[0]
    elif reduction == "sum":
        result = losses.sum()
    elif is_soft:
        result = losses.mean()
    else:
        is_counted = targets != ignored
        shares = is_counted if weight is None else weight[targets.long() * is_counted].where(is_counted, 0)
        result = losses.sum() / shares.sum()
    return result if rtensor.is_autocast_enabled(input.device.type) else result.to(input.dtype)
