"""Building blocks of neural networks."""

from rtensor.nn import functional, init, utils
from rtensor.nn._activation import LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from rtensor.nn._container import ModuleList, Sequential
from rtensor.nn._layers import Dropout, Flatten, Identity, Linear
from rtensor.nn._loss import CrossEntropyLoss, MSELoss, NLLLoss
from rtensor.nn._module import Module
from rtensor.nn.parameter import Parameter

__all__ = [
    "CrossEntropyLoss",
    "Dropout",
    "Flatten",
    "Identity",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "Module",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "functional",
    "init",
    "utils",
]
