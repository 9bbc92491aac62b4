"""Data loading, recomputation and DLPack. Each is imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent

__all__ = ["checkpoint", "data", "dlpack"]

if TYPE_CHECKING:
    from rtensor.utils import checkpoint, data, dlpack
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise _absent.no_attribute(__name__, name)
