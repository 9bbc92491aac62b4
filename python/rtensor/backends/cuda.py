"""The CUDA backend. `matmul.allow_tf32`, or a `matmul.fp32_precision` of "tf32", lets `float32` products use TF32.

The switches for attention are remembered and change no result: it picks its own kernel.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rtensor.backends._settings import Tf32 as _Tf32
from rtensor.backends._settings import assigned as _assigned


class _Products(_Tf32):
    _name = "tf32_products"
    allow_bf16_reduced_precision_reduction = allow_fp16_reduced_precision_reduction = allow_fp16_accumulation = False


matmul = _Products()
_attention = {"flash": True, "math": True, "mem_efficient": True, "cudnn": True}


def is_built() -> bool:
    """True: every build has the CUDA backend. `cuda.is_available` says whether it can run."""
    return True


def enable_flash_sdp(enabled: bool) -> None:
    """Allow or forbid flash attention."""
    _attention["flash"] = bool(enabled)


def flash_sdp_enabled() -> bool:
    """Whether flash attention is allowed."""
    return _attention["flash"]


def enable_math_sdp(enabled: bool) -> None:
    """Allow or forbid plain attention."""
    _attention["math"] = bool(enabled)


def math_sdp_enabled() -> bool:
    """Whether plain attention is allowed."""
    return _attention["math"]


def enable_mem_efficient_sdp(enabled: bool) -> None:
    """Allow or forbid memory-efficient attention."""
    _attention["mem_efficient"] = bool(enabled)


def mem_efficient_sdp_enabled() -> bool:
    """Whether memory-efficient attention is allowed."""
    return _attention["mem_efficient"]


def enable_cudnn_sdp(enabled: bool) -> None:
    """Allow or forbid cuDNN's attention."""
    _attention["cudnn"] = bool(enabled)


def cudnn_sdp_enabled() -> bool:
    """Whether cuDNN's attention is allowed."""
    return _attention["cudnn"]


@contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """Sets the four switches for the length of a block. The older spelling of `nn.attention.sdpa_kernel`."""
    wanted = {"flash": enable_flash, "math": enable_math, "mem_efficient": enable_mem_efficient, "cudnn": enable_cudnn}
    with _assigned(_attention, **{name: bool(enabled) for name, enabled in wanted.items()}):
        yield
