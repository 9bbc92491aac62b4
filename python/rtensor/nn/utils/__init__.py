"""Helpers for building and training networks."""

# ruff: noqa: F403
from rtensor import _migration
from rtensor.nn.utils import rnn as rnn
from rtensor.nn.utils.clip_grad import *
from rtensor.nn.utils.convert_parameters import *
from rtensor.nn.utils.init import *
from rtensor.nn.utils.spectral_norm import *
from rtensor.nn.utils.weight_norm import *

_migration.keep_old_paths()
