"""Optimisers: they update parameters from their gradients."""

from rtensor.optim import lr_scheduler
from rtensor.optim.adadelta import Adadelta
from rtensor.optim.adagrad import Adagrad
from rtensor.optim.adam import Adam
from rtensor.optim.adamax import Adamax
from rtensor.optim.adamw import AdamW
from rtensor.optim.lbfgs import LBFGS
from rtensor.optim.nadam import NAdam
from rtensor.optim.optimizer import Optimizer
from rtensor.optim.radam import RAdam
from rtensor.optim.rmsprop import RMSprop
from rtensor.optim.rprop import Rprop
from rtensor.optim.sgd import SGD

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
