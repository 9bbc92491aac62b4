"""rtensor does not use cuDNN. Its own convolutions repeat exactly and never use TF32, whatever is set here."""

from contextlib import AbstractContextManager
from types import SimpleNamespace

from rtensor.backends._settings import assigned as _assigned
from rtensor.backends._settings import is_available as is_available

enabled = False
benchmark = False
benchmark_limit = 10
deterministic = True
allow_tf32 = False
fp32_precision = "none"
conv = SimpleNamespace(fp32_precision="none")
rnn = SimpleNamespace(fp32_precision="none")


def version() -> int | None:
    """Always None."""
    return None


def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
) -> AbstractContextManager[None]:
    """Assigns the settings for the length of a block."""
    return _assigned(globals(), **locals())
