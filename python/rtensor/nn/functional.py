"""Layers and losses as plain functions."""

# ruff: noqa: F403, F405
from rtensor._ops.functional import *

__all__ = [
    "cross_entropy",
    "dropout",
    "linear",
    "log_softmax",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]
