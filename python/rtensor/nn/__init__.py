"""Building blocks of neural networks."""

# ruff: noqa: F403
from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent, _public
from rtensor.nn import functional as functional
from rtensor.nn import init as init
from rtensor.nn import modules as modules
from rtensor.nn import utils as utils
from rtensor.nn._activation import *
from rtensor.nn._attention import *
from rtensor.nn._container import *
from rtensor.nn._convolution import *
from rtensor.nn._dropout import *
from rtensor.nn._embedding import *
from rtensor.nn._layers import *
from rtensor.nn._loss import *
from rtensor.nn._module import *
from rtensor.nn._normalization import *
from rtensor.nn._padding import *
from rtensor.nn._parameter_container import *
from rtensor.nn._pooling import *
from rtensor.nn._recurrent import *
from rtensor.nn._reshaping import *
from rtensor.nn._sync_batch_norm import *
from rtensor.nn._transformer import *
from rtensor.nn.parameter import *

if TYPE_CHECKING:
    from rtensor.nn import parallel as parallel
else:

    def __getattr__(name: str) -> object:
        if name == "parallel":
            return import_module("rtensor.nn.parallel")
        raise _absent.no_attribute(__name__, name)


_public.publish(__name__)
