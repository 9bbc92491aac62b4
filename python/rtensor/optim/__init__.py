"""Optimisers: they update parameters from their gradients."""

from rtensor.optim._adam import Adam, AdamW
from rtensor.optim._optimizer import Optimizer
from rtensor.optim._sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
