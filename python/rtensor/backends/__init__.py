"""What programs ask of, and set on, the libraries under PyTorch. The settings may be assigned, and have no effect."""

from rtensor.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
