"""Helpers for building and training networks."""

# ruff: noqa: F403
from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent, _migration
from rtensor.nn.utils import rnn as rnn
from rtensor.nn.utils.clip_grad import *
from rtensor.nn.utils.convert_parameters import *
from rtensor.nn.utils.fusion import *
from rtensor.nn.utils.init import *
from rtensor.nn.utils.memory_format import *
from rtensor.nn.utils.spectral_norm import *
from rtensor.nn.utils.weight_norm import *

if TYPE_CHECKING:
    from rtensor.nn.utils import parametrizations as parametrizations
    from rtensor.nn.utils import parametrize as parametrize
    from rtensor.nn.utils import prune as prune
    from rtensor.nn.utils import stateless as stateless
else:

    def __getattr__(name: str) -> object:
        if name in ("parametrizations", "parametrize", "prune", "stateless"):
            return import_module(f"{__name__}.{name}")
        raise _absent.no_attribute(__name__, name)


_migration.keep_old_paths()
