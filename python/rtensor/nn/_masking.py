"""Keeping what an attention mask hides out of the results, even if it is not finite."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, _host
from rtensor.nn import functional

# Attention multiplies two projections of its input, which could overflow from here on.
_HUGE = 1e15


def clean_padding(input: Tensor, padding: Tensor, batch_first: bool) -> Tensor:
    """`input` with zeros for the NaN, infinite and huge values at its padded positions.

    Hiding those from attention is not enough, since a weight's gradient multiplies them by zero.
    """
    # Looking at a GPU's result would stall it for longer than the work takes.
    if input.is_cpu and not _host.is_violated(rtensor.linalg.vector_norm(input.detach()) < _HUGE):
        return input
    is_padded = padding == -math.inf if padding.is_floating_point() else padding
    is_padded = is_padded.T if is_padded.dim() == 2 and not batch_first else is_padded
    if is_padded.dtype != rtensor.bool or is_padded.shape != input.shape[:-1]:
        return input  # the attention refuses such a mask
    is_tame = input.detach().abs() <= min(_HUGE, rtensor.finfo(input.dtype).max)
    return rtensor.where(is_tame | ~is_padded.unsqueeze(-1), input, 0.0)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float) -> tuple[Tensor, Tensor]:
    """The output and the weights of attention with scaled queries. Minus infinity in `mask` hides a key."""
    # A score in half precision may be off by more than the mask adds to it.
    q, k = (x.to(rtensor.promote_types(x.dtype, rtensor.float32)) for x in (q, k))
    scores = q @ k.mT
    weights = functional.dropout((scores if mask is None else scores + mask).softmax(-1).to(v.dtype), dropout)
    output = weights @ v
    if mask is None:
        return output, weights
    first, second = (x.detach().sum(dtype=rtensor.float32) for x in (output, k))
    if not _host.is_violated((first + second).isfinite()):
        return output, weights

    # Products are taken of the finite values, and the plain results put back where another one is in view.
    is_hidden = mask == -math.inf
    is_finite = k.isfinite()
    scores = rtensor.where(is_finite.all(-1).unsqueeze(-2), q @ k.where(is_finite, 0.0).mT, scores.detach())
    scores = (scores + mask).masked_fill(is_hidden, -math.inf).masked_fill(is_hidden.all(-1, keepdim=True), 0.0)
    weights = functional.dropout(scores.softmax(-1).to(v.dtype).masked_fill(is_hidden, 0.0), dropout)
    is_finite = v.isfinite()
    is_spoilt = (~is_hidden).to(v.dtype) @ (~is_finite).to(v.dtype) > 0
    return rtensor.where(is_spoilt, (weights @ v).detach(), weights @ v.where(is_finite, 0.0)), weights


def _none_or_dtype(input: Tensor | None) -> rtensor.dtype | None:
    return None if input is None else input.dtype


def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: rtensor.dtype | None,
    other_name: str,
    target_type: rtensor.dtype,
    check_other: bool = True,
) -> Tensor | None:
    """A mask to add to scores. The other mask's dtype does not matter, since each is converted by itself."""
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype != rtensor.bool:
        raise AssertionError(f"attention: expected a bool or floating {mask_name}, got {mask.dtype}")
    return rtensor.zeros_like(mask, dtype=target_type).masked_fill_(mask, -rtensor.inf)
