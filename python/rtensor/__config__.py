"""What this build is made of."""

import rtensor
from rtensor import _C

__all__ = ["parallel_info", "show"]


def show() -> str:
    """The version, the instruction set in use, and PyTorch's build settings as they apply here."""
    settings = "USE_CUDA=ON, USE_CUDNN=OFF, USE_MKL=OFF, USE_MKLDNN=OFF, USE_OPENMP=OFF"
    return f"rtensor {_C.__version__}\n  - Instruction set: {_C._simd_level()}\n  - Build settings: {settings}\n"


def parallel_info() -> str:
    """How many threads the kernels use."""
    return f"rtensor's thread pool: {rtensor.get_num_threads()} threads\n"
