"""Optimisers: they update parameters from their gradients."""

from rtensor import _public
from rtensor.optim import lr_scheduler
from rtensor.optim._adam import Adam, Adamax, AdamW, NAdam, RAdam
from rtensor.optim._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from rtensor.optim._lbfgs import LBFGS
from rtensor.optim._optimizer import Optimizer
from rtensor.optim._sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
]

_public.publish(__name__)
