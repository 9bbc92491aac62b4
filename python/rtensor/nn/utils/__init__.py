"""Helpers for building and training networks."""

# ruff: noqa: F403
from rtensor import _public
from rtensor.nn.utils import rnn as rnn
from rtensor.nn.utils._parameters import *
from rtensor.nn.utils._weight_norms import *

_public.publish(__name__)
