"""What programs ask of, and set on, the libraries under PyTorch. The settings may be assigned, and have no effect."""

from contextlib import nullcontext

from rtensor.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps, nnpack, openmp, opt_einsum, quantized

__all__ = ["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "nnpack", "openmp", "opt_einsum", "quantized"]

fp32_precision = "none"


def flags_frozen() -> bool:
    """Always False: the settings can be assigned at any time."""
    return False


# The context in which PyTorch lets frozen settings be assigned.
__allow_nonbracketed_mutation = nullcontext
