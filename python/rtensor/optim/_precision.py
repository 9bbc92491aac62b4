"""Optimisers compute, and keep their state, in float32 or wider."""

from __future__ import annotations

from collections.abc import Sequence

import rtensor
from rtensor import Tensor

WIDER = {rtensor.float16: rtensor.float32, rtensor.bfloat16: rtensor.float32, rtensor.complex32: rtensor.complex64}


def working_dtype(param: Tensor) -> rtensor.dtype:
    return WIDER.get(param.dtype, param.dtype)


def widened(tensor: Tensor) -> Tensor:
    """A copy of a tensor in half precision, and any other tensor itself."""
    return tensor.to(WIDER[tensor.dtype]) if tensor.dtype in WIDER else tensor


def kept(state: dict[str, Tensor], name: str, param: Tensor, shape: Sequence[int]) -> Tensor:
    """A statistic of `param` in its working dtype and on its device. It starts as zeros."""
    dtype = working_dtype(param)
    state[name] = state[name].to(param.device, dtype) if name in state else param.new_zeros(shape, dtype=dtype)
    return state[name]
