"""cuDNN, which runs convolutions on a GPU if it is installed and `enabled`. It uses only algorithms that repeat.

`allow_tf32`, or an `fp32_precision` of "tf32" here or in `conv`, lets `float32` convolutions use TF32. It is off at
first. The other settings change no result.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

from rtensor import _C
from rtensor.backends._settings import Tf32 as _Tf32
from rtensor.backends._settings import switch as _switch


class _Convolutions(_Tf32):
    _name = "tf32_convolutions"


class _Module(_Convolutions, ModuleType):
    enabled = _switch("cudnn")


enabled: bool
allow_tf32: bool
fp32_precision: str
benchmark = False
benchmark_limit = 10
deterministic = True
conv = _Convolutions()
rnn = SimpleNamespace(fp32_precision="none")


def version() -> int | None:
    """That of the cuDNN which would be used, or None if there is none or no GPU."""
    return _C._cudnn_version() if _C._cuda_device_count() else None


def is_available() -> bool:
    """Whether there is a GPU, and a cuDNN 9 for CUDA 13."""
    return version() is not None


@contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
) -> Iterator[None]:
    """Assigns the settings for the length of a block."""
    wanted = {name: value for name, value in locals().items() if value not in (None, "none")}

    def assign(values: dict[str, Any]) -> None:
        for name, value in values.items():
            setattr(sys.modules[__name__], name, value)

    before = {name: getattr(sys.modules[__name__], name) for name in wanted}
    assign(wanted)
    try:
        yield
    finally:
        assign(before)


sys.modules[__name__].__class__ = _Module
