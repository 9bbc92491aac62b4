"""The CUDA backend. Its `float32` products never use TF32, even where that is allowed."""

from types import SimpleNamespace

matmul = SimpleNamespace(allow_tf32=False)
