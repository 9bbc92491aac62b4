"""Batches of sequences."""

from collections.abc import Iterable

from rtensor import Tensor, native

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack sequences whose first dimensions differ, filling the rest with `padding_value`."""
    padded: Tensor = native.pad_sequence_lbds(list(sequences), batch_first, padding_value, padding_side)
    return padded
