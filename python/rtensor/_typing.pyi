# Names for the generated stubs, in which operators such as `int` and `complex` hide the builtins.

from collections.abc import Sequence
from typing import TypeAlias, TypedDict

from rtensor import _C

Bool: TypeAlias = bool
Int: TypeAlias = int
Ints: TypeAlias = int | Sequence[int]
Float: TypeAlias = float
Floats: TypeAlias = float | Sequence[float]
Number: TypeAlias = complex
Operand: TypeAlias = _C.Tensor | complex
DType: TypeAlias = _C.dtype
QScheme: TypeAlias = _C.qscheme
Device: TypeAlias = _C.device | str | int

class Options(TypedDict, total=False):
    dtype: _C.dtype | None
    layout: _C.layout | None
    device: Device | None
    pin_memory: bool | None
    requires_grad: bool
