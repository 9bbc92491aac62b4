"""Optimisers compute, and keep their state, in float32 or wider."""

from __future__ import annotations

import rtensor
from rtensor import Tensor

WIDER = {rtensor.float16: rtensor.float32, rtensor.bfloat16: rtensor.float32, rtensor.complex32: rtensor.complex64}


def working_dtype(param: Tensor) -> rtensor.dtype:
    return WIDER.get(param.dtype, param.dtype)


def widened(tensor: Tensor) -> Tensor:
    """A copy of a tensor in half precision, and any other tensor itself."""
    return tensor.to(WIDER[tensor.dtype]) if tensor.dtype in WIDER else tensor
