"""Names for annotations."""

import io
import os
from collections.abc import Sequence
from typing import TypeAlias

import rtensor

__all__ = ["Device", "FileLike", "Number", "Storage"]

Number: TypeAlias = int | float | bool
Device: TypeAlias = rtensor.device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | io.IOBase
Storage: TypeAlias = rtensor.UntypedStorage | rtensor.TypedStorage

_int, _float, _bool = int, float, bool
_dtype, _device, _layout = rtensor.dtype, rtensor.device, rtensor.layout
_size: TypeAlias = rtensor.Size | list[int] | tuple[int, ...]
_TensorOrTensors: TypeAlias = rtensor.Tensor | Sequence[rtensor.Tensor]
