"""Data loading, recomputation, DLPack and hooks. Each is imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

if TYPE_CHECKING:
    from rtensor.utils import checkpoint, data, dlpack, hooks
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise _absent.no_attribute(__name__, name)
