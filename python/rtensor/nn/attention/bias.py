"""Causal masks for `scaled_dot_product_attention` that are built only if they are needed."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Any, Self

import rtensor
from rtensor import Tensor
from rtensor.nn import functional

__all__ = ["CausalBias", "CausalVariant", "causal_lower_right", "causal_upper_left"]


class CausalVariant(enum.IntEnum):
    """The corner of the scores that the mask's diagonal passes through."""

    UPPER_LEFT = 1
    LOWER_RIGHT = 2


class CausalBias(Tensor):
    """An `attn_mask` that hides from each query the keys after it."""

    def __new__(cls, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> Self:
        return Tensor._make_subclass(cls, rtensor.empty(0), False)

    def __init__(self, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> None:
        self.variant, self.seq_len_q, self.seq_len_kv = CausalVariant(variant), seq_len_q, seq_len_kv

    def _diagonal(self) -> int:
        return self.seq_len_kv - self.seq_len_q if self.variant is CausalVariant.LOWER_RIGHT else 0

    def _materialize(self, device: rtensor.device | None = None) -> Tensor:
        return rtensor.ones(self.seq_len_q, self.seq_len_kv, dtype=rtensor.bool, device=device).tril(self._diagonal())

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Iterable[type], args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.scaled_dot_product_attention:
            return _attend(*args, **(kwargs or {}))
        return super().__torch_function__(func, types, args, kwargs)

    def __repr__(self) -> str:
        return repr(self._materialize())


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: CausalBias,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    if is_causal:
        raise ValueError("scaled_dot_product_attention: expected a CausalBias or is_causal, got both")
    mask = attn_mask._materialize(query.device) if attn_mask._diagonal() else None
    return functional.scaled_dot_product_attention(query, key, value, mask, dropout_p, mask is None, **options)


def causal_upper_left(*size: int) -> CausalBias:
    """For so many queries and keys, the mask in which the first query sees only the first key, as with `is_causal`."""
    return CausalBias(CausalVariant.UPPER_LEFT, *size)


def causal_lower_right(*size: int) -> CausalBias:
    """For so many queries and keys, the mask in which only the last query sees the last key, as when decoding."""
    return CausalBias(CausalVariant.LOWER_RIGHT, *size)
