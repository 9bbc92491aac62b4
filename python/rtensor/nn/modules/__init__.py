"""The layers, each in the module where PyTorch has it. `rtensor.nn` offers them all."""

# ruff: noqa: F401, F403
from typing import TYPE_CHECKING

from rtensor.nn.modules import utils
from rtensor.nn.modules.activation import *
from rtensor.nn.modules.adaptive import *
from rtensor.nn.modules.batchnorm import *
from rtensor.nn.modules.channelshuffle import *
from rtensor.nn.modules.container import *
from rtensor.nn.modules.conv import *
from rtensor.nn.modules.distance import *
from rtensor.nn.modules.dropout import *
from rtensor.nn.modules.flatten import *
from rtensor.nn.modules.fold import *
from rtensor.nn.modules.instancenorm import *
from rtensor.nn.modules.linear import *
from rtensor.nn.modules.linear_cross_entropy_options import *
from rtensor.nn.modules.loss import *
from rtensor.nn.modules.module import Module as Module
from rtensor.nn.modules.normalization import *
from rtensor.nn.modules.padding import *
from rtensor.nn.modules.pixelshuffle import *
from rtensor.nn.modules.pooling import *
from rtensor.nn.modules.rnn import *
from rtensor.nn.modules.sparse import *
from rtensor.nn.modules.transformer import *
from rtensor.nn.modules.upsampling import *

if not TYPE_CHECKING:
    __all__ = [name for name, value in globals().items() if isinstance(value, type)]
