"""Multi-head attention, for the function and for the layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable_with_options
from rtensor.nn import _masking, functional


class Attention(NamedTuple):
    """The settings and the weights of one call. `name` is for messages."""

    name: str
    embed_dim: int
    num_heads: int
    batch_first: bool
    # One matrix for the queries, keys and values together, or one for each.
    in_weights: Sequence[Tensor]
    in_bias: Tensor | None
    bias_k: Tensor | None
    bias_v: Tensor | None
    add_zero_attn: bool
    dropout: float
    out_weight: Tensor
    out_bias: Tensor | None
    static_k: Tensor | None = None
    static_v: Tensor | None = None

    def _check(self, name: str, x: Tensor, *shapes: tuple[int, ...], error: type[Exception] = AssertionError) -> None:
        if x.shape not in shapes:
            expected = " or ".join(str(list(shape)) for shape in shapes)
            raise error(f"{self.name}: expected {name} of shape {expected}, got {list(x.shape)}")

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Sequence[Tensor]:
        weights = self.in_weights
        if len(weights) == 1:
            if query is key is value:
                return functional.linear(query, weights[0], self.in_bias).chunk(3, -1)
            weights = weights[0].chunk(3)
        biases = (None,) * 3 if self.in_bias is None else self.in_bias.chunk(3)
        return list(map(functional.linear, (query, key, value), weights, biases))

    def _cleaned(self, query: Tensor, key: Tensor, value: Tensor, padding: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """In self-attention, the padding of the keys is that of the queries too."""
        clean = _masking.clean_padding(key, padding, self.batch_first)
        value = clean if value is key else _masking.clean_padding(value, padding, self.batch_first)
        return clean if query is key else query, clean, value

    def _heads(self, input: Tensor) -> Tensor:
        """As `(batch, head, length, features)`."""
        heads = input.unflatten(-1, (self.num_heads, self.embed_dim // self.num_heads))
        if input.dim() == 2:
            return heads.transpose(0, 1).unsqueeze(0)
        return heads.transpose(1, 2) if self.batch_first else heads.permute(1, 2, 0, 3)

    def _static(self, name: str, given: Tensor | None, projected: Tensor) -> Tensor:
        if given is None:
            return projected
        batch, heads, _, features = projected.shape
        self._check(name, given, (batch * heads, *given.shape[1:2], features))
        return given.unflatten(0, (batch, heads))

    def _additive(self, name: str, mask: Tensor, like: Tensor) -> Tensor:
        if mask.dtype == rtensor.bool:
            return rtensor.zeros_like(mask, dtype=like.dtype).masked_fill_(mask, -math.inf)
        if not mask.is_floating_point():
            raise AssertionError(f"{self.name}: expected a bool or floating-point {name}, got {mask.dtype}")
        return mask.to(like.dtype)

    def _joint_mask(
        self, q: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None, is_batched: bool
    ) -> Tensor | None:
        """What both masks add to the scores, which are `(batch, head, query, key)`."""
        batch, heads, queries, _ = q.shape
        mask = None
        if attn_mask is not None:
            self._check("attn_mask", attn_mask, (queries, keys), (batch * heads, queries, keys), error=RuntimeError)
            mask = self._additive("attn_mask", attn_mask, q)
            mask = mask if mask.dim() == 2 else mask.unflatten(0, (batch, heads))
        if padding is not None:
            self._check("key_padding_mask", padding, (batch, keys) if is_batched else (keys,))
            padding = self._additive("key_padding_mask", padding, q).reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        return mask

    def _with_extra_keys(self, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """Append the learned and the zero entries, which no mask hides."""
        shape = *k.shape[:2], 1, k.shape[3]
        keys, values = [k], [v]
        for entries, bias in ((keys, self.bias_k), (values, self.bias_v)):
            if bias is not None:
                entries.append(self._heads(bias.reshape(1, self.embed_dim)).expand(shape))
            if self.add_zero_attn:
                entries.append(k.new_zeros(shape))
        mask = None if mask is None else functional.pad(mask, (0, len(keys) - 1))
        return rtensor.cat(keys, 2), rtensor.cat(values, 2), mask

    def run(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        padding: Tensor | None,
        need_weights: bool,
        attn_mask: Tensor | None,
        average_weights: bool,
        is_causal: bool,
    ) -> tuple[Tensor, Tensor | None]:
        if query.dim() not in (2, 3):
            raise AssertionError(f"{self.name}: expected query with 2 or 3 dimensions, got {query.dim()}")
        if key.dim() != query.dim():
            raise AssertionError(f"{self.name}: expected key with {query.dim()} dimensions, got {key.dim()}")
        self._check("query", query, (*query.shape[:-1], self.embed_dim))
        self._check("value", value, (*key.shape[:-1], value.size(-1)))
        if is_causal and attn_mask is None:
            raise RuntimeError(f"{self.name}: expected an attn_mask for is_causal to describe, got None")
        is_batched = query.dim() == 3
        if padding is not None:
            query, key, value = self._cleaned(query, key, value, padding)
        q, k, v = map(self._heads, self._project(query, key, value))
        if k.shape[0] != q.shape[0]:
            raise RuntimeError(f"{self.name}: expected keys for a batch of {q.shape[0]}, got {k.shape[0]}")
        k, v = self._static("static_k", self.static_k, k), self._static("static_v", self.static_v, v)
        has_extra_keys = self.bias_k is not None or self.add_zero_attn
        is_causal = bool(is_causal) and padding is None and not (need_weights or has_extra_keys)
        mask = None if is_causal else self._joint_mask(q, k.shape[2], attn_mask, padding, is_batched)
        if has_extra_keys:
            k, v, mask = self._with_extra_keys(k, v, mask)

        weights = None
        if need_weights:
            output, weights = _masking.attend(q * q.shape[3] ** -0.5, k, v, mask, self.dropout)
            weights = weights.mean(1) if average_weights else weights
            weights = weights if is_batched else weights.squeeze(0)
        else:
            output = functional.scaled_dot_product_attention(q, k, v, mask, self.dropout, is_causal)
        if not is_batched:
            output = output.squeeze(0).transpose(0, 1)
        else:
            output = output.transpose(1, 2) if self.batch_first else output.permute(2, 0, 1, 3)
        return functional.linear(output.flatten(-2), self.out_weight, self.out_bias), weights


@overridable_with_options
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `MultiheadAttention` computes, for inputs of shape `(length, batch, features)` or `(length, features)`.

    `static_k` and `static_v`, of shape `(batch * heads, length, features / heads)`, replace the projections.
    """
    name = "multi_head_attention_forward"
    if num_heads <= 0 or embed_dim_to_check % num_heads:
        raise AssertionError(f"{name}: expected num_heads to divide {embed_dim_to_check} features, got {num_heads}")
    given = [q_proj_weight, k_proj_weight, v_proj_weight] if use_separate_proj_weight else [in_proj_weight]
    if len(weights := [weight for weight in given if weight is not None]) < len(given):
        expected = "q_proj_weight, k_proj_weight and v_proj_weight" if use_separate_proj_weight else "in_proj_weight"
        raise AssertionError(f"{name}: expected {expected}, got None")
    if (bias_k is None) != (bias_v is None):
        raise AssertionError(f"{name}: expected both bias_k and bias_v or neither, got one")
    if bias_k is not None and not (static_k is None and static_v is None):
        raise AssertionError(f"{name}: expected no bias_k and bias_v with static keys or values, got both")
    attention = Attention(
        name=name,
        embed_dim=embed_dim_to_check,
        num_heads=num_heads,
        batch_first=False,
        in_weights=weights,
        in_bias=in_proj_bias,
        bias_k=bias_k,
        bias_v=bias_v,
        add_zero_attn=add_zero_attn,
        dropout=dropout_p if training else 0.0,
        out_weight=out_proj_weight,
        out_bias=out_proj_bias,
        static_k=static_k,
        static_v=static_v,
    )
    return attention.run(query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
