"""Building blocks of neural networks."""

# ruff: noqa: F403
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rtensor import _absent
from rtensor.nn import functional as functional
from rtensor.nn import init as init
from rtensor.nn import modules as modules
from rtensor.nn import utils as utils
from rtensor.nn.modules import *
from rtensor.nn.parameter import Buffer as Buffer
from rtensor.nn.parameter import Parameter as Parameter
from rtensor.nn.parameter import UninitializedBuffer as UninitializedBuffer
from rtensor.nn.parameter import UninitializedParameter as UninitializedParameter


def factory_kwargs(kwargs: dict[str, Any] | None) -> dict[str, Any]:
    """The `device`, `dtype` and `memory_format` among a layer's keywords, joined with those under "factory_kwargs"."""
    given = dict(kwargs or {})
    nested = given.pop("factory_kwargs", {})
    if unknown := given.keys() - {"device", "dtype", "memory_format"}:
        raise TypeError(f"factory_kwargs: expected device, dtype or memory_format, got {sorted(unknown)}")
    if repeated := given.keys() & nested.keys():
        raise TypeError(f"factory_kwargs: expected each option once, got {sorted(repeated)} twice")
    return {**nested, **given}


if TYPE_CHECKING:
    from rtensor.nn import attention as attention
    from rtensor.nn import common_types as common_types
    from rtensor.nn import grad as grad
    from rtensor.nn import parallel as parallel
    from rtensor.nn.parallel import DataParallel as DataParallel
else:

    def __getattr__(name: str) -> object:
        if name in ("attention", "common_types", "grad", "parallel"):
            return import_module(f"rtensor.nn.{name}")
        if name == "DataParallel":
            return import_module("rtensor.nn.parallel").DataParallel
        raise _absent.no_attribute(__name__, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), "DataParallel"})
