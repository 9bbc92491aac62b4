"""Tables of learned vectors."""

from __future__ import annotations

from typing import Self

import rtensor
from rtensor import Tensor
from rtensor.nn import functional, init
from rtensor.nn.modules._arguments import Device, DType, changed_settings, check_shape
from rtensor.nn.modules._members import member
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    _repr_format = "{num_embeddings}, {embedding_dim}"
    weight: Parameter = member()

    def _make_table(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        max_norm: float | None,
        norm_type: float,
        scale_grad_by_freq: bool,
        sparse: bool,
        weight: Tensor | None,
        freeze: bool,
        device: Device,
        dtype: DType,
    ) -> None:
        self.num_embeddings, self.embedding_dim = rows, _ = shape
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise AssertionError(f"{type(self).__name__}: expected padding_idx within {rows} rows, got {padding_idx}")
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if weight is None:
            self.weight = Parameter(rtensor.empty(shape, device=device, dtype=dtype), not freeze)
            self.reset_parameters()
        else:
            check_shape(self, "a weight", weight, shape, error=AssertionError)
            self.weight = Parameter(weight, not freeze)

    def reset_parameters(self) -> None:
        """Draw from the standard normal distribution, and clear the row `padding_idx`."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()


def _table_shape(embeddings: Tensor) -> tuple[int, int]:
    if embeddings.dim() != 2:
        raise AssertionError(f"from_pretrained: expected embeddings with 2 dimensions, got {embeddings.dim()}")
    return embeddings.shape[0], embeddings.shape[1]


class Embedding(_Table):
    """Looks up a vector for each index. The row `padding_idx` gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        shape = num_embeddings, embedding_dim
        super().__init__()
        self._make_table(
            shape, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, _weight, _freeze, device, dtype
        )

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A table over the memory of `embeddings`, which is not learned if `freeze`."""
        shape = _table_shape(embeddings)
        return cls(*shape, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(
            input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        )

    def extra_repr(self) -> str:
        return super().extra_repr() + changed_settings(
            self, padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False
        )


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of the vectors in each bag: a row of `input`, or a run that starts at an offset."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        shape = num_embeddings, embedding_dim
        super().__init__()
        self._make_table(
            shape, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, _weight, False, device, dtype
        )
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A table over the memory of `embeddings`, which is not learned if `freeze`."""
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        rows, columns = _table_shape(embeddings)
        table = cls(rows, columns, *options, embeddings, include_last_offset, padding_idx)
        return table.requires_grad_(not freeze)

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        return functional.embedding_bag(
            input, self.weight, offsets, *options, per_sample_weights, self.include_last_offset, self.padding_idx
        )

    def extra_repr(self) -> str:
        changed = changed_settings(self, max_norm=None, norm_type=2, scale_grad_by_freq=False)
        return f"{super().extra_repr()}{changed}, mode={self.mode!r}{changed_settings(self, padding_idx=None)}"
