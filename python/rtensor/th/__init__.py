"""Torch7's TH tensor functions, in a module for each element type, such as `rtensor.th.long`.

Each function `x` is `c_x_(...)`, `c_x(state, ...)`, and `p_x`, a C function pointer that takes handles.
"""

from rtensor import _C
from rtensor.th import _binding

byte = _binding.module("rtensor.th.byte", _C.uint8)
char = _binding.module("rtensor.th.char", _C.int8)
short = _binding.module("rtensor.th.short", _C.int16)
int = _binding.module("rtensor.th.int", _C.int32)
long = _binding.module("rtensor.th.long", _C.int64)
half = _binding.module("rtensor.th.half", _C.float16)
float = _binding.module("rtensor.th.float", _C.float32)
double = _binding.module("rtensor.th.double", _C.float64)
