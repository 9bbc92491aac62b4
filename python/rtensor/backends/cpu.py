"""The processor's instruction set."""

from rtensor import _C

__all__ = ["get_cpu_capability"]


def get_cpu_capability() -> str:
    """The instruction set that the kernels use: "DEFAULT", "AVX2" or "AVX512"."""
    return _C._simd_level().upper().replace("BASELINE", "DEFAULT")
