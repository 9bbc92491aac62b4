"""Data loading, recomputation, DLPack, hooks and logging. Each module is imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent, _public
from rtensor.utils._swapping import swap_tensors

__all__ = ["checkpoint", "data", "deterministic", "dlpack", "flop_counter", "hooks", "model_zoo", "swap_tensors"]
# These are left out of `import *`: they are private, or need a package.
_OTHERS = ("_contextlib", "_foreach_utils", "_pytree", "tensorboard", "weak")

if TYPE_CHECKING:
    from rtensor.utils import checkpoint, data, deterministic, dlpack, flop_counter, hooks, model_zoo
else:

    def __getattr__(name: str) -> object:
        if name in __all__ or name in _OTHERS:
            try:
                return import_module(f"{__name__}.{name}")
            except ImportError as error:  # so that `hasattr` answers
                raise AttributeError(str(error)) from error
        raise _absent.no_attribute(__name__, name)


_public.publish(__name__)
