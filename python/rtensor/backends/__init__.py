"""What programs ask of, and set on, the libraries under PyTorch.

Only those for TF32 and `cudnn.enabled` have an effect. `fp32_precision` sets that of products and convolutions at once.
"""

import sys
import types
from contextlib import nullcontext

from rtensor.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps, nnpack, openmp, opt_einsum, quantized

__all__ = ["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "nnpack", "openmp", "opt_einsum", "quantized"]

fp32_precision = "none"


class _Module(types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        if name == "fp32_precision":
            cuda.matmul.fp32_precision = cudnn.conv.fp32_precision = str(value)
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Module


def flags_frozen() -> bool:
    """Always False: the settings can be assigned at any time."""
    return False


# The context in which PyTorch lets frozen settings be assigned.
__allow_nonbracketed_mutation = nullcontext
