"""Quantized operators that take dense tensors too."""

import rtensor as torch

from .._common import conversion

SAMPLES = [
    conversion("dequantize", torch.float32),
]
