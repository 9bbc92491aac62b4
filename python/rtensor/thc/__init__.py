"""Torch7's THC functions of values, for int32 tensors on any device, in `rtensor.thc.int`.

Each function `x` is `c_x(state, ...)`, and `p_x`, a C function pointer that takes handles. The state is None.
"""

from rtensor import _C
from rtensor.th import _binding

int = _binding.module("rtensor.thc.int", _C.int32, math=True)
