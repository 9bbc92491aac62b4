"""Operators of `nn.functional` and others, with the arguments that ATen gives them at the top level."""

from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable
from rtensor.nn import functional as F


def _numbered(operation: str, role: str, number: int, names: Sequence[str]) -> str:
    if number not in range(len(names)):
        raise ValueError(f"{operation}: expected {role} to number one of {', '.join(names)} from 0, got {number!r}")
    return names[number]


@overridable
def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """`nn.functional.embedding`, with the table first. A negative `padding_idx` stands for none."""
    padding = None if padding_idx < 0 else padding_idx
    return F.embedding(indices, weight, padding, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)


@overridable
def embedding_renorm_(input: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Scale down, in place, those of the listed rows whose norm is above `max_norm`."""
    rows = indices.flatten().long()
    rows = rows.where(rows >= 0, rows + len(input))
    return input.index_copy_(0, rows, input.index_select(0, rows).renorm(norm_type, 0, max_norm))


@overridable
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`nn.functional.embedding_bag`, where `mode` is 0 for the sum, 1 for the mean or 2 for the maximum.

    It also returns the bag of each index, the size of each bag, and the row of each maximum, which in the other modes
    is the sizes again.
    """
    name = _numbered("embedding_bag", "mode", mode, ["sum", "mean", "max"])
    options = scale_grad_by_freq, name, sparse, per_sample_weights, include_last_offset, padding_idx
    merged = F.embedding_bag(indices, weight, offsets, None, 2.0, *options)
    places = rtensor.arange(len(indices), dtype=offsets.dtype, device=indices.device)
    owners = rtensor.searchsorted(offsets, places, right=True) - 1
    counted = (owners < len(merged)) & (indices != (-1 if padding_idx is None else padding_idx % len(weight)))
    # What joins no bag goes to a spare one.
    bags = owners.where(counted, len(merged))
    sizes = indices.new_zeros(len(merged) + 1).index_add_(0, bags, rtensor.ones_like(indices))[:-1]
    if name != "max":
        return merged, owners.to(indices.dtype), sizes, sizes.clone()
    maxima = F.pad(merged.detach(), [0, 0, 0, 1])
    candidates = places.long()[:, None].where(weight.detach()[indices] == maxima[bags], len(indices))
    first = candidates.new_full(maxima.shape, len(indices))
    first.scatter_reduce_(0, bags[:, None].expand_as(candidates), candidates, "amin")
    return merged, owners.to(indices.dtype), sizes, F.pad(indices, [0, 1])[first[:-1]]


@overridable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: int = 0,
    zero_infinity: bool = False,
) -> Tensor:
    """`nn.functional.ctc_loss`, where `reduction` is 0 for none, 1 for the mean or 2 for the sum."""
    name = _numbered("ctc_loss", "reduction", reduction, ["none", "mean", "sum"])
    lengths: list[Any] = [input_lengths, target_lengths]
    return F.ctc_loss(log_probs, targets, lengths[0], lengths[1], blank, name, zero_infinity)


@overridable
def adaptive_max_pool1d(input: Tensor, output_size: int | Sequence[int]) -> tuple[Tensor, Tensor]:
    """The maxima of `output_size` windows that cover the last dimension, and where each is."""
    return F.adaptive_max_pool1d_with_indices(input, output_size)
