"""Building blocks of neural networks."""

# ruff: noqa: F403
from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent
from rtensor.nn import functional as functional
from rtensor.nn import init as init
from rtensor.nn import modules as modules
from rtensor.nn import utils as utils
from rtensor.nn.modules import *
from rtensor.nn.parameter import *

if TYPE_CHECKING:
    from rtensor.nn import parallel as parallel
else:

    def __getattr__(name: str) -> object:
        if name == "parallel":
            return import_module("rtensor.nn.parallel")
        raise _absent.no_attribute(__name__, name)
