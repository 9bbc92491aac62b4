"""How `linear_cross_entropy` divides its batch."""

from __future__ import annotations

import re
from dataclasses import dataclass

import rtensor
from rtensor.nn.modules._arguments import one_of

__all__ = ["LinearCrossEntropyOptions"]


@dataclass(frozen=True, slots=True)
class LinearCrossEntropyOptions:
    """Makes `linear_cross_entropy` hold the logits of only a chunk of rows at a time, in both passes.

    A chunk has `batch_chunk_size` rows. Otherwise "aspect_ratio:N" makes its logits about 1/N of the input's size,
    "auto" takes N to be 2, and None makes one chunk. The work is done in `acc_dtype`, by default at least float32.
    Every `acc_policy` is as precise as "accurate", and the graph can be retained whatever `allow_retain_graph` says.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: rtensor.dtype | None = None

    def __post_init__(self) -> None:
        one_of(self, "acc_policy", self.acc_policy, ("auto", "accurate", "balanced", "compact"))
        floats = rtensor.float16, rtensor.bfloat16, rtensor.float32, rtensor.float64
        one_of(self, "acc_dtype", self.acc_dtype, (None, *floats))
        method, rows = self.chunking_method, self.batch_chunk_size
        if method is not None and not re.fullmatch(r"auto|aspect_ratio(:0*[1-9]\d*)?", method):
            raise ValueError(
                "LinearCrossEntropyOptions: expected chunking_method to be 'auto', 'aspect_ratio', 'aspect_ratio:N' "
                f"or None, got {method!r}"
            )
        if rows is not None and not (isinstance(rows, int) and rows > 0):
            raise ValueError(f"LinearCrossEntropyOptions: expected a positive batch_chunk_size, got {rows!r}")

    def _chunk_size(self, batch: int, features: int, logits: int) -> int:
        method, given = self.chunking_method, self.batch_chunk_size
        if method is None or (method == "auto" and given):
            return given or max(batch, 1)
        divisor = 2 if method == "auto" else int(method.partition(":")[2] or 1)
        ratio = max(-(-logits // max(features, 1)), 1)
        rows = max((1 << (max(-(-batch // ratio), 1) - 1).bit_length()) // divisor, 1)
        if given and min(given, batch) != min(rows, batch):
            raise ValueError(f"linear_cross_entropy: expected the batch_chunk_size of {method!r}, {rows}, got {given}")
        return rows
