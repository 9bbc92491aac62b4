"""Settings and masks for `scaled_dot_product_attention`."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager

from rtensor.backends import cuda

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's implementations of attention."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4

    def __int__(self) -> int:
        return self.value


@contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """Names the implementations that a block may use. The choice changes no result here.

    Attention picks its own kernel, and whichever is named it takes every mask and dtype and has a second derivative.
    """
    chosen = backends if isinstance(backends, list) else [backends]
    for backend in chosen:
        if not isinstance(backend, SDPBackend):
            raise AssertionError(f"sdpa_kernel: expected an SDPBackend or a list of them, got {backend!r}")
    switched = SDPBackend.FLASH_ATTENTION, SDPBackend.MATH, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION
    with cuda.sdp_kernel(*(backend in chosen for backend in switched)):
        yield
