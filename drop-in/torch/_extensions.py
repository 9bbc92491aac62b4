"""Compiled libraries of operators, which link to libtorch."""

import rtensor
from torch._table import NO_EXTENSIONS


def load_library(path: str) -> None:
    """Raises OSError, as for any library that cannot be loaded."""
    if "torchvision" in str(path) and not hasattr(rtensor.ops.torchvision, "nms"):
        for name in "nms", "qnms":
            rtensor.library.define(
                f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            )
    raise OSError(f"torch.ops.load_library({str(path)!r}): this `torch` is rtensor, which {NO_EXTENSIONS}")
