"""rtensor under PyTorch's name: `torch.X` is `rtensor.X`, and so for every submodule."""

import sys as _sys
from types import ModuleType as _ModuleType

try:
    import rtensor as _rtensor
except ModuleNotFoundError as _error:
    _error.add_note("This `torch` only stands for rtensor. Install both from their checkout: pip install . ./drop-in")
    raise

from torch import _aliases
from torch.torch_version import __version__ as __version__


class _Package(_ModuleType):
    """Libraries replace functions such as `torch.empty`, and expect the layers to call theirs."""

    def __setattr__(self, name: str, value: object) -> None:
        if _aliases.is_shared(name):
            setattr(_rtensor, name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if _aliases.is_shared(name):
            vars(_rtensor).pop(name, None)

    def __reduce__(self) -> tuple[object, ...]:
        """cloudpickle and dill, which save a function's globals, know only the exact type of a module."""
        return __import__, (__name__,)


def __getattr__(name: str) -> object:
    """For what is imported only when it is first named."""
    return globals().setdefault(name, _aliases.find(name))


def __dir__() -> list[str]:
    return sorted({*globals(), *dir(_rtensor), *_aliases.children("torch")})


_aliases.install(_sys.modules[__name__])
_sys.modules[__name__].__class__ = _Package
