"""What programs ask of, and set on, the libraries under PyTorch. The settings may be assigned, and have no effect."""

from rtensor.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps, openmp, opt_einsum, quantized

__all__ = ["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "openmp", "opt_einsum", "quantized"]

fp32_precision = "none"
