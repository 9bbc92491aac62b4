"""Optimisers: they update parameters from their gradients."""

from rtensor import _public
from rtensor.optim import lr_scheduler, swa_utils
from rtensor.optim._swapping import swap_in_optimizer_params_and_state
from rtensor.optim.adadelta import Adadelta
from rtensor.optim.adafactor import Adafactor
from rtensor.optim.adagrad import Adagrad
from rtensor.optim.adam import Adam
from rtensor.optim.adamax import Adamax
from rtensor.optim.adamw import AdamW
from rtensor.optim.asgd import ASGD
from rtensor.optim.lbfgs import LBFGS
from rtensor.optim.muon import Muon
from rtensor.optim.nadam import NAdam
from rtensor.optim.optimizer import Optimizer
from rtensor.optim.radam import RAdam
from rtensor.optim.rmsprop import RMSprop
from rtensor.optim.rprop import Rprop
from rtensor.optim.sgd import SGD
from rtensor.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
    "swap_in_optimizer_params_and_state",
]

_public.publish(__name__)
