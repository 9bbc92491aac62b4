"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import rtensor
from rtensor import Tensor, native

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences without padding, longest first. `data` holds step after step, and step `t` has `batch_sizes[t]` rows.

    `sorted_indices` says where in the batch each sequence was, and `unsorted_indices` is its inverse.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if not batch_sizes.is_cpu:
            raise ValueError(f"PackedSequence: expected batch_sizes on the CPU, got {batch_sizes.device}")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert `data` as `Tensor.to` does. The indices follow it to its device, and `batch_sizes` stays."""
        data = self.data.to(*args, **kwargs)
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """The same sequences on the CPU."""
        return self.to("cpu")

    def cuda(self, device: rtensor.device | str | int = "cuda") -> Self:
        """The same sequences on a GPU."""
        return self.to(device)

    def half(self) -> Self:
        """The same sequences in `float16`."""
        return self.to(rtensor.float16)

    def float(self) -> Self:
        """The same sequences in `float32`."""
        return self.to(rtensor.float32)

    def double(self) -> Self:
        """The same sequences in `float64`."""
        return self.to(rtensor.float64)

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo `permutation`."""
    return None if permutation is None else permutation.argsort()


def _below(count: int, limits: Tensor) -> Tensor:
    """Row `i` tells which of `limits` exceed `i`."""
    return rtensor.arange(count, device="cpu").unsqueeze(1) < limits


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of `(step, batch, ...)`. If `enforce_sorted`, the longest sequences must come first."""
    if input.dim() < 2 or input.numel() == 0:
        raise RuntimeError(f"pack_padded_sequence: expected a batch of sequences, got shape {list(input.shape)}")
    if batch_first:
        input = input.transpose(0, 1)
    steps, batch = input.shape[:2]
    lengths = rtensor.as_tensor(lengths, device="cpu").long()
    if lengths.shape != (batch,) or lengths.min() < 1 or lengths.max() > steps:
        raise RuntimeError(f"pack_padded_sequence: expected {batch} lengths from 1 to {steps}, got {lengths.tolist()}")
    order = None
    if not enforce_sorted:
        lengths, order = lengths.sort(descending=True, stable=True)
        order = order.to(input.device)
    elif (lengths[1:] > lengths[:-1]).any():
        raise RuntimeError(
            f"pack_padded_sequence: expected lengths in decreasing order, got {lengths.tolist()}; "
            "pass enforce_sorted=False to have them sorted"
        )
    is_present = _below(int(lengths[0]), lengths)
    step, sample = is_present.nonzero().to(input.device).unbind(1)
    return PackedSequence(input[step, sample if order is None else order[sample]], is_present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch, in its original order and `total_length` steps long, and the lengths."""
    data, batch_sizes, order, inverse = sequence
    steps, batch = len(batch_sizes), int(batch_sizes[0])
    if total_length is not None and total_length < steps:
        raise ValueError(f"pad_packed_sequence: expected total_length to be at least {steps}, got {total_length}")
    is_present = _below(batch, batch_sizes).T
    step, sample = is_present.nonzero().to(data.device).unbind(1)
    if data.size(0) != len(step):
        raise RuntimeError(f"pad_packed_sequence: expected {len(step)} rows of data, got {data.size(0)}")
    padded = data.new_full((total_length or steps, batch, *data.shape[1:]), padding_value)
    padded[step, sample if order is None else order[sample]] = data
    lengths = is_present.sum(0)
    if batch_first:
        padded = padded.transpose(0, 1)
    if inverse is None:
        return padded, lengths
    # These are PyTorch's layouts, on which programs call `view`.
    return padded.contiguous(), lengths.to("meta") if inverse.is_meta else lengths[inverse.cpu()]


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack sequences whose first dimensions differ, filling the rest with `padding_value`."""
    padded: Tensor = native.pad_sequence_lbds(list(sequences), batch_first, padding_value, padding_side)
    return padded


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a padded batch, each contiguous: a view if it lies so in the batch, and otherwise a copy."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    pairs = zip(sequences, rtensor.as_tensor(lengths, device="cpu").tolist(), strict=True)
    return [sequence.narrow(0, 0, length).contiguous() for sequence, length in pairs]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The list of sequences, in their original order."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
